"""Finds a mean that is mostly the first call.

A script has taken such a mean if it divides a number that equals a timer's total by a count, or if
a function such as `mean` returns that total over the count. So a median, or a mean without the
first reading, is never taken for one.
"""

import contextlib
import numbers
import re
import statistics
import sys
from dataclasses import dataclass, replace
from datetime import timedelta
from typing import Any

from latencygui.probes.audit.worker.call_sites import CallSite, CallSites
from latencygui.probes.audit.worker.clocks import Reading
from latencygui.probes.audit.worker.handling import MISS
from latencygui.probes.audit.worker.loop_turns import LEAST_FIRST_MS, LoopTurns
from latencygui.probes.audit.worker.timer_stats import TimerStats
from latencygui.records.script import LineFinding
from latencygui.text.wording import count, duration

LEAST_CALLS = 3
_UNITS_MS = (1e3, 1.0, 1e-3, 1e-6)
_UNIT_FACTORS = (60, 3600, 86_400, 1e3, 1e6, 1e9)  # Dividing by one of these is no mean.
_NUMBER = re.compile(r"(?<![\d.])\d+(?:\.(\d+))?")


@dataclass
class Series:
    """Sums a timer's readings, or the turns of a loop that one of its readings encloses."""

    first_ms: float
    unit_ms: float
    start: int | None = None  # the number of that one reading's start
    total_ms: float = 0.0
    calls: int = 0

    @property
    def is_mostly_first(self) -> bool:
        is_long = self.calls >= LEAST_CALLS and self.first_ms >= LEAST_FIRST_MS
        return is_long and 2 * self.first_ms > self.total_ms

    def has_total(self, total: float, may_be_rounded: bool) -> bool:
        share = 0.01 if may_be_rounded else 2e-6  # The smaller allows for float32.
        # The first reading alone must not pass for all.
        slack_ms = min(share * self.total_ms, (self.total_ms - self.first_ms) / 2)
        units = (*_UNITS_MS, self.unit_ms)
        return any(abs(total * unit - self.total_ms) <= slack_ms for unit in units)


@dataclass
class Mean:
    site: CallSite
    series: Series  # as it was then
    value: float  # in the script's own unit
    stops: int  # how often the timer's stop had been read by then
    is_running: bool  # It was also taken of fewer calls.


Key = tuple[TimerStats, bool]  # with whether the series is of a loop's turns


class FirstCalls:
    def __init__(self, call_sites: CallSites, loops: LoopTurns) -> None:
        self._call_sites, self._loops = call_sites, loops
        self._series: dict[Key, Series] = {}
        self._suspects: dict[Key, Series] = {}  # those whose mean we look out for, the latest last
        self._means: dict[Key, Mean] = {}

    def add(self, timer: TimerStats, start: Reading, stop: Reading, reads_ms: float) -> None:
        key, unit_ms = (timer, False), stop.scale.unit_ms
        series = self._series.get(key) or self._series.setdefault(key, Series(reads_ms, unit_ms))
        self._update(key, series.total_ms + reads_ms, series.calls + 1)
        key, turns = (timer, True), self._loops.between(start.mark.at_ms, stop.mark.at_ms)
        if turns and key not in self._means:
            self._series[key] = Series(turns.first_ms, unit_ms, start.number)
        if key in self._series and self._series[key].start == start.number:
            self._update(key, reads_ms, turns.count if turns else 0)

    def see_division(self, left: Any, right: Any) -> bool:
        """Notes a total over a count, or the reverse. It returns False while none is awaited."""
        if not self._suspects:
            return False
        one, other = _as_number(left), _as_number(right)
        for total, divisor in ((one, other), (other, one)):
            if found := self._find(total, is_mean=False):
                key, series = found
                is_unit = divisor in _UNIT_FACTORS or divisor == 1e3 / series.unit_ms
                is_count = divisor >= max(2, series.calls - 1) and divisor % 1 == 0 and not is_unit
                if is_count or (divisor and divisor == series.calls):
                    self._note_mean(key, series, total / divisor)
        return True

    def see_mean(self, value: Any) -> Any:
        if not self._suspects:
            return MISS
        if mean := _as_number(value):  # OpenCV's meter may give its inverse.
            for figure in (mean, 1 / mean):
                if found := self._find(figure, is_mean=True):
                    self._note_mean(*found, figure)
        return value

    def findings(self, output: str) -> tuple[LineFinding, ...]:
        """Words the means that count: a timer's last, or an earlier one that was printed."""
        found: dict[CallSite, LineFinding | None] = {}
        for key, mean in self._means.copy().items():
            stats, is_last = key[0], key[0].stop[0].readings == mean.stops
            is_outdated = mean.is_running and self._series[key] != mean.series
            if is_last or (not is_outdated and _is_printed(mean, output)):
                found[mean.site] = _finding(mean, stats) or found.get(mean.site)
        return tuple(sorted(filter(None, found.values()), key=lambda each: (each.file, each.line)))

    def _find(self, figure: float, is_mean: bool) -> tuple[Key, Series] | None:
        """Returns the series with this total or mean. The latest one's readings may be rounded."""
        suspects = list(self._suspects.items())
        for candidates, may_be_rounded in ((suspects, False), (suspects[-1:], True)):
            for key, series in candidates:
                if series.has_total(figure * series.calls if is_mean else figure, may_be_rounded):
                    return key, series
        return None

    def _update(self, key: Key, total_ms: float, calls: int) -> None:
        series = self._series[key]
        series.total_ms, series.calls = total_ms, calls
        self._suspects.pop(key, None)
        if series.is_mostly_first or key in self._means:
            self._suspects[key] = series

    def _note_mean(self, key: Key, series: Series, value: float) -> None:
        earlier = self._means.pop(key, None)
        if series.is_mostly_first and (site := self._call_sites.nearest(sys._getframe())):
            is_running = bool(earlier and (earlier.is_running or earlier.series != series))
            stops = key[0].stop[0].readings
            self._means[key] = Mean(site, replace(series), value, stops, is_running)


