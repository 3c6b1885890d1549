"""Loads and runs the open model in a worker, and decides what is to happen next.

There is one load or run at a time. A change of settings ends the run and only then starts the
next, so no sample can land under the wrong settings.
"""

import dataclasses
from typing import Any

from latencygui.engine.activity import Activity
from latencygui.engine.current_recording import CurrentRecording
from latencygui.engine.hosts.workers import Workers
from latencygui.engine.open_question import OpenQuestion
from latencygui.engine.status import Phase
from latencygui.protocol.ring import GO, PAUSE, STOP
from latencygui.protocol.wire import Message
from latencygui.records.errors import Failure
from latencygui.records.imported import Versions
from latencygui.records.model import ModelInfo, ModelRequest, Workload
from latencygui.records.plain import from_plain, to_plain
from latencygui.records.recording import Conditions
from latencygui.records.settings import Limits, Settings
from latencygui.records.source import names_line
from latencygui.stats.summary import is_precise

MOST_GPU_SHARE = 0.1  # of its memory, that a worker may keep beside a probe


class Measuring:
    def __init__(
        self,
        workers: Workers,
        current: CurrentRecording,
        settings: Settings,
        limits: Limits,
        park_every_s: float,
    ) -> None:
        self.settings = settings
        self.request: ModelRequest | None = None
        self.chosen: Conditions | None = None
        self.asked = settings  # for the latest run, before the worker filled in what was left open
        self.code: Versions = {}  # the user's files that the model was loaded from
        self.activity: Activity | None = None
        self.stage = ""
        self.failure: Failure | None = None
        self.failed_request: ModelRequest | None = None
        self.may_profile = False  # A run has just ended by itself, and no time limit binds us.
        self._workers, self._current = workers, current
        self._limits, self._park_every_s = limits, park_every_s
        self._fallback: tuple[ModelRequest | None, Settings] | None = None  # if the load fails
        self._is_loaded = self._wants_run = self._paused = False
        self._loads = 0
        self._question: OpenQuestion | None = None  # The current worker asked it, and has no model.
        self._gpu_share = 0.0  # of its memory, held by the worker after its last run

    @property
    def phase(self) -> Phase:
        activity = self.activity
        if activity is None:
            return "idle"
        if activity.is_load:
            return "loading"
        if activity.ending:
            return "starting" if self._wants_run else "stopping"
        if self._paused:
            return "paused"
        return "measuring" if activity.run else "starting"

    @property
    def awaits_answer(self) -> bool:
        return self._question is not None

    def report(self, failure: Failure | None, request: ModelRequest | None = None) -> None:
        self.failure, self.failed_request = failure, request

    def open(self, request: ModelRequest, changes: dict[str, Any]) -> None:
        if not self._question:
            self.drop_worker("stopped")
        self._fallback = self._fallback or (self.request, self.settings)
        self.request, self.settings = request, dataclasses.replace(self.settings, **changes)
        self._want_run()

    def adopt(self, request: ModelRequest, changes: dict[str, Any]) -> None:
        self.forget_model()
        self.request, self.settings = request, dataclasses.replace(self.settings, **changes)
        self.chosen = None

    def forget_model(self) -> None:
        self.drop_worker("stopped")
        self.request = self._fallback = None
        self.report(None)

    def change(self, changes: dict[str, Any]) -> None:
        settings = dataclasses.replace(self.settings, **changes).check()
        # A file that is chosen again has probably been edited.
        if settings != self.settings or changes.get("prompt_file"):
            self.settings = settings
            self.restart()
            if self.failure and self.failure.is_bad_input and self._is_loaded:
                self._want_run()  # the change is probably the cure

    def start(self) -> None:
        if self.activity and not self.activity.ending:
            self._paused = False
        elif self.request:
            self._want_run()

    def pause(self) -> None:
        self._paused = self.activity is not None
        if self.activity and self.activity.ending:  # between two runs: do not begin the next
            self._wants_run = False

    def restart(self) -> None:
        """Ends the run, and begins another unless it was paused."""
        activity = self.activity
        if activity and not activity.is_load and not activity.ending:
            activity.ending, activity.outcome = True, "finished"
            self._wants_run, self._paused = not self._paused, False

    def yield_device(self) -> None:
        if self._question:
            self.drop_worker("stopped")
        self.restart()
        self._wants_run = False
        self.report(None)

    def free_gpu(self) -> None:
        """Ends a worker that holds much of the GPU, since a probe loads its own copy."""
        host = self._workers.current
        if self._gpu_share > MOST_GPU_SHARE and host and host.can_be_killed:
            wanted_run = self._wants_run
            self.drop_worker("stopped")
            self._wants_run = wanted_run

    def stop(self) -> None:
        self._wants_run = self._paused = False
        if not (activity := self.activity):
            return
        activity.ending = True
        if not activity.host.can_be_killed:
            return
        if activity.is_load:
            self.drop_worker("stopped")
            self._fall_back()
        elif activity.kill_at:
            self._give_up_on_call()
        else:
            activity.start_countdown(self._current.known_cost_ms(self.settings, self._loads))

    def drop_worker(self, outcome: str) -> None:
        self._is_loaded = self._wants_run = False
        self._gpu_share, self._question = 0.0, None
        self._workers.drop_current(patient=outcome != "failed")
        self._end_activity(outcome)

    def begin(self) -> None:
        """Begins the next load or run, if one is wanted."""
        if not self._wants_run or self.request is None:
            return
        self._wants_run = False  # stays so if there is no worker to be had, or no room
        if not self._is_loaded:
            question, self._question = self._question, None
            if question and not question.is_answered_by(self.request):
                self._workers.drop_current(patient=True)
            if names_line(self.request.source):
                self._workers.drop_spare()  # The script must be the one that imports torch.
            self.activity = Activity(self._workers.take(), self.settings, is_load=True)
            self.stage = "Loading" if self._workers.is_ready else "Importing torch"
            self._wants_run = True
            load = {"request": to_plain(self.request), "timeout_s": self._limits.timeout_s}
            self.activity.host.send({"type": "load", **load})
            return
        if not (samples_left := self._current.samples_left):
            raise self._current.explain_fullness()
        # The loop counts for itself, so that the limit is exact and no sample is thrown away.
        calls = min(samples_left, self._limits.iterations or samples_left)
        self.activity, self.stage = Activity(self._workers.take(), self.settings, is_load=False), ""
        self.activity.host.send(
            {
                "type": "start",
                "settings": to_plain(self.settings),
                "limits": to_plain(dataclasses.replace(self._limits, iterations=calls)),
                "park_every_s": self._park_every_s,
                "known_cost_ms": self._current.known_cost_ms(self.settings, self._loads),
            }
        )

    def steer(self, is_held: bool) -> None:
        if activity := self.activity:
            request = PAUSE if self._paused or is_held else GO
            activity.host.steer(STOP if activity.ending else request)

    def gather(self) -> None:
        activity, autosave = self.activity, self._current.autosave
        if activity and activity.run and not activity.standing_still:
            activity.gather()
            autosave.refresh()
            if self._limits.until_precise and is_precise(autosave.reports[-1].summary):
                activity.ending, activity.outcome = True, "finished"

    def watch(self) -> None:
        if not (activity := self.activity):
            return
        try:
            activity.check_for_hang(self._limits.timeout_s)
        except Failure as failure:
            self._fail(failure)
            return
        if activity.is_overdue():
            self._give_up_on_call()

    def receive(self, message: Message) -> None:
        """Takes in a message from the current worker."""
        kind, activity = message["type"], self.activity
        if kind == "died" and self._question:  # Nothing is lost: another takes the answer.
            self.drop_worker("failed")
        elif kind in ("failed", "died"):
            self._fail(Failure(**message["failure"]), message.get("imported"))
        elif activity and kind == "stage":
            self.stage = message["text"]
        elif activity:
            self._follow(activity, kind, message)

    def _follow(self, activity: Activity, kind: str, message: Message) -> None:
        if kind == "loaded":
            earlier = self._fallback[0] if self._fallback else self.request
            is_same = bool(earlier and self.request and earlier.source == self.request.source)
            model = from_plain(ModelInfo, message["model"])
            self._current.add_model(model, self._workers.environment, is_same)
            self._is_loaded, self._loads = True, self._loads + 1
            self.code = dict(message.get("code", {}))
            self.activity = self._fallback = self.chosen = None
        elif kind == "started":
            conditions = from_plain(Conditions, message["conditions"])
            self.chosen = dataclasses.replace(conditions, load=self._loads)
            self.asked = activity.settings
            activity.begin_run(self._current.add_run(self.chosen), message)
        elif kind == "learned" and activity.run:
            workload = from_plain(Workload, message["workload"])
            self.chosen = dataclasses.replace(activity.run.conditions, workload=workload)
            activity.run.conditions = self.chosen
        elif kind == "parked":
            self.gather()
        elif kind == "paused":
            activity.collect()
            self._current.autosave.refresh(now=True)
            activity.standing_still = True
        elif kind == "ended":
            self._gpu_share = message["gpu_share"]
            outcome, limits = activity.outcome or message["outcome"], self._limits
            self._end_activity(outcome, message["wall_ms"])
            made_its_calls = limits.seconds is None and not activity.ending
            self.may_profile = outcome == "finished" and (limits.until_precise or made_its_calls)
            made = len(activity.run.samples) if activity.run else 0
            if (
                not self._current.samples_left
                and not activity.ending
                and made != self._limits.iterations
            ):
                raise self._current.explain_fullness()
        else:
            activity.note(message)

    def _want_run(self) -> None:
        self._wants_run, self._paused = True, False
        self.report(None)

    def _end_activity(self, outcome: str, wall_ms: float | None = None) -> None:
        activity, self.activity, self._paused = self.activity, None, False
        if activity and activity.run:
            activity.collect(unsettled_too=True)
            activity.run.wall_ms = wall_ms
            activity.run.outcome = outcome
            self._current.autosave.refresh(now=True)

    def _give_up_on_call(self) -> None:
        text = "A call did not return after Stop, so its worker was ended. The model may be hung."
        self._fail(Failure("timeout", text))

    def _fail(self, failure: Failure, imported: Versions | None = None) -> None:
        """Takes the files that were `imported`, if the failure is a question about a checkpoint."""
        was_load = self.activity is not None and self.activity.is_load
        assert self._workers.current is not None
        # After anything but bad input the device may be poisoned, and only a new process is sure.
        tainted = self._workers.current.can_be_killed and (was_load or not failure.is_bad_input)
        if tainted and was_load and imported is not None and self.request:
            self._end_activity("failed")
            self._question = OpenQuestion(self.request, imported)
        elif tainted or failure.id in ("timeout", "worker-died"):
            self.drop_worker("failed")
        else:
            self._end_activity("failed")
            if self._wants_run and not was_load:
                return  # the settings that failed have been changed meanwhile
        self._wants_run = False
        self.report(failure, self.request if was_load else None)
        if was_load:
            self._fall_back()

    def _fall_back(self) -> None:
        if self._fallback:
            self.request = self._fallback[0]
            if self.request:
                self.settings = self._fallback[1]
        self._fallback = None
