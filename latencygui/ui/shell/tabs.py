"""The row of tabs. A probe's tab is built when it is first shown, to keep start-up short."""

from PySide6.QtCore import Qt, Signal
from PySide6.QtWidgets import QPushButton, QSplitter, QTabWidget, QWidget

from latencygui.engine.engine import Engine
from latencygui.engine.status import Status
from latencygui.probes import PROBES
from latencygui.records.errors import Failure, one_line
from latencygui.ui.preferences import keep_position
from latencygui.ui.widgets.basic import Label, column
from latencygui.ui.widgets.probe_tab import ProbeTab

TABS = {"latency": "Latency", **{kind: probe.title for kind, probe in PROBES.items()}}


class Tabs(QTabWidget):
    announced = Signal(str)
    failed = Signal(Failure)

    def __init__(self, explorer: QWidget, engine: Engine) -> None:
        super().__init__()
        self._engine = engine
        self._status = Status()
        self._built: dict[str, ProbeTab] = {}
        self._apologies: dict[str, Label] = {}  # in place of tabs whose result cannot be shown
        self._frames = {kind: QWidget() for kind in TABS}
        self.setDocumentMode(True)
        self.tabBar().setAccessibleName("Tabs")
        for kind, frame in self._frames.items():
            frame.setContentsMargins(0, 5, 0, 0)
            frame.setLayout(column(explorer) if kind == "latency" else column())
            self.addTab(frame, TABS[kind])
        self.currentChanged.connect(lambda _: self.show_tab(self.current_kind))

    @property
    def current_kind(self) -> str:
        return list(TABS)[self.currentIndex()]

    @property
    def current_probe(self) -> ProbeTab | None:
        return self._built.get(self.current_kind)

    def show_tab(self, kind: str) -> ProbeTab | None:
        """`kind` is a probe's, or "latency"."""
        if kind in PROBES and kind not in self._built and kind not in self._apologies:
            self._build(kind)
        self.setCurrentWidget(self._frames[kind])
        return self._built.get(kind)

    def step(self, by: int) -> None:
        self.setCurrentIndex((self.currentIndex() + by) % self.count())

    def run_probe(self) -> None:
        if tab := self.current_probe:
            tab.run.click()

    def start_probe(self, kind: str) -> None:
        if tab := self.show_tab(kind):
            tab.start()

    def buttons(self) -> list[QPushButton]:
        """Those that the current tab shows."""
        return [each for each in self.currentWidget().findChildren(QPushButton) if each.isVisible()]

    def show_lesson(self, kind: str) -> None:
        if tab := self.show_tab(kind):
            tab.show_lesson()

    def show_status(self, status: Status) -> None:
        before, self._status = self._status, status
        if status.recording is not before.recording:
            while self._apologies:
                self._discard(self._apologies.popitem()[1])
            self.show_tab(self.current_kind)
        for kind in list(self._built):
            self._update(kind)
        if status.phase == "loading" and before.phase != "loading":
            self.show_tab("latency")
        elif status.is_opened and status.recording is not before.recording:
            found = [result.kind for result in status.recording.results]
            kinds = [kind for kind in found if kind in PROBES]
            self.show_tab(kinds[-1] if kinds and not status.reports else "latency")
            if len(kinds) < len(found):
                unknown = ", ".join(sorted(set(found) - set(kinds)))[:100]
                text = (
                    f"This recording has results that this version cannot show ({unknown}). "
                    "Upgrade latencygui to see them."
                )
                self.failed.emit(Failure("unreadable", text))

    def apply_theme(self) -> None:
        for tab in self._built.values():
            tab.redraw()

    def _build(self, kind: str) -> None:
        self._built[kind] = tab = PROBES[kind].part("tab").Tab(self._engine)
        tab.announced.connect(self.announced)
        tab.failed.connect(self.failed)
        tab.live_wanted.connect(lambda: self.show_tab("latency"))
        for index, splitter in enumerate(tab.findChildren(QSplitter)):
            keep_position(splitter, f"{kind}-{index}")
        self._place(kind, tab)
        self._update(kind)

    def _update(self, kind: str) -> None:
        """A file's result can be of any shape. A tab that chokes on one is built afresh later."""
        try:
            self._built[kind].show_status(self._status)
        except Exception as error:
            if not self._status.is_opened:
                raise
            self._discard(self._built.pop(kind))
            text = (
                f"This recording's {TABS[kind]} result is damaged, or comes from a newer version "
                f"({one_line(error)}). The file was left as it is."
            )
            self._apologies[kind] = label = Label(text, "muted", scale=1.15, wrap=True)
            label.setAlignment(Qt.AlignmentFlag.AlignCenter)
            self._place(kind, label)

    def _place(self, kind: str, content: QWidget) -> None:
        layout = self._frames[kind].layout()
        assert layout is not None
        layout.addWidget(content)

    @staticmethod
    def _discard(content: QWidget) -> None:
        content.hide()
        content.deleteLater()
