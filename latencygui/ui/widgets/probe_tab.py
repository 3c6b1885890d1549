"""Holds what every probe's tab has: Run, progress, Cancel, Export and its earlier results."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, Generic, TypeVar

from PySide6.QtCore import Qt, Signal
from PySide6.QtWidgets import QComboBox, QStackedWidget, QWidget

from latencygui.engine.engine import Engine
from latencygui.engine.status import Status
from latencygui.probes import Probe
from latencygui.probes.presenter import typed_result
from latencygui.records.errors import Failure
from latencygui.records.model import ModelRequest
from latencygui.records.plain import Json
from latencygui.records.recording import Result
from latencygui.records.script import Script
from latencygui.text.wording import caveats, describe_subject
from latencygui.ui.widgets.answer import Answer, NextStep, probe_step
from latencygui.ui.widgets.basic import STRETCH, ElidedLabel, Label, button, column, row
from latencygui.ui.widgets.flags import without_flags
from latencygui.ui.widgets.toggle import Toggle

T = TypeVar("T")


class ProbeTab(QWidget, Generic[T]):
    """Shows one probe's controls and its results, which are of class `T`.

    A subclass is built from the engine alone. It sets `kind`, `run_text` and `purpose`, and has
    `show_result`, which gives `self.answer` its sentence. `next_step` gives that its button.
    """

    kind = ""
    run_text = ""
    purpose = ""  # This shows until there is a result.
    needs_model = True
    describes_itself = False  # If so, the line above the result need not name the model.

    announced = Signal(str)
    failed = Signal(Failure)
    export_wanted = Signal()
    live_wanted = Signal()  # It asks for the Latency tab.
    probe_wanted = Signal(str)  # It has the tab of this kind run on the open model.
    open_wanted = Signal()  # It asks the user for a model.
    watch_wanted = Signal(Script)  # It hands the script to the Watch tab.
    script_started = Signal(Script)
    model_wanted = Signal(ModelRequest, str)  # It makes that the open model, for this kind of tab.

    def __init__(self, engine: Engine, content: QWidget, controls: Sequence[Any] = ()) -> None:
        """Puts `controls`, as `row` takes them, beside the Run button, and `content` below."""
        super().__init__()
        self.engine = engine
        self.result: Result[Json] | None = None  # This is as the recording has it.
        self.shown: Result[T] | None = None  # This is the same result, typed.
        self._status = Status()
        self.toggles: Mapping[str, Toggle] = {}  # The keys 1 to 4 flip these.
        self.run = button(self.run_text, self.start, "primary")
        self.cancel = button("Cancel", engine.stop)
        self.export = button("Export CSV…", self.export_wanted.emit)
        self.stage = ElidedLabel(role="muted")
        self.notes = Label(role="muted", scale=0.92, wrap=True)
        self.answer = Answer()
        self.answer.hide()
        self.history = QComboBox()
        self.history.setAccessibleName("Which result is shown")
        self.history.setSizeAdjustPolicy(QComboBox.SizeAdjustPolicy.AdjustToContents)
        self.history.activated.connect(lambda: self.show_status(self._status))
        self._results: list[Result] = []
        self.empty = Label(role="muted", scale=1.15, wrap=True)
        self.empty.setAlignment(Qt.AlignmentFlag.AlignCenter)
        self.empty.setContentsMargins(200, 0, 200, 0)
        self.open = button("Open a model…", self.open_wanted.emit, "primary")
        before = QWidget()
        offer = row(STRETCH, self.open, STRETCH)
        before.setLayout(column(STRETCH, self.empty, offer, STRETCH, spacing=14))
        self._pages = QStackedWidget()
        self._pages.addWidget(before)
        self._pages.addWidget(content)
        top = row(self.run, self.cancel, *controls, (self.stage, 1), self.export)
        about = row((self.notes, 1), self.history)
        self.setLayout(column(top, self.answer, about, (self._pages, 1), spacing=5))

    def options(self) -> Any:
        """Returns the dataclass of the probe's spec, or raises Failure."""
        return {}

    def show_result(self, result: Result[T]) -> None:
        """Shows a result, which may be partial. It is called again when the theme changes."""
        raise NotImplementedError

    def next_step(self, result: T) -> NextStep | None:
        """Returns what to do about a result. It is asked at every status, so it must be quick."""
        return None

    def lead_to(self, probe: Probe) -> NextStep:
        """Returns the step that runs another probe or, with no model to run it on, opens one."""
        if self._status.request is None:
            return NextStep("Open your own model…", self.open_wanted.emit)
        return probe_step(probe, self.probe_wanted.emit)

    def plot_live(self, changes: dict[str, Any]) -> None:
        """Measures the open model with these settings, on the Latency tab."""
        self.engine.change(**changes)
        self.engine.start()
        self.live_wanted.emit()

    def show_lesson(self) -> None:
        """Turns to the page that a lesson speaks of."""

    def picture(self) -> tuple[QWidget, str] | None:
        """Returns a plot and its caption, which Export is to save in place of the Latency tab's."""
        return None

    def take_script(self, script: Script, is_foreign: bool = False) -> None:
        """Runs a script from elsewhere in the window. It asks first if a file may have named it."""
        raise NotImplementedError

    def start(self) -> None:
        try:
            self.start_with(self.options())
        except Failure as failure:
            self.failed.emit(failure)

    def start_with(self, options: Any) -> None:
        self.engine.probe(self.kind, options, self._status.request if self.needs_model else None)

    def show_status(self, status: Status) -> None:
        self._status = status
        running = status.probe if status.probe and status.probe.kind == self.kind else None
        has_model = status.request is not None or not self.needs_model
        self.run.setEnabled(has_model and not status.is_occupied)
        self.cancel.setVisible(running is not None)
        self.stage.setText(f"{status.stage}…" if running else "")
        self.empty.setText(self.purpose)
        self.open.setVisible(not has_model)
        chosen = self._choose_result(status)
        result = running if running and running.data else chosen
        self.history.setVisible(len(self._results) > 1)
        self.history.setEnabled(running is None)
        self.export.setEnabled(result is not None)
        self.notes.setText(self.describe(result) if result else "")
        self.notes.setVisible(bool(self.notes.text()) or len(self._results) > 1)
        if result is not self.result:
            self.result, self.shown = result, result and typed_result(result)
            self._pages.setCurrentIndex(result is not None)
            if result is None:
                self.answer.hide()
            self.redraw()
        is_free = not self.needs_model or not status.is_occupied
        self.answer.offer(self.next_step(self.shown.data) if self.shown and is_free else None)

    def redraw(self) -> None:
        if self.shown:
            self.show_result(self.shown)

    def write(self, path: Path, writer: Callable[[Path], object]) -> None:
        try:
            writer(path)
            self.announced.emit(f"Exported {path}")
        except Failure as failure:
            self.failed.emit(failure)

    def _choose_result(self, status: Status) -> Result | None:
        """Returns the latest result, until the user picks another."""
        results = [each for each in status.recording.results if each.kind == self.kind]
        if results != self._results:
            self._results = results
            self.history.clear()
            for number, each in enumerate(results, 1):
                outcome = "" if each.outcome == "finished" else f", {each.outcome}"
                self.history.addItem(f"Result {number} of {len(results)}{outcome}")
            self.history.setCurrentIndex(len(results) - 1)
        return results[self.history.currentIndex()] if results else None

    def describe(self, result: Result) -> str:
        """Returns the line that goes above a result."""
        parts = []
        if result.outcome not in ("finished", "measuring"):
            parts.append(f"Incomplete: {result.outcome}.")
        if self._status.is_opened:
            parts.append(f"Recorded {self._status.recording.created[:10]}.")
        if (conditions := result.conditions) and not self.describes_itself:
            parts += [f"{describe_subject(conditions)}.", *map(without_flags, caveats(conditions))]
            if self._status.settings.speedups and not conditions.settings.speedups:
                parts.append("This is the model without the speed-ups of the Latency tab.")
        return " ".join(parts)