def _as_number(value: Any) -> float:
    """Returns a plain, numpy or CPU tensor's number, or a timedelta's seconds, or else 0."""
    kind = type(value)
    with contextlib.suppress(ArithmeticError, RuntimeError, TypeError):
        if issubclass(kind, timedelta):
            return value.total_seconds()
        if issubclass(kind, numbers.Real):
            return float(value)
        if kind is getattr(sys.modules.get("torch"), "Tensor", None) and value.is_cpu:
            return float(value.item()) if value.ndim == 0 else 0.0
    return 0.0


def _is_printed(mean: Mean, output: str) -> bool:
    scales = [1000.0**power for power in range(-3, 4)]
    figures = [each * scale for each in (mean.value, 1 / mean.value) for scale in scales]
    for match in _NUMBER.finditer(output):
        printed, step = float(match[0]), 10.0 ** -len(match[1] or "")
        if printed >= 10 * step and any(abs(printed - f) <= max(step, f / 1e5) for f in figures):
            return True
    return False


def _finding(mean: Mean, stats: TimerStats) -> LineFinding | None:
    series, judged = mean.series, stats.sample.kept
    if series.start is None:
        # The timer may have gone on to other work since the mean was taken.
        if not (others := judged[1 : series.calls]):
            return None
        costs = [each.true_ms for each in others if each.true_ms is not None]
        verb = "cost" if costs else "read"
        steady_ms = statistics.median(costs or [each.reads_ms for each in others])
        noun, cure = "reading", "leave the first reading out, or take the median"
    else:
        whole = next((each for each in judged if each.reads_ms == series.total_ms), None)
        verb = "cost" if whole and whole.true_ms else "read"
        total_ms = (whole and whole.true_ms) or series.total_ms
        steady_ms = (total_ms - series.first_ms) / (series.calls - 1)
        noun, cure = "call", "time each call and take the median"
    if series.first_ms < 2 * steady_ms:  # The others only seemed short, since they were queued.
        return None
    text = (
        f"The first of {count(series.calls, noun)} took {duration(series.first_ms)}, "
        f"{series.first_ms / series.total_ms:.0%} of their total, which makes their mean "
        f"{duration(series.total_ms / series.calls)}. The others {verb} {duration(steady_ms)} "
        f"each. Run the work a few times before the timing starts, or {cure}."
    )
    title, site = "The mean is mostly the first call", mean.site
    return LineFinding("first-call-in-mean", title, text, str(site.source.path), site.line)
