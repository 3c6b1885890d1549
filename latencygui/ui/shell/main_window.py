"""Joins the pages, the menus and the engine."""

from __future__ import annotations

import functools
from typing import TYPE_CHECKING

from PySide6.QtCore import QEvent, Qt, QTimer
from PySide6.QtGui import QCloseEvent, QDragEnterEvent, QDropEvent, QIcon, QKeyEvent
from PySide6.QtWidgets import QMainWindow, QStackedWidget, QWidget

from latencygui.engine.engine import Engine
from latencygui.engine.status import Status
from latencygui.records.errors import Failure
from latencygui.records.folders import resource
from latencygui.ui.dialogs.help import HelpDialog
from latencygui.ui.lessons.bar import LessonBar
from latencygui.ui.preferences import recall, remember
from latencygui.ui.shell.banner import Banner
from latencygui.ui.shell.commands import connect_window, enable_commands
from latencygui.ui.shell.frames import Frames
from latencygui.ui.shell.menus import build_menus, list_buttons, list_recent
from latencygui.ui.shell.opening import Opener
from latencygui.ui.shell.saving import Saver
from latencygui.ui.shell.start_page import StartPage
from latencygui.ui.shell.status_line import StatusLine
from latencygui.ui.shell.tab_order import order_tabbing
from latencygui.ui.shell.tabs import Tabs
from latencygui.ui.theme import Theme, apply_scheme, current_theme, style_sheet
from latencygui.ui.threads import EngineThread, WorkThread
from latencygui.ui.widgets.basic import column

if TYPE_CHECKING:
    from latencygui.ui.explorer.page import ExplorerPage
    from latencygui.ui.shell.exporting import Exporter

EXPLORER_AFTER_MS = 300  # the first screen is up by then, and torch is still being imported


