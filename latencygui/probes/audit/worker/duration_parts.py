"""Notices a script that takes one field of a timedelta for the whole of it."""

from datetime import timedelta
from typing import Any

from latencygui.probes.audit.worker.handling import MISS
from latencygui.probes.audit.worker.timer_stats import RandomSample, TimerStats
from latencygui.probes.audit.worker.verdict import JudgedInterval

MOST_DURATIONS = 4096
_UNITS_MS = {"seconds": 1e3, "microseconds": 1e-3}


class DurationParts:
    def __init__(self) -> None:
        self._timers: dict[timedelta, TimerStats] = {}  # by their latest differences

    def note(self, difference: timedelta, timer: TimerStats) -> None:
        self._timers[difference] = timer
        if len(self._timers) > MOST_DURATIONS:
            self._timers = dict(list(self._timers.items())[MOST_DURATIONS // 2 :])

    def see(self, part: str, value: Any) -> Any:
        if type(value) is not timedelta or not (timer := self._timers.get(value)):
            return MISS
        reads_ms, whole_ms = getattr(value, part) * _UNITS_MS[part], value.total_seconds() * 1e3
        sample = timer.parts.setdefault(part, RandomSample())
        sample.add(JudgedInterval(part, reads_ms, whole_ms, whole_ms, whole_ms))
        return value
