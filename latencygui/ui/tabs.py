"""The row of tabs. A probe's tab is built when it is first shown, to keep start-up short."""

from __future__ import annotations

import importlib

from PySide6.QtCore import Signal
from PySide6.QtWidgets import QTabWidget, QWidget

from latencygui.engine.engine import Engine
from latencygui.engine.status import Status
from latencygui.records.errors import Failure
from latencygui.ui.probe_tab import ProbeTab
from latencygui.ui.widgets import column

# The tab of kind K is the class `Tab` of `ui.K.tab`.
PROBE_TABS: dict[str, str] = {
    "layers": "Layers",
    "coldstart": "Cold start",
    "compare": "Compare",
    "sweep": "Sweep",
    "tune": "Tune",
    "audit": "Audit",
}


class Tabs(QTabWidget):
    announced = Signal(str)
    failed = Signal(Failure)

    def __init__(self, explorer: QWidget, engine: Engine) -> None:
        super().__init__()
        self._engine = engine
        self._status = Status()
        self._built: dict[str, ProbeTab] = {}
        self._frames = {kind: QWidget() for kind in ("latency", *PROBE_TABS)}
        self.setDocumentMode(True)
        self.setTabBarAutoHide(True)
        for frame, title in zip(
            self._frames.values(), ("Latency", *PROBE_TABS.values()), strict=True
        ):
            frame.setContentsMargins(0, 5, 0, 0)
            self.addTab(frame, title)
        self._frames["latency"].setLayout(column(explorer))
        self.currentChanged.connect(lambda index: self.show_tab(list(self._frames)[index]))

    def show_tab(self, kind: str) -> ProbeTab | None:
        """`kind` is a probe's, or "latency"."""
        if kind in PROBE_TABS and kind not in self._built:
            self._built[kind] = tab = importlib.import_module(f"latencygui.ui.{kind}.tab").Tab(
                self._engine
            )
            tab.announced.connect(self.announced)
            tab.failed.connect(self.failed)
            if kind == "tune":
                tab.live_wanted.connect(lambda: self.show_tab("latency"))
            self._frames[kind].setLayout(column(tab))
            tab.show_status(self._status)
        self.setCurrentWidget(self._frames[kind])
        return self._built.get(kind)

    def show_lesson(self, kind: str) -> None:
        if tab := self.show_tab(kind):
            tab.show_lesson()

    def show_status(self, status: Status) -> None:
        before, self._status = self._status, status
        for tab in self._built.values():
            tab.show_status(status)
        if status.phase == "loading" and before.phase != "loading":
            self.show_tab("latency")
        elif status.is_opened and status.recording is not before.recording:
            kinds = [
                result.kind for result in status.recording.results if result.kind in PROBE_TABS
            ]
            self.show_tab(kinds[-1] if kinds and not status.reports else "latency")

    def apply_theme(self) -> None:
        for tab in self._built.values():
            tab.redraw()
