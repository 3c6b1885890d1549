"""Leads through a lesson: live on a GPU, and otherwise in its recording or on the emulation."""

from PySide6.QtCore import Signal
from PySide6.QtWidgets import QFrame

from latencygui.engine.engine import Engine
from latencygui.engine.status import Status
from latencygui.records.errors import Failure
from latencygui.records.folders import resource
from latencygui.records.model import ModelRequest
from latencygui.records.recording import Recording
from latencygui.ui.lessons.steps import Lesson, Step
from latencygui.ui.widgets.basic import Label, button, column, row


class LessonBar(QFrame):
    run_wanted = Signal(int)  # by its row
    tab_wanted = Signal(str)
    probe_wanted = Signal(str)  # its tab starts it, since that knows the options

    def __init__(self, engine: Engine) -> None:
        super().__init__()
        self.setProperty("role", "lesson")
        self._engine = engine
        self._status = Status()
        self.lesson: Lesson | None = None
        self._index = 0
        self._device: str | None = None  # None: in the recording
        self._is_decided = self._is_waiting = False
        self._source: str | None = None  # of the model that the lesson has opened
        self._recording: Recording | None = None
        self._replaced: Recording | None = None  # it may be the lesson's own, from before
        self._excuse = ""  # for showing the recording after all
        self.title = Label(bold=True)
        self.text = Label(wrap=True)
        self.emulate = button("Emulate it live", lambda: self._restart("cpu-queue"))
        self.back = button("Back", lambda: self._go(self._index - 1))
        self.next = button("Next", lambda: self._go(self._index + 1), "primary")
        self.end = button("Close", self.finish)
        for each in (self.back, self.next):  # so that no other button slides under the pointer
            policy = each.sizePolicy()
            policy.setRetainSizeWhenHidden(True)
            each.setSizePolicy(policy)
        words = column(self.title, self.text, spacing=1)
        self.setLayout(row((words, 1), self.emulate, self.back, self.next, self.end, margin=6))
        self.hide()

    def begin(self, lesson: Lesson) -> None:
        self.lesson, self._index, self._is_decided = lesson, 0, False
        self.title.setText(lesson.title)
        self.text.setText("Looking for a GPU…")
        for each in (self.emulate, self.back, self.next):
            each.hide()
        self.show()
        if not self._status.devices:
            self._engine.warm_up()
        self.show_status(self._status)

    def finish(self) -> None:
        self.lesson = None
        self.hide()

    def show_status(self, status: Status) -> None:
        self._status = status
        if self.lesson is None:
            return
        if not self._is_decided:
            if status.devices or status.has_no_worker:
                self._is_decided = True
                gpus = (device.id for device in status.devices if device.kind == "cuda")
                self._restart(next(gpus, None))
        elif failure := self._load_failure():
            self._restart(None, f" It cannot run live here: {failure.text}")
        elif self._is_waiting:
            self._is_waiting = not self._present(self.lesson, self.lesson.steps[self._index])
        elif not self._is_on_topic(self.lesson):
            self.finish()  # the user has opened something else

    def _load_failure(self) -> Failure | None:
        request = self._status.failed_request
        return self._status.failure if request and request.source == self._source else None

    def _restart(self, device: str | None, excuse: str = "") -> None:
        assert self.lesson is not None
        self._device, self._source, self._recording = device, None, None
        self._excuse = excuse
        self._replaced = None if device else self._status.recording
        if device is None:
            self._engine.view(resource(self.lesson.recording))
        self._go(0)

    def _go(self, index: int) -> None:
        lesson = self.lesson
        assert lesson is not None
        self._index, step = index, lesson.steps[index]
        how = {None: " (recorded on a GPU)", "cpu-queue": " (emulated)"}.get(self._device, "")
        self.title.setText(f"{lesson.title}{how}: step {index + 1} of {len(lesson.steps)}")
        self.text.setText(step.text + self._excuse)
        self.emulate.setVisible(lesson.can_be_emulated and self._device is None)
        self.back.setVisible(index > 0)
        self.next.setVisible(index + 1 < len(lesson.steps))
        if self._device:
            if step.model == self._source and self._is_on_topic(lesson):
                self._engine.change(**step.changes(self._device))
            else:
                self._engine.open(ModelRequest(step.model), **step.changes(self._device))
            if not step.probe:
                self._engine.start()
            self._source = step.model
        self._is_waiting = True
        self.show_status(self._status)

    def _is_on_topic(self, lesson: Lesson) -> bool:
        status = self._status
        if self._device is None:
            if status.path == resource(lesson.recording) and status.recording is not self._replaced:
                self._replaced = None
                self._recording = status.recording  # it has no path once a run is named
            return status.recording is self._recording and status.phase == "idle"
        return status.request is not None and status.request.source == self._source

    def _present(self, lesson: Lesson, step: Step) -> bool:
        """False while the engine has not yet got to this step."""
        status = self._status
        if not self._is_on_topic(lesson) or status.phase == "loading":
            return False
        if self._device and step.probe:
            self.probe_wanted.emit(step.probe)
        elif not self._device and not step.probe:
            rows = (
                i for i, r in enumerate(status.reports) if step.is_shown_by(r.summary.conditions)
            )
            self.run_wanted.emit(next(rows, 0))
        self.tab_wanted.emit(step.probe or "latency")
        return True
