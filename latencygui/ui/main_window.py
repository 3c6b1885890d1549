"""Joins the pages, the menus and the engine."""

from __future__ import annotations

import functools
import os
import time
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING

from PySide6.QtCore import QEvent, QTimer
from PySide6.QtGui import QCloseEvent, QDragEnterEvent, QDropEvent, QIcon
from PySide6.QtWidgets import QApplication, QMainWindow, QMessageBox, QStackedWidget, QWidget

from latencygui.engine.engine import Engine
from latencygui.engine.status import Status
from latencygui.records.errors import Failure
from latencygui.records.folders import resource
from latencygui.records.lessons import LESSONS
from latencygui.records.model import LIVE_SOURCE
from latencygui.records.version import VERSION
from latencygui.ui.banner import Banner
from latencygui.ui.file_dialogs import ask_to_save
from latencygui.ui.lesson_bar import LessonBar
from latencygui.ui.menus import build_menus, connect_commands
from latencygui.ui.opening import Opener
from latencygui.ui.preferences import recall, remember
from latencygui.ui.start_page import StartPage
from latencygui.ui.status_line import StatusLine
from latencygui.ui.tabs import Tabs
from latencygui.ui.theme import SCHEMES, Theme, apply_scheme, current_theme, style_sheet
from latencygui.ui.threads import EngineThread, WorkThread
from latencygui.ui.widgets import column

if TYPE_CHECKING:
    from latencygui.ui.explorer_page import ExplorerPage
    from latencygui.ui.exporting import Exporter

