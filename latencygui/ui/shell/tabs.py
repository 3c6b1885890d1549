"""Holds the tabs. A probe's tab is built when it is first shown, to keep start-up short."""

from pathlib import Path

from PySide6.QtCore import Qt, Signal
from PySide6.QtWidgets import QMenu, QPushButton, QSplitter, QTabWidget, QWidget

from latencygui.engine.engine import Engine
from latencygui.engine.status import Status
from latencygui.export.csv_files import write_results
from latencygui.probes import PROBES
from latencygui.records.errors import Failure, one_line
from latencygui.records.model import ModelRequest
from latencygui.records.script import Script
from latencygui.ui.dialogs.files import ask_to_save
from latencygui.ui.preferences import DECIMAL_COMMA, keep_position
from latencygui.ui.shell.recent import note_recent
from latencygui.ui.widgets.basic import Label, column
from latencygui.ui.widgets.probe_tab import ProbeTab

TABS = {"latency": "Latency", **{kind: probe.title for kind, probe in PROBES.items()}}
RUNNING = ("starting", "measuring")


class Tabs(QTabWidget):
    announced = Signal(str)
    failed = Signal(Failure)
    model_wanted = Signal(ModelRequest)
    open_wanted = Signal()
    script_started = Signal()

    def __init__(self, explorer: QWidget, engine: Engine) -> None:
        super().__init__()
        self._engine = engine
        self._status = Status()
        self._built: dict[str, ProbeTab] = {}
        self._damage_notices: dict[str, Label] = {}  # Each stands in for a tab.
        self._awaited: tuple[ModelRequest, str] | None = None  # a model, and the tab that wants it
        self._layouts = {kind: column() for kind in TABS}
        self._layouts["latency"].addWidget(explorer)
        self.setDocumentMode(True)
        self.tabBar().setAccessibleName("Tabs")
        for kind, layout in self._layouts.items():
            frame = QWidget()
            frame.setContentsMargins(0, 5, 0, 0)
            frame.setLayout(layout)
            self.addTab(frame, TABS[kind])
        self.currentChanged.connect(lambda _: self.show_tab(self.current_kind))

    @property
    def current_kind(self) -> str:
        return list(TABS)[self.currentIndex()]

    @property
    def current_probe(self) -> ProbeTab | None:
        return self._built.get(self.current_kind)

    def show_tab(self, kind: str) -> ProbeTab | None:
        """Turns to the tab of a probe or to "latency", and returns a probe's if it is built."""
        if kind in PROBES and kind not in self._built and kind not in self._damage_notices:
            self._build(kind)
        self.setCurrentIndex(list(TABS).index(kind))
        return self._built.get(kind)

    def step(self, by: int) -> None:
        self.setCurrentIndex((self.currentIndex() + by) % self.count())

    def run_probe(self) -> None:
        if tab := self.current_probe:
            tab.run.click()

    def start_probe(self, kind: str) -> None:
        if tab := self.show_tab(kind):
            tab.start()

    def watch_script(self, script: Script, is_foreign: bool = False) -> None:
        kind = next(kind for kind, probe in PROBES.items() if probe.times_passes)
        if tab := self.show_tab(kind):
            tab.take_script(script, is_foreign)

    def fill_button_menu(self, menu: QMenu) -> None:
        """Lists the buttons that the current tab shows."""
        menu.clear()
        for each in self.currentWidget().findChildren(QPushButton):
            if each.isVisible():
                action = menu.addAction((each.accessibleName() or each.text()).replace("&", "&&"))
                action.triggered.connect(each.click)  # Qt drops this if the button goes.
                action.setEnabled(each.isEnabled())

    def show_lesson(self, kind: str) -> None:
        if tab := self.show_tab(kind):
            tab.show_lesson()

    def show_status(self, status: Status) -> None:
        before, self._status = self._status, status
        if status.recording is not before.recording:
            while self._damage_notices:
                self._discard(self._damage_notices.popitem()[1])
            self.show_tab(self.current_kind)
        for kind in list(self._built):
            self._update(kind)
        # A quick load may be over between two frames.
        is_loaded = status.request is not before.request and status.phase in RUNNING
        if is_loaded or (status.phase == "loading" and before.phase != "loading"):
            self.show_tab("latency")
        elif status.is_opened and status.recording is not before.recording:
            self._show_opened_recording(status)
        if self._awaited and status.request is self._awaited[0]:
            kind, self._awaited = self._awaited[1], None
            if kind == "latency":
                self._engine.start()
            elif (tab := self.show_tab(kind)) and tab.needs_model:  # Others need more than that.
                tab.start()

    def _use_model(self, request: ModelRequest, kind: str) -> None:
        self._awaited = request, kind
        self.model_wanted.emit(request)

    def _show_opened_recording(self, status: Status) -> None:
        kinds = [result.kind for result in status.recording.results]
        known = [kind for kind in kinds if kind in PROBES]
        watched = [kind for kind in known if PROBES[kind].times_passes]
        wanted = watched or ([] if status.reports else known) or ["latency"]
        self.show_tab(wanted[-1])
        if unknown := sorted(set(kinds) - set(known)):
            text = (
                "This recording has results that this version cannot show "
                f"({', '.join(unknown)[:100]}). Upgrade latencygui to see them."
            )
            self.failed.emit(Failure("unreadable", text))

    def apply_theme(self) -> None:
        for tab in self._built.values():
            tab.redraw()

    def _build(self, kind: str) -> None:
        self._built[kind] = tab = PROBES[kind].part("tab").Tab(self._engine)
        tab.announced.connect(self.announced)
        tab.failed.connect(self.failed)
        tab.export_wanted.connect(lambda: _ask_to_export(tab))
        tab.live_wanted.connect(lambda: self.show_tab("latency"))
        tab.probe_wanted.connect(self.start_probe)
        tab.open_wanted.connect(self.open_wanted)
        tab.watch_wanted.connect(lambda script: self.watch_script(script, self._status.is_opened))
        tab.script_started.connect(_note_script)
        tab.script_started.connect(lambda _: self.script_started.emit())
        tab.model_wanted.connect(self._use_model)
        for index, splitter in enumerate(tab.findChildren(QSplitter)):
            keep_position(splitter, f"{kind}-{index}")
        self._layouts[kind].addWidget(tab)
        self._update(kind)

    def _update(self, kind: str) -> None:
        """Updates a tab, or replaces it with a notice if a file's result has the wrong shape."""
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
            self._damage_notices[kind] = label = Label(text, "muted", scale=1.15, wrap=True)
            label.setAlignment(Qt.AlignmentFlag.AlignCenter)
            self._layouts[kind].addWidget(label)

    @staticmethod
    def _discard(content: QWidget) -> None:
        content.hide()
        content.deleteLater()


def _note_script(script: Script) -> None:
    """Lists it among the recent files. Its arguments are private, and opening it asks for them."""
    if not script.is_module and script.script.endswith(".py"):
        note_recent(ModelRequest(script.script))


def _ask_to_export(tab: ProbeTab) -> None:
    if result := tab.result:

        def write(path: Path) -> None:
            write_results(path, [result], DECIMAL_COMMA.read())

        ask_to_save(tab, "Export CSV", tab.kind, "csv", lambda path: tab.write(path, write))
