"""Joins the pages, the menus and the engine."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from functools import cached_property, partial
from typing import TYPE_CHECKING

from PySide6.QtCore import QEvent, QSize, Qt, QTimer
from PySide6.QtGui import (
    QCloseEvent,
    QDragEnterEvent,
    QDropEvent,
    QGuiApplication,
    QIcon,
    QKeyEvent,
)
from PySide6.QtWidgets import QMainWindow, QMessageBox, QStackedWidget, QWidget

from latencygui.engine.engine import Engine
from latencygui.engine.status import Status
from latencygui.probes import PROBES
from latencygui.records.folders import resource
from latencygui.records.place import chosen_here
from latencygui.records.version import VERSION
from latencygui.storage import privacy
from latencygui.ui.dialogs.help import KEYS_PAGE, NUMBERS_PAGE, HelpDialog
from latencygui.ui.dialogs.unsaved import UnsavedDialog
from latencygui.ui.lessons.bar import LessonBar
from latencygui.ui.lessons.catalogue import LESSONS
from latencygui.ui.preferences import GEOMETRY, SCHEME
from latencygui.ui.shell.banner import Banner
from latencygui.ui.shell.commands import TOGGLE_COMMANDS, build_menus, can_pause, enable_commands
from latencygui.ui.shell.frames import FrameScheduler
from latencygui.ui.shell.opening import Opener
from latencygui.ui.shell.place import PlaceSign
from latencygui.ui.shell.recent import fill_recent_menu
from latencygui.ui.shell.saving import Saver
from latencygui.ui.shell.start_page import StartPage
from latencygui.ui.shell.status_line import StatusLine
from latencygui.ui.shell.tab_order import order_tabbing
from latencygui.ui.shell.tabs import TABS, Tabs
from latencygui.ui.theme import SCHEMES, Theme, apply_scheme, current_theme, style_sheet
from latencygui.ui.threads import EngineThread, WorkThread
from latencygui.ui.widgets.answer import Answer
from latencygui.ui.widgets.basic import column, connect_commands
from latencygui.ui.widgets.toggle import Toggle

if TYPE_CHECKING:
    from latencygui.ui.explorer.page import ExplorerPage
    from latencygui.ui.shell.exporting import Exporter

ABOUT = f"latencygui {VERSION}\n\nHow long a PyTorch model really takes."
FIRST_SIZE = QSize(1280, 720)
FRAME = QSize(16, 48)  # Qt knows a frame only once it is shown, so this allows for a thick one.
EXPLORER_AFTER_MS = 300  # The first screen is up by then, and torch is still being imported.


class MainWindow(QMainWindow):
    def __init__(self, engine: Engine) -> None:
        super().__init__()
        self.engine = engine
        self.status = Status()  # This is the one on screen. The engine's may be newer.
        self._theme: Theme | None = None
        self._wants_start_page = self._closes_after_script = False
        self.commands, self.submenus = build_menus(self)
        self.saver = Saver(self, engine)
        self.start_page = StartPage()
        self.status_line = StatusLine()
        self.opener = Opener(self, engine)
        self.place_sign = PlaceSign(engine, self.opener, self.commands)
        self.status_line.addPermanentWidget(self.place_sign)
        self.lessons = LessonBar(engine, self.opener.detour)
        self.banner = Banner(engine, self.opener, self.saver)
        self.pages = QStackedWidget()
        self.pages.addWidget(self.start_page)
        self.tabs = Tabs(self.pages, engine)
        body = QWidget()
        offers = self.saver.recovery, self.saver.reminder
        body.setLayout(column(self.banner, *offers, self.lessons, (self.tabs, 1)))
        body.setContentsMargins(6, 2, 6, 0)
        self.setCentralWidget(body)
        self.setStatusBar(self.status_line)
        self.setWindowIcon(QIcon(str(resource("icon.svg"))))
        self.setAcceptDrops(True)
        if not self.restoreGeometry(GEOMETRY.read()):
            room = self.screen().availableSize() - FRAME
            self.resize(FIRST_SIZE.boundedTo(room))
        self._frames = FrameScheduler(self, engine, self.refresh)
        self._thread = EngineThread(engine, self)
        self._connect_commands()
        self._connect_parts()
        self._apply_theme()
        self.refresh()
        self.start_page.open.setFocus()
        self._thread.start()
        QTimer.singleShot(EXPLORER_AFTER_MS, self, lambda: self.explorer)

    @cached_property
    def explorer(self) -> ExplorerPage:
        """Builds the Latency tab late, as importing pyqtgraph would double the window's wait."""
        from latencygui.ui.explorer.page import ExplorerPage

        page = ExplorerPage(self.engine, self.commands)
        bar = page.model_bar
        bar.architecture.chosen.connect(lambda name: self.opener.reload(arch=name, remember=True))
        bar.weights.chosen.connect(lambda name: self.opener.reload(weights=name))
        page.probe_wanted.connect(self.tabs.start_probe)
        page.run_shown.connect(self._enable_commands)
        page.plots.apply_theme(current_theme())
        self.pages.addWidget(page)
        return page

    @cached_property
    def exporter(self) -> Exporter:
        from latencygui.ui.shell.exporting import Exporter

        exporter = Exporter(self, self.engine, self.explorer, self.tabs)
        exporter.finished.connect(self.status_line.announce)
        exporter.failed.connect(self.banner.show_failure)
        exporter.progress.may_close.connect(self._close_if_safe)
        return exporter

    @cached_property
    def help(self) -> HelpDialog:
        return HelpDialog(self, self.commands.values())

    @property
    def _has_explorer(self) -> bool:
        return self.pages.count() > 1

    @property
    def _shows_explorer(self) -> bool:
        return self.tabs.current_kind == "latency" and self.pages.currentIndex() > 0

    @property
    def _is_exporting(self) -> bool:
        return "exporter" in vars(self) and self.exporter.progress.is_busy

    def _connect_commands(self) -> None:
        engine, tabs = self.engine, self.tabs
        handlers: dict[str, Callable[[], object]] = {
            "open": self.opener.browse,
            "unsaved": self._show_unsaved,
            "home": self._toggle_start_page,
            "reload": self.opener.reload,
            "architecture": self.opener.change_architecture,
            "save": self.saver.ask,
            "export": lambda: self.exporter.ask(),
            "private": self._choose_privacy,
            "quit": self._close_if_safe,
            "summary": self._copy_summary,
            "start": lambda: engine.pause() if can_pause(self.status) else engine.start(),
            "stop": engine.stop,
            "clear": engine.clear,
            "probe": tabs.run_probe,
            "next_step": self._take_next_step,
            "next_tab": lambda: tabs.step(1),
            "previous_tab": lambda: tabs.step(-1),
            "numbers": lambda: self.help.show_page(NUMBERS_PAGE),
            "keys": lambda: self.help.show_page(KEYS_PAGE),
            "about": lambda: QMessageBox.about(self, "About latencygui", ABOUT),
            **{f"tab-{kind}": partial(tabs.show_tab, kind) for kind in TABS},
            **{f"lesson-{each.id}": partial(self.lessons.begin, each) for each in LESSONS},
            **{key: partial(self._flip_toggle, key) for key in TOGGLE_COMMANDS},
            **{scheme: partial(self._choose_scheme, scheme) for scheme in SCHEMES},
        }
        connect_commands(self.commands, handlers)
        self.commands["private"].setChecked(privacy.keep_private)
        scheme = SCHEME.read()
        self.commands[scheme if scheme in SCHEMES else "System"].setChecked(True)

    def _connect_parts(self) -> None:
        self._thread.changed.connect(self._frames.paint_soon)
        self._thread.parked.connect(self._frames.paint_while_parked)
        self.start_page.browse.connect(self.opener.browse)
        self.start_page.browse_scripts.connect(self.opener.browse_scripts)
        self.opener.script_chosen.connect(self.tabs.watch_script)
        self.tabs.model_wanted.connect(self.opener.adopt)
        self.tabs.open_wanted.connect(self.opener.browse)
        self.start_page.chosen.connect(self.opener.open)
        self.start_page.demo_chosen.connect(self.opener.detour.open)
        self.start_page.recent.chosen.connect(self.opener.open_recent)
        self.start_page.unsaved.clicked.connect(self._show_unsaved)
        self.start_page.lesson_chosen.connect(self.lessons.begin)
        self.lessons.run_wanted.connect(lambda index: self.explorer.table.selectRow(index))
        self.lessons.closed.connect(lambda: self._show_start_page(True))
        self.tabs.script_started.connect(self.opener.detour.end)
        self.lessons.tab_wanted.connect(self.tabs.show_lesson)
        self.lessons.probe_wanted.connect(self.tabs.start_probe)
        self.status_line.cancel.clicked.connect(lambda: self.engine.stop())
        self.tabs.announced.connect(self.status_line.announce)
        self.tabs.failed.connect(self.banner.show_failure)
        self.tabs.currentChanged.connect(lambda _: self._enable_commands())
        self.tabs.currentChanged.connect(lambda _: self._frames.paint_soon())
        recent, buttons = self.submenus["recent"], self.submenus["buttons"]
        recent.aboutToShow.connect(lambda: fill_recent_menu(recent, self.opener.open_recent))
        buttons.aboutToShow.connect(lambda: self.tabs.fill_button_menu(buttons))

    def refresh(self) -> None:
        before, self.status = self.status, self.engine.status
        status = self.status
        if status.phase == "loading" or status.recording is not before.recording:
            self._wants_start_page = False
        self.banner.show_status(status)  # It goes first, since a tab may report a failure to it.
        has_content = status.recording.model is not None and not self._wants_start_page
        page = self.explorer if has_content else self.start_page
        if page is not self.pages.currentWidget():
            self.pages.setCurrentWidget(page)
            (self.explorer.plots if has_content else self.start_page.open).setFocus()
        self.saver.show_status(status, status.request is self.opener.detour.request)
        self.tabs.show_status(status)
        # Drawing a script's passes out of sight would take time from the script.
        if self._has_explorer and (self._shows_explorer or status.phase != "probing"):
            self.explorer.show_status(status)
        self._enable_commands()
        self.lessons.show_status(status)
        self.start_page.show_devices(status.devices, status.has_no_worker)
        self.status_line.show_status(status)
        self.place_sign.show_status(status)
        model = status.recording.model
        self.setWindowTitle(f"{model.name} – latencygui" if model else "latencygui")
        if self._closes_after_script and not status.probe:
            self._closes_after_script = False
            QTimer.singleShot(0, self, self._close_if_safe)

    def _toggle_start_page(self) -> None:
        self._show_start_page(not self._wants_start_page or self.tabs.current_kind != "latency")

    def _show_start_page(self, is_wanted: bool) -> None:
        self._wants_start_page = is_wanted
        self.tabs.show_tab("latency")
        self.refresh()

    def _take_next_step(self) -> None:
        answers = self.tabs.currentWidget().findChildren(Answer)
        steps = (self.lessons.next, *(answer.next for answer in answers))
        if step := next((each for each in steps if each.isVisible()), None):
            step.click()

    def _show_unsaved(self) -> None:
        dialog = UnsavedDialog(self, self.opener.open)
        dialog.finished.connect(self.start_page.reload_recent)
        dialog.open()

    def _choose_privacy(self) -> None:
        privacy.keep_private = is_kept = self.commands["private"].isChecked()
        self.status_line.announce(
            f"From now on, files and copies {'hold' if is_kept else 'leave out'} your home folder, "
            "and a script's arguments and output"
        )

    def _copy_summary(self) -> None:
        from latencygui.export.markdown_summary import format_markdown

        summary = format_markdown(self.status.recording, self.status.reports)
        QGuiApplication.clipboard().setText(summary)
        self.status_line.announce("Copied the summary, as Markdown")

    def _choose_scheme(self, scheme: str) -> None:
        SCHEME.write(scheme)
        apply_scheme(scheme)
        self._apply_theme()

    def _close_if_safe(self) -> None:
        if self._may_close():
            self.close()

    def _may_close(self) -> bool:
        if self._is_exporting and not self.exporter.progress.is_closing:
            self.exporter.progress.close_afterwards()
            return False
        probe = self.engine.status.probe
        if probe and PROBES[probe.kind].times_passes and not self._closes_after_script:
            self._closes_after_script = True  # It may save its work. A second close does not wait.
            self.engine.stop(may_hurry=False)
            return False
        return self.saver.confirm_closing(self.close)

    def _enable_commands(self) -> None:
        enable_commands(self.commands, self.status, self.tabs, self._shows_explorer)
        toggles = self._shown_toggles()
        for key in TOGGLE_COMMANDS:
            self.commands[key].setChecked(key in toggles and toggles[key].isChecked())
            self.commands[key].setEnabled(key in toggles and toggles[key].isEnabled())
        if self._has_explorer:
            self.explorer.mirror_commands()

    def _shown_toggles(self) -> Mapping[str, Toggle]:
        if tab := self.tabs.current_probe:
            return tab.toggles
        is_shown = self._shows_explorer and not self.explorer.settings.isHidden()
        return self.explorer.settings.toggles if is_shown else {}

    def _flip_toggle(self, key: str) -> None:
        if toggle := self._shown_toggles().get(key):
            toggle.click()

    def _apply_theme(self) -> None:
        if (theme := current_theme()) is not self._theme:
            self._theme = theme
            self.setStyleSheet(style_sheet(theme))
            if self._has_explorer:
                self.explorer.plots.apply_theme(theme)
            self.tabs.apply_theme()

    def event(self, event: QEvent) -> bool:
        if event.type() == QEvent.Type.ApplicationPaletteChange:
            QTimer.singleShot(0, self, self._apply_theme)
        # Each key is first offered to the window in this way, before it can move the focus.
        elif (
            event.type() == QEvent.Type.ShortcutOverride
            and isinstance(event, QKeyEvent)
            and event.key() in (Qt.Key.Key_Tab, Qt.Key.Key_Backtab)
        ):
            order_tabbing(self)
        return super().event(event)

    def dragEnterEvent(self, event: QDragEnterEvent) -> None:
        if any(url.isLocalFile() for url in event.mimeData().urls()):
            event.acceptProposedAction()

    def dropEvent(self, event: QDropEvent) -> None:
        path = next(url.toLocalFile() for url in event.mimeData().urls() if url.isLocalFile())
        self.opener.open(chosen_here(path))
        event.acceptProposedAction()

    def closeEvent(self, event: QCloseEvent) -> None:
        if event.spontaneous() and not self._may_close():
            event.ignore()
            return
        if self._is_exporting:
            self.exporter.progress.stay_open()
            self.exporter.progress.cancel_all()
        GEOMETRY.write(self.saveGeometry())
        self._frames.stop()
        self.engine.close()
        for thread in self.findChildren(WorkThread):  # These are the engine's and any export's.
            thread.wait()
        super().closeEvent(event)
