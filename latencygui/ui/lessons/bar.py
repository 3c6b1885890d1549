"""Leads through a lesson: live on a GPU, and otherwise in its recording or on the emulation."""

from PySide6.QtCore import Signal
from PySide6.QtWidgets import QFrame

from latencygui.engine.engine import Engine
from latencygui.engine.status import Status
from latencygui.records.folders import resource
from latencygui.records.recording import Recording
from latencygui.ui.lessons.detour import Detour
from latencygui.ui.lessons.steps import Lesson, Step
from latencygui.ui.widgets.basic import Label, button, column, row


class LessonBar(QFrame):
    run_wanted = Signal(int)  # It carries the run's row.
    tab_wanted = Signal(str)
    probe_wanted = Signal(str)  # The probe's tab starts it, since that knows the options.
    closed = Signal()

    def __init__(self, engine: Engine, detour: Detour) -> None:
        super().__init__()
        self.setProperty("role", "lesson")
        self._engine, self._detour = engine, detour
        detour.ended.connect(self._put_away)
        self._status = Status()
        self.lesson: Lesson | None = None
        self._index = 0
        self._device: str | None = None  # None while the lesson shows its recording
        self._has_chosen_device = self._awaits_step = False
        self._opened_model: str | None = None
        self._recording: Recording | None = None
        self._earlier_recording: Recording | None = None  # It may be the lesson's, from before.
        self._why_recorded = ""
        self.title = Label(bold=True)
        self.text = Label(wrap=True)
        self.emulate = button("Emulate it live", lambda: self._restart("cpu-queue"))
        self.back = button("Back", lambda: self._go_to(self._index - 1))
        self.next = button("Next", lambda: self._go_to(self._index + 1), "primary")
        self.leave = button("Close", self.finish)
        for each in (self.back, self.next):  # No other button may slide under the pointer.
            policy = each.sizePolicy()
            policy.setRetainSizeWhenHidden(True)
            each.setSizePolicy(policy)
        words = column(self.title, self.text, spacing=1)
        self.setLayout(row((words, 1), self.emulate, self.back, self.next, self.leave, margin=6))
        self.hide()

    def begin(self, lesson: Lesson) -> None:
        self.lesson, self._index, self._has_chosen_device = lesson, 0, False
        self.title.setText(lesson.title)
        self.text.setText("Looking for a GPU…")
        for each in (self.emulate, self.back, self.next):
            each.hide()
        self.show()
        if not self._status.devices:
            self._engine.warm_up()
        self.show_status(self._status)

    def finish(self) -> None:
        self._put_away()
        if self._has_chosen_device:  # Until then it has touched nothing.
            self._detour.end()
            self.closed.emit()

    def _put_away(self) -> None:
        self.lesson = None
        self.hide()

    def show_status(self, status: Status) -> None:
        self._status, failed = status, status.failed_request
        if self.lesson is None:
            return
        if not self._has_chosen_device:
            if status.devices or status.has_no_worker:
                self._has_chosen_device = True
                gpus = (device.id for device in status.devices if device.kind == "cuda")
                self._restart(next(gpus, None))
        elif status.failure and failed and failed.source == self._opened_model:
            self._restart(None, f" It cannot run live here: {status.failure.text}")
        elif self._awaits_step:
            self._awaits_step = not self._show_step_if_ready(
                self.lesson, self.lesson.steps[self._index]
            )
        elif not self._is_lesson_open(self.lesson):
            self._put_away()  # The user has opened something else.
            if status.request is None:  # Otherwise that is the demo, which is a detour too.
                self._detour.end()

    def _restart(self, device: str | None, why_recorded: str = "") -> None:
        assert self.lesson is not None
        self._detour.begin()
        self._device, self._opened_model, self._recording = device, None, None
        self._why_recorded = why_recorded
        self._earlier_recording = None if device else self._status.recording
        if device is None:
            self._engine.view(resource(self.lesson.recording_name))
        self._go_to(0)

    def _go_to(self, index: int) -> None:
        lesson = self.lesson
        assert lesson is not None
        self._index, step = index, lesson.steps[index]
        how = {None: " (recorded on a GPU)", "cpu-queue": " (emulated)"}.get(self._device, "")
        self.title.setText(f"{lesson.title}{how}: step {index + 1} of {len(lesson.steps)}")
        self.text.setText(step.text + self._why_recorded)
        self.emulate.setVisible(lesson.can_be_emulated and self._device is None)
        self.back.setVisible(index > 0)
        self.next.setVisible(index + 1 < len(lesson.steps))
        if self._device:
            settings = step.settings_on(self._device)
            if step.model == self._opened_model and self._is_lesson_open(lesson):
                self._engine.change(**vars(settings))
            else:
                self._detour.open(step.model, settings)
            if not step.probe:
                self._engine.start()
            self._opened_model = step.model
        self._awaits_step = True
        self.show_status(self._status)

    def _is_lesson_open(self, lesson: Lesson) -> bool:
        status = self._status
        if self._device is None:
            is_new = status.recording is not self._earlier_recording
            if is_new and status.path == resource(lesson.recording_name):
                self._earlier_recording = None
                self._recording = status.recording  # It loses its path once a run is named.
            return status.recording is self._recording and status.phase == "idle"
        return status.request is not None and status.request.source == self._opened_model

    def _show_step_if_ready(self, lesson: Lesson, step: Step) -> bool:
        """Shows the step's run or tab, or returns False while the engine has not got that far."""
        status = self._status
        if not self._is_lesson_open(lesson) or status.phase == "loading":
            return False
        if self._device and step.probe:
            self.probe_wanted.emit(step.probe)
        elif not self._device and not step.probe:
            matches = [step.is_shown_by(report.summary.conditions) for report in status.reports]
            self.run_wanted.emit(matches.index(True) if any(matches) else 0)
        self.tab_wanted.emit(step.probe or "latency")
        return True
