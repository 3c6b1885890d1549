"""A side that is measured now: loaded, warmed up, and named in whatever goes wrong with it."""

import contextlib
import re
import statistics
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import TypeVar

from latencygui.probes.compare.worker.isolation import Isolation
from latencygui.probes.compare.worker.patches import find_patch
from latencygui.records.errors import Failure
from latencygui.records.model import ModelRequest
from latencygui.records.recording import Conditions
from latencygui.records.settings import Settings
from latencygui.text.wording import describe_inputs
from latencygui.worker.failures import explain
from latencygui.worker.loop.inspection import inspect
from latencygui.worker.probing.context import ProbeContext
from latencygui.worker.timing.rounds import SLOW_CALL_MS, Side
from latencygui.worker.timing.subject import Subject

T = TypeVar("T")

LONGEST_WARM_UP_S = 2.0
SETTLED = 0.97  # a turn that is quicker than this share of the best so far is still warming up


@dataclass(frozen=True)
class Plan:
    request: ModelRequest
    settings: Settings
    label: str = ""  # "Side 2"; empty in a process that has one side


class Contender(Side):
    def __init__(self, plan: Plan, context: ProbeContext, own_thread: bool) -> None:
        self._plan = plan
        self._progress = context.progress
        self._isolation = Isolation()
        self._calls: int | None = None
        self._inputs = ""
        with self._as_itself():
            subject = Subject.load(plan.request, self._report, context.pulse)
            self._report(f"Moving the model to {subject.use_device(plan.settings).info.id}")
            caller = subject.prepare(plan.settings)
        self._calls, self._inputs = 0, describe_inputs(caller.conditions.workload.inputs)
        super().__init__(caller, own_thread)

    @property
    def conditions(self) -> Conditions:
        return self.caller.conditions

    def close(self) -> None:
        super().close()
        self.device.close()

    def within(self, work: Callable[[], T]) -> T:
        with self._as_itself():
            return super().within(work)

    def time_calls(self, count: int) -> list[float]:
        times = super().time_calls(count)
        self._calls = (self._calls or 0) + count
        return times

    def find_patch(self) -> str | None:
        return find_patch(self._isolation.modules)

    def warm_up(self) -> float:
        """Returns the first call's time."""
        self._report("Making the first call")
        first_ms = self.time_calls(len(self.caller.variants))[0]
        self._report("Warming up")
        until, levels = time.monotonic() + LONGEST_WARM_UP_S, [statistics.median(self.turn())]
        while True:
            levels.append(statistics.median(self.turn()))
            is_enough = len(levels) >= 4 or levels[-1] > SLOW_CALL_MS
            is_settled = levels[-1] > SETTLED * min(levels[:-1])
            if is_enough and (is_settled or time.monotonic() > until):
                return first_ms

    def busy_ms(self) -> float | None:
        if self.device.info.kind != "cuda":
            return None
        self._report("Measuring the GPU's busy time")
        found = self.within(lambda: inspect(self.caller))
        return None if found.events_miss_work else found.busy_ms

    def _report(self, stage: str) -> None:
        label = self._plan.label
        self._progress(f"{label}: {stage}" if label else stage)

    @contextlib.contextmanager
    def _as_itself(self) -> Iterator[None]:
        try:
            with self._isolation.entered():
                yield
        except (Exception, SystemExit) as error:
            failure, plan = explain(error, self._calls, self._inputs), self._plan
            # A turn is several calls, so the number is only known to be reached.
            text = failure.text.replace("at iteration", "at or after iteration")
            if plan.label:  # each side has its own
                text = re.sub(r"--(arch|input)\b ?", r"its setting \1=", text)
                text = text.replace("--trust", "its setting trust=on")
            who = f"{plan.label}, {plan.request.source}: " if plan.label else ""
            # Without its facts: the window would offer their cure for the open model.
            raise Failure(failure.id, who + text, failure.detail, {"side": plan.label}) from error
