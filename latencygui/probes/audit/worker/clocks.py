"""Replaces the clocks of `time` with ones whose readings are plain numbers that we know again."""

from __future__ import annotations

import sys
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple, cast

from latencygui.probes.audit.worker.call_sites import Stack
from latencygui.probes.audit.worker.queues import QueueMark

CPU_CLOCKS = ("process_time", "thread_time")
FAMILIES = ("time", "perf_counter", "monotonic", *CPU_CLOCKS)
CLOCKS = [f"{name}{unit}" for name in FAMILIES for unit in ("", "_ns")]
LARGEST_SHARED_INT = 256  # Python keeps one object for each smaller value.


class Scale(NamedTuple):
    """Says what a reading's value means."""

    family: str  # Only readings of one family can be subtracted.
    unit_ms: float
    tick_ms: float = 0.0


@dataclass(slots=True)
class Reading:
    scale: Scale
    value: float
    number: int
    stack: Stack
    mark: QueueMark
    overhead_ms: float = 0.0  # the audit's own time until then
    starts: tuple[int, ...] = ()  # the latest numbers that it was paired with, as a stop
    unrun: tuple[Any, ...] = ()  # the deferred work that had not run by then
    stream: Any = None  # on which the script recorded it, if it is a CUDA event


class HeldReadings:
    """Knows each reading by the identity of what the script got, while the script holds that."""

    def __init__(self) -> None:
        # Holding the object itself keeps its id from reuse.
        self._kept: dict[int, tuple[Any, Reading]] = {}
        self._sweep_at = 0

    def keep(self, value: Any, reading: Reading) -> Any:
        if type(value) is not int or abs(value) > LARGEST_SHARED_INT:
            self._kept[id(value)] = value, reading
        return value

    def sweep(self) -> None:
        """Forgets, now and then, the readings that only we still hold."""
        if len(self._kept) >= self._sweep_at:
            unheld = (object(),)
            for key, entry in self._kept.copy().items():
                ours = sys.getrefcount(unheld[0]) + (entry[0] is entry[1].value)
                if sys.getrefcount(entry[0]) <= ours:
                    self._kept.pop(key, None)
            self._sweep_at = 2 * len(self._kept) + 32

    def find(self, value: Any) -> Reading | None:
        entry = self._kept.get(id(value))
        return entry[1] if entry else None

    def pop(self, value: Any) -> Reading | None:
        entry = self._kept.pop(id(value), None)
        return entry[1] if entry else None


def scale_of(name: str) -> Scale:
    """Returns the scale of a clock in `time`."""
    family = name.removesuffix("_ns")
    tick_ms = time.get_clock_info(cast(Any, family)).resolution * 1e3
    return Scale(family, 1e-6 if name.endswith("_ns") else 1e3, tick_ms)


class Clock:
    """Stands in for a builtin clock. A function would become a method if kept in a class."""

    def __init__(self, name: str, read: Callable[[Clock, Any], Any]) -> None:
        self.real, self.scale = getattr(time, name), scale_of(name)
        self.__name__ = self.__qualname__ = name
        self.__module__, self.__doc__ = "time", self.real.__doc__
        self._read = read

    def __call__(self) -> Any:
        if "torch._dynamo" in sys.modules and is_under_compile(sys.modules["torch"]):
            return self.real()
        return self._read(self, sys._getframe().f_back)

    def __reduce__(self) -> str:
        return self.__name__

    def __repr__(self) -> str:
        return repr(self.real)


def is_under_compile(torch: Any) -> bool:
    """Tells whether our own code would now be compiled, as it would be anew for every reading."""
    if torch.compiler.is_dynamo_compiling():
        return True
    callback = getattr(torch._C._dynamo.eval_frame, "get_eval_frame_callback", None)
    return bool(callback and callback())


def replace_clocks(read: Callable[[Clock, Any], Any]) -> None:
    """Puts our clocks into `time`. Done before the script starts, it serves any form of import."""
    for name in CLOCKS:
        setattr(time, name, Clock(name, read))
