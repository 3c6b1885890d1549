"""Reads the script's arithmetic: a difference of two readings, a change of unit, or a mean."""

import contextlib
import functools
import operator
from datetime import datetime
from typing import Any

from latencygui.probes.audit.worker.builtin_clocks import rounded
from latencygui.probes.audit.worker.clocks import Reading
from latencygui.probes.audit.worker.duration_parts import DurationParts
from latencygui.probes.audit.worker.handling import MISS, followed_by
from latencygui.probes.audit.worker.watcher import ClockWatcher

_FLOORING = (operator.floordiv, operator.ifloordiv)
_DIVIDING = (operator.truediv, operator.itruediv, *_FLOORING)


class Arithmetic:
    def __init__(self, watcher: ClockWatcher, parts: DurationParts) -> None:
        self._watcher, self._held, self._parts = watcher, watcher.readings.held, parts

    def bind(self, operation: Any, left: Any, right: Any) -> Any:
        """Notes what the operands mean, and returns the operation for the script to do."""
        one, other = self._held.find(left), self._held.find(right)
        call = functools.partial(operation, left, right)
        if not (reading := one or other):
            may_be_mean = operation in _DIVIDING
            return (
                call
                if may_be_mean and self._watcher.first_calls.see_division(left, right)
                else MISS
            )
        if operation in (operator.sub, operator.isub):
            if one and other and isinstance(left, datetime):
                return followed_by(call, functools.partial(self._pair_datetimes, one, other))
            if one and other:
                self._watcher.pair(one, other)
        elif {type(left), type(right)} <= {int, float}:  # as in `time() * 1000`
            with contextlib.suppress(ArithmeticError):  # The script will meet it too.
                result = call()
                if operation in _FLOORING:
                    reading = rounded(reading, left / right, result)
                self._held.keep(result, reading)
                return lambda: result
        return call

    def _pair_datetimes(self, one: Reading, other: Reading, difference: Any) -> None:
        if timer := self._watcher.pair(one, other, difference.total_seconds() * 1e3):
            self._parts.note(difference, timer)
