"""Reads the clock of `timeit`, which runs a loop between two readings of its own."""

import functools
import importlib
import itertools
import operator
import sys
from collections.abc import Iterator
from types import FrameType
from typing import Any

from latencygui.probes.audit.worker.call_sites import Stack
from latencygui.probes.audit.worker.clocks import Clock, Reading, is_under_compile, scale_of
from latencygui.probes.audit.worker.loop_turns import LoopTurns
from latencygui.probes.audit.worker.queues import now_ms
from latencygui.probes.audit.worker.readings import Readings
from latencygui.probes.audit.worker.rewriting.rewriter import HOOK
from latencygui.probes.audit.worker.watcher import ClockWatcher

MOST_CHAINED = 10_000  # In a longer loop, our iterator would show beside so short a statement.
_START = "_t0 = _timer()"
_TORCH_TIMER = "torch.utils.benchmark"


class TimeitRuns:
    def __init__(self, readings: Readings, loops: LoopTurns, watcher: ClockWatcher) -> None:
        self._readings, self._loops, self._watcher = readings, loops, watcher
        self._wall = scale_of("perf_counter")

    def install(self, hook: object) -> None:
        """Changes one line of the loop that timeit compiles. Call it once `time` has our clocks."""
        sys.modules.pop("timeit", None)  # Its functions keep the clock of the time of its import.
        timeit: Any = importlib.import_module("timeit")
        line = f"_it, _timer = {HOOK}.timeit(_it, _timer); {_START}"
        timeit.template = timeit.template.replace(_START, line)
        vars(hook)["timeit"] = self._prepare

    def _prepare(self, turns: Iterator[None], timer: Any) -> tuple[Iterator[None], Any]:
        if "torch._dynamo" in sys.modules and is_under_compile(sys.modules["torch"]):
            return turns, timer
        frame, is_trial = _caller(sys._getframe(2))
        if not (stack := self._readings.call_sites.stack(frame) if self._readings.is_on else ()):
            return turns, timer
        calls = operator.length_hint(turns)
        starts: list[Reading | None] = []

        def read() -> Any:
            value, reading = self._read(timer, stack, is_stop=bool(starts))
            if not starts:
                starts.append(reading)
            elif starts[0] and reading:
                self._watcher.pair(starts[0], reading, calls=calls, is_trial=is_trial)
            return value

        def end_first_turn() -> None:
            if starts[0]:
                self._loops.note_first_turn(stack, starts[0].mark.at_ms, calls)

        if 1 < calls <= MOST_CHAINED:
            turns = itertools.chain(itertools.islice(turns, 1), iter(end_first_turn, None), turns)
        return turns, read

    def _read(self, timer: Any, stack: Stack, is_stop: bool) -> tuple[Any, Reading | None]:
        take = functools.partial(self._readings.take, stack=stack, is_after=is_stop)
        if isinstance(timer, Clock):
            value = timer.real()
            if reading := take(timer.scale, began_ms=now_ms()):
                value = reading.value = value if is_stop else timer.real()
            return value, reading
        value = timer()
        if reading := self._readings.held.find(value):  # The function is the user's own.
            return value, reading
        if reading := take(self._wall, began_ms=now_ms()):
            reading.value = reading.mark.at_ms / self._wall.unit_ms
        return value, reading


def _caller(frame: FrameType | None) -> tuple[FrameType | None, bool]:
    """Returns the frame that asked for this run, and whether it is one of growing trials."""
    is_trial = False
    while frame and (module := str(frame.f_globals.get("__name__"))):
        if module != "timeit" and not module.startswith(_TORCH_TIMER):
            break
        is_trial |= module != "timeit" or frame.f_code.co_name == "autorange"
        frame = frame.f_back
    return frame, is_trial