FRAME_MS = 33
SLOW_FRAME_MS = 100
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
        self.commands = build_menus(self)
        self.banner = Banner()
        self.start_page = StartPage()
        self.lessons = LessonBar(engine)
        self.status_line = StatusLine()
        self.opener = Opener(self, engine)
        self.pages = QStackedWidget()
        self.pages.addWidget(self.start_page)
        self.tabs = Tabs(self.pages, engine)
        body = QWidget()
        body.setLayout(column(self.banner, self.lessons, (self.tabs, 1)))
        body.setContentsMargins(8, 6, 8, 0)
        self.setCentralWidget(body)
        self.setStatusBar(self.status_line)
        self.setWindowIcon(QIcon(str(resource("icon.svg"))))
        self.setAcceptDrops(True)
        if not self.restoreGeometry(recall("geometry")):
            self.resize(1280, 720)
        self._frames = QTimer(self, singleShot=True)
        self._thread = EngineThread(engine, self)
        self._connect_commands()
        self._connect_parts()
        self._apply_theme()
        self.refresh()
        self.start_page.setFocus()
        self._thread.start()
        self._frames.start(FRAME_MS)
        QTimer.singleShot(EXPLORER_AFTER_MS, self, lambda: self.explorer)

    @functools.cached_property
    def explorer(self) -> ExplorerPage:
        """Built once the window is on screen: importing pyqtgraph would double the wait for it."""
        from latencygui.ui.explorer_page import ExplorerPage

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
        from latencygui.ui.exporting import Exporter

        exporter = Exporter(self, self.engine, self.explorer)
        exporter.finished.connect(self.status_line.announce)
        exporter.failed.connect(self._show_own_failure)
        return exporter

    @property
    def _has_explorer(self) -> bool:
        return self.pages.count() > 1

    def _connect_commands(self) -> None:
        engine, commands = self.engine, self.commands
        handlers: dict[str, Callable[[], object]] = {
            "open": self.opener.browse,
            "home": self._go_home,
            "reload": self.opener.reload,
            "architecture": self.opener.change_architecture,
            "save": self._ask_to_save,
            "export": lambda: self.exporter.ask(),
            "quit": self.close,
            "start": lambda: engine.pause() if self._is_running() else engine.start(),
            "stop": engine.stop,
            "clear": engine.clear,
            "about": self._show_about,
            **{
                f"lesson-{each.id}": functools.partial(self.lessons.begin, each) for each in LESSONS
            },
            **{scheme: functools.partial(self._choose_scheme, scheme) for scheme in SCHEMES},
        }
        connect_commands(commands, handlers)
        commands.get(recall("scheme"), commands["System"]).setChecked(True)

    def _connect_parts(self) -> None:
        self._thread.changed.connect(self.refresh)
        self._thread.parked.connect(self._paint_while_parked)
        self._frames.timeout.connect(self._next_frame)
        self.start_page.browse.connect(self.opener.browse)
        self.start_page.chosen.connect(self.opener.open)
        self.start_page.lesson_chosen.connect(self.lessons.begin)
        self.lessons.run_wanted.connect(lambda index: self.explorer.table.selectRow(index))
        self.lessons.tab_wanted.connect(self.tabs.show_lesson)
        self.status_line.cancel.clicked.connect(lambda: self.engine.stop())
        self.banner.dismissed.connect(self._dismiss_failure)
        self.tabs.announced.connect(self.status_line.announce)
        self.tabs.failed.connect(self._show_own_failure)

    def refresh(self) -> None:
        before, self.status = self.status, self.engine.status
        status = self.status
        if status.phase == "loading" or status.recording is not before.recording:
            self._wants_home = False
        if status.failure is not before.failure:
            self._own_failure = None
        has_content = status.recording.model is not None and not self._wants_home
        page = self.explorer if has_content else self.start_page
        if page is not self.pages.currentWidget():
            self.pages.setCurrentWidget(page)
            (self.explorer.plots if has_content else page).setFocus()
        self._enable_commands(status)
        if self._has_explorer:
            self.explorer.show_status(status)
        self.tabs.show_status(status)
        self.lessons.show_status(status)
        self.start_page.show_devices(status.devices)
        self.status_line.show_status(status)
        unsaved = None if status.storage_failure is self._dismissed else status.storage_failure
        failure = self._own_failure or status.failure or unsaved
        request = status.failed_request if failure is status.failure else None
        self.banner.show_failure(failure, self.opener.remedies(failure, request) if failure else {})
        model = status.recording.model
        self.setWindowTitle(f"{model.name} – latencygui" if model else "latencygui")

    def _next_frame(self) -> None:
        began = time.perf_counter()
        status = self.engine.status
        if status.phase in ("starting", "measuring", "stopping") and not status.parks:
            self.refresh()
        shares_cores = status.chosen is not None and status.chosen.device.emulated
        pace_ms = SLOW_FRAME_MS if shares_cores or status.phase == "idle" else FRAME_MS
        self._frames.start(max(pace_ms, int((time.perf_counter() - began) * 2000)))

    def _paint_while_parked(self) -> None:
        try:
            self.refresh()
        finally:
            # A timer, so that it comes after the layout and paint events that are now queued.
            QTimer.singleShot(0, self, self._finish_painting)

    def _finish_painting(self) -> None:
        QApplication.sendPostedEvents()
        self.engine.unpark()

    def _is_running(self) -> bool:
        return self.status.phase in ("starting", "measuring")

    def _enable_commands(self, status: Status) -> None:
        request, has_runs = status.request, bool(status.reports)
        for name, enabled in {
            "start": request is not None and status.phase not in ("loading", "stopping", "probing"),
            "stop": status.phase != "idle",
            "clear": has_runs and request is not None,
            "reload": request is not None and request.source != LIVE_SOURCE,
            # Not Path.exists, which raises on a MODEL that is too long for a file name.
            "architecture": request is not None and os.path.exists(request.source),  # noqa: PTH110
            "save": has_runs or bool(status.recording.results),
            "export": has_runs,
        }.items():
            self.commands[name].setEnabled(enabled)
        text = "Pause" if self._is_running() else "Resume" if status.phase == "paused" else "Start"
        self.commands["start"].setText(text)
        self.commands["start"].setIconText(text)

    def _go_home(self) -> None:
        self._wants_home = not self._wants_home
        self.refresh()

    def _ask_to_save(self) -> None:
        model = self.status.recording.model
        name = Path(model.name).stem if model else "recording"
        ask_to_save(self, "Save the recording", name, "latency", self.engine.save)

    def _show_own_failure(self, failure: Failure) -> None:
        self._own_failure = failure
        self.refresh()

    def _dismiss_failure(self) -> None:
        if self._own_failure:
            self._own_failure = None
        elif self.status.failure:
            self.engine.dismiss_failure()
        else:
            self._dismissed = self.status.storage_failure
        self.refresh()

    def _choose_scheme(self, scheme: str) -> None:
        remember("scheme", scheme)
        apply_scheme(scheme)
        self._apply_theme()

    def _apply_theme(self) -> None:
        if (theme := current_theme()) is not self._theme:
            self._theme = theme
            self.setStyleSheet(style_sheet(theme))
            if self._has_explorer:
                self.explorer.plots.apply_theme(theme)
            self.tabs.apply_theme()

    def _show_about(self) -> None:
        text = f"latencygui {VERSION}\n\nHow long a PyTorch model really takes."
        QMessageBox.about(self, "About latencygui", text)

    def event(self, event: QEvent) -> bool:
        if event.type() == QEvent.Type.ApplicationPaletteChange:
            QTimer.singleShot(0, self, self._apply_theme)
        return super().event(event)

    def dragEnterEvent(self, event: QDragEnterEvent) -> None:
        if any(url.isLocalFile() for url in event.mimeData().urls()):
            event.acceptProposedAction()

    def dropEvent(self, event: QDropEvent) -> None:
        self.opener.open(next(u.toLocalFile() for u in event.mimeData().urls() if u.isLocalFile()))
        event.acceptProposedAction()

    def closeEvent(self, event: QCloseEvent) -> None:
        remember("geometry", self.saveGeometry())
        self._frames.stop()
        self.engine.close()
        for thread in self.findChildren(WorkThread):  # the engine's, and any export's
            thread.wait()
        super().closeEvent(event)
