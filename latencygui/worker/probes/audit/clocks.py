"""Clocks whose readings remember where they were taken, so that a subtraction names its pair."""

from __future__ import annotations

import sys
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from latencygui.worker.probes.audit.queues import Mark
from latencygui.worker.probes.audit.sources import Stack

CLOCKS = ("time", "perf_counter", "monotonic")


@dataclass(slots=True)
class Stamp:
    clock: str  # the same for a clock and its _ns form
    value: float
    unit_ms: float
    number: int
    stack: Stack
    mark: Mark
    on_pair: Callable[[Stamp, Stamp], None]
    overhead_ms: float = 0.0  # the audit's own time until then
    starts: tuple[int, ...] = ()  # the latest numbers that it was paired with, as a stop


class _Reading:
    """Arithmetic gives plain numbers, except a change of unit: `time() * 1000`."""

    stamp: Stamp
    plain: Any

    def __sub__(self, other: Any) -> Any:
        if isinstance(other, _Reading):
            self.stamp.on_pair(self.stamp, other.stamp)
            return self.plain - other.plain
        return self.plain - other

    def __mul__(self, other: Any) -> Any:
        return self._rescaled(self.plain * other)

    def __rmul__(self, other: Any) -> Any:
        return self._rescaled(other * self.plain)

    def __truediv__(self, other: Any) -> Any:
        return self._rescaled(self.plain / other)

    def __floordiv__(self, other: Any) -> Any:
        return self._rescaled(self.plain // other)

    def __reduce_ex__(self, protocol: Any) -> Any:
        self.stamp.stack[0].was_pickled = True
        return type(self.plain), (self.plain,)

    def __copy__(self) -> Any:
        return self

    def __deepcopy__(self, memo: Any) -> Any:
        return self

    def _rescaled(self, value: Any) -> Any:
        return reading(value, self.stamp) if type(value) in _READINGS else value


class _FloatReading(_Reading, float):
    def __new__(cls, *args: Any) -> Any:
        return float(*args)  # libraries such as statistics build results as type(x)(...)


class _IntReading(_Reading, int):
    def __new__(cls, *args: Any) -> Any:
        return int(*args)


_READINGS: dict[type, Any] = {float: _FloatReading, int: _IntReading}


def reading(value: Any, stamp: Stamp) -> Any:
    kind: Any = type(value)
    result = kind.__new__(_READINGS[kind], value)
    result.plain, result.stamp = value, stamp
    return result


class Clock:
    """An object, since a function kept in a class would become a method and a builtin does not."""

    def __init__(self, name: str, read: Callable[[Clock, Any], Any]) -> None:
        self.real = getattr(time, name)
        self.family = name.removesuffix("_ns")
        self.unit_ms = 1e-6 if name.endswith("_ns") else 1e3
        self.__name__ = self.__qualname__ = name
        self.__module__, self.__doc__ = "time", self.real.__doc__
        self._read = read

    def __call__(self) -> Any:
        # Under torch.compile our own code would be compiled, and anew for every reading.
        if "torch._dynamo" in sys.modules and _is_under_compile(sys.modules["torch"]):
            return self.real()
        return self._read(self, sys._getframe().f_back)

    def __reduce__(self) -> str:
        return self.__name__

    def __repr__(self) -> str:
        return repr(self.real)


def _is_under_compile(torch: Any) -> bool:
    if torch.compiler.is_dynamo_compiling():
        return True
    callback = getattr(torch._C._dynamo.eval_frame, "get_eval_frame_callback", None)
    return bool(callback and callback())


def replace_clocks(read: Callable[[Clock, Any], Any]) -> None:
    """Before the script starts, so that every form of import finds ours."""
    for name in (*CLOCKS, *(f"{name}_ns" for name in CLOCKS)):
        setattr(time, name, Clock(name, read))
    if timeit := sys.modules.get("timeit"):
        timeit.default_timer = time.perf_counter  # type: ignore[attr-defined]