class MainWindow(QMainWindow):
    def __init__(self, engine: Engine) -> None:
        super().__init__()
        self.engine = engine
        self.status = Status()  # the one on screen
        self._theme: Theme | None = None
        self._own_failure: Failure | None = None
        self._dismissed: Failure | None = None
        self._wants_home = False
        self.commands, self.submenus = build_menus(self)
        self.banner = Banner()
        self.saver = Saver(self, engine)
        self.start_page = StartPage()
        self.lessons = LessonBar(engine)
        self.status_line = StatusLine()
        self.opener = Opener(self, engine)
        self.pages = QStackedWidget()
        self.pages.addWidget(self.start_page)
        self.tabs = Tabs(self.pages, engine)
        body = QWidget()
        offers = self.saver.recovery, self.saver.reminder
        body.setLayout(column(self.banner, *offers, self.lessons, (self.tabs, 1)))
        body.setContentsMargins(8, 6, 8, 0)
        self.setCentralWidget(body)
        self.setStatusBar(self.status_line)
        self.setWindowIcon(QIcon(str(resource("icon.svg"))))
        self.setAcceptDrops(True)
        if not self.restoreGeometry(recall("geometry")):
            self.resize(1280, 720)
        self._frames = Frames(self, engine, self.refresh)
        self._thread = EngineThread(engine, self)
        connect_window(self)
        self._connect_parts()
        self._apply_theme()
        self.refresh()
        self.start_page.open.setFocus()
        self._thread.start()
        QTimer.singleShot(EXPLORER_AFTER_MS, self, lambda: self.explorer)

    @functools.cached_property
    def explorer(self) -> ExplorerPage:
        """Built once the window is on screen: importing pyqtgraph would double the wait for it."""
        from latencygui.ui.explorer.page import ExplorerPage

        page = ExplorerPage(self.commands)
        page.changed.connect(lambda changes: self.engine.change(**changes))
        bar = page.model_bar
        bar.architecture.chosen.connect(lambda name: self.opener.reload(arch=name, remember=True))
        bar.weights.chosen.connect(lambda name: self.opener.reload(weights=name))
        page.plots.apply_theme(current_theme())
        self.pages.addWidget(page)
        return page

    @functools.cached_property
    def exporter(self) -> Exporter:
        from latencygui.ui.shell.exporting import Exporter

        exporter = Exporter(self, self.engine, self.explorer)
        exporter.finished.connect(self.status_line.announce)
        exporter.failed.connect(self.show_failure)
        exporter.progress.may_close.connect(self.close_if_safe)
        return exporter

    @functools.cached_property
    def help(self) -> HelpDialog:
        return HelpDialog(self, self.commands.values())

    @property
    def _has_explorer(self) -> bool:
        return self.pages.count() > 1

    @property
    def _is_exporting(self) -> bool:
        return "exporter" in vars(self) and self.exporter.progress.is_busy

    def _connect_parts(self) -> None:
        self._thread.changed.connect(self._frames.paint_soon)
        self._thread.parked.connect(self._frames.paint_while_parked)
        self.start_page.browse.connect(self.opener.browse)
        self.start_page.chosen.connect(self.opener.open)
        self.start_page.recent.chosen.connect(self.opener.open_recent)
        self.start_page.unsaved.clicked.connect(self.commands["unsaved"].trigger)
        self.start_page.lesson_chosen.connect(self.lessons.begin)
        self.lessons.run_wanted.connect(lambda index: self.explorer.table.selectRow(index))
        self.lessons.tab_wanted.connect(self.tabs.show_lesson)
        self.lessons.probe_wanted.connect(self.tabs.start_probe)
        self.status_line.cancel.clicked.connect(lambda: self.engine.stop())
        self.banner.dismissed.connect(self._dismiss_failure)
        self.tabs.announced.connect(self.status_line.announce)
        self.tabs.failed.connect(self.show_failure)
        self.tabs.currentChanged.connect(lambda _: self._enable_commands())
        recent, buttons = self.submenus["recent"], self.submenus["buttons"]
        recent.aboutToShow.connect(lambda: list_recent(recent, self.opener.open_recent))
        buttons.aboutToShow.connect(lambda: list_buttons(buttons, self.tabs.buttons()))

    def refresh(self) -> None:
        before, self.status = self.status, self.engine.status
        status = self.status
        if status.phase == "loading" or status.recording is not before.recording:
            self._wants_home = False
        if status.failure is not before.failure or status.recording is not before.recording:
            self._own_failure = None
        has_content = status.recording.model is not None and not self._wants_home
        page = self.explorer if has_content else self.start_page
        if page is not self.pages.currentWidget():
            self.pages.setCurrentWidget(page)
            (self.explorer.plots if has_content else self.start_page.open).setFocus()
        self.saver.show_status(status)
        self.tabs.show_status(status)
        if self._has_explorer:
            self.explorer.show_status(status)
        self._enable_commands()
        self.lessons.show_status(status)
        self.start_page.show_devices(status.devices, status.has_no_worker)
        self.status_line.show_status(status)
        self._update_banner()
        model = status.recording.model
        self.setWindowTitle(f"{model.name} – latencygui" if model else "latencygui")

    def go_home(self) -> None:
        self._wants_home = not self._wants_home or self.tabs.current_kind != "latency"
        self.tabs.show_tab("latency")
        self.refresh()

    def show_failure(self, failure: Failure) -> None:
        self._own_failure = failure
        self._update_banner()

    def choose_scheme(self, scheme: str) -> None:
        remember("scheme", scheme)
        apply_scheme(scheme)
        self._apply_theme()

    def close_if_safe(self) -> None:
        if self._may_close():
            self.close()

    def _may_close(self) -> bool:
        if self._is_exporting and not self.exporter.progress.is_closing:
            self.exporter.progress.close_afterwards(True)
            return False
        return self.saver.confirm_closing(self.close)

    def _enable_commands(self) -> None:
        shown = self.tabs.current_kind == "latency" and self.pages.currentIndex() > 0
        enable_commands(self, shown)
        if self._has_explorer:
            self.explorer.mirror_commands()

    def _update_banner(self) -> None:
        status = self.status
        unsaved = None if status.storage_failure is self._dismissed else status.storage_failure
        failure = self._own_failure or status.failure or unsaved
        if failure is None:
            remedies = {}
        elif failure is unsaved:
            remedies = {"Save elsewhere…": self.saver.ask}
        else:
            request = status.failed_request if failure is status.failure else None
            remedies = self.opener.remedies(failure, request)
        self.banner.show_failure(failure, remedies)

    def _dismiss_failure(self) -> None:
        if self._own_failure:
            self._own_failure = None
        elif self.status.failure:
            self.engine.dismiss_failure()
        else:
            self._dismissed = self.status.storage_failure
        self.refresh()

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
        self.opener.open(next(u.toLocalFile() for u in event.mimeData().urls() if u.isLocalFile()))
        event.acceptProposedAction()

    def closeEvent(self, event: QCloseEvent) -> None:
        if event.spontaneous() and not self._may_close():
            event.ignore()
            return
        if self._is_exporting:
            self.exporter.progress.close_afterwards(False)
            self.exporter.progress.cancel_all()
        remember("geometry", self.saveGeometry())
        self._frames.stop()
        self.engine.close()
        for thread in self.findChildren(WorkThread):  # the engine's, and any export's
            thread.wait()
        super().closeEvent(event)
