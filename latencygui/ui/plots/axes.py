"""Holds the time scale, an axis of durations, and those that count iterations and tokens."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyqtgraph as pg

from latencygui.ui.plots.timeline import MOST_RUNS, Timeline

Ticks = list[tuple[float | None, list[float]]]


@dataclass
class Scale:
    """Maps milliseconds to a plot's heights and back. The plots of latency share one."""

    log: bool = True

    def place(self, ms: Any) -> Any:
        return np.log10(np.maximum(ms, 1e-6)) if self.log else ms

    def ms(self, place: Any) -> Any:
        return 10.0**place if self.log else place

    def range_for(self, low_ms: float, high_ms: float) -> tuple[float, float]:
        """Returns a plot's bottom and top. Steps keep them from trembling, and labels fit above."""
        if not self.log:
            return 0.0, round_up(high_ms * 1.3)
        low, high = math.log10(max(low_ms, 1e-5)), math.log10(max(high_ms, 1e-5))
        span = max(high - low, 0.3)
        return math.floor((low - span * 0.18) * 10) / 10, math.ceil((high + span * 0.38) * 10) / 10


def round_up(value: float) -> float:
    """Rounds up to the next of twelve steps a decade."""
    return float(10 ** (math.ceil(math.log10(max(value, 1e-6)) * 12) / 12))


def round_step(span: float, most: float) -> float:
    """Returns the smallest of 1, 2, 5, 10, ... that cuts `span` into at most `most` parts."""
    rough = max(span, 1e-12) / max(most, 1)
    power = 10.0 ** math.floor(math.log10(rough))
    return next(power * factor for factor in (1, 2, 5, 10) if power * factor >= rough * 0.999)


def multiples(low: float, high: float, step: float) -> list[float]:
    return [index * step for index in range(math.ceil(low / step), math.floor(high / step) + 1)]


class ValueAxis(pg.AxisItem):
    """Marks round durations, or whole counts if it has no scale."""

    def __init__(self, scale: Scale | None, show_values: bool = True) -> None:
        super().__init__("left", showValues=show_values, maxTickLength=0)
        self._latency_scale = scale

    def tickValues(self, minVal: float, maxVal: float, size: float) -> Ticks:
        scale, most = self._latency_scale, max(2.0, size / 28)
        if scale is None:
            return [(None, multiples(minVal, maxVal, max(1, round_step(maxVal - minVal, most))))]
        most = max(most, 2.6)  # Otherwise the only tick in range may be the one at zero.
        low, high = scale.ms(minVal), scale.ms(maxVal)
        if not scale.log or high / low < 5:
            values = multiples(low, high, round_step(high - low, most))
        else:
            factors = (1, 2, 5) if (maxVal - minVal) * 3 <= most * 1.3 else (1,)
            decades = range(math.floor(minVal), math.ceil(maxVal) + 1)
            values = [f * 10.0**d for d in decades for f in factors if low <= f * 10.0**d <= high]
        return [(None, [float(scale.place(value)) for value in values])]

    def tickStrings(self, values: list[float], scale: float, spacing: float) -> list[str]:
        if self._latency_scale is None:
            return [f"{value:g}" for value in values]
        return [round_duration(self._latency_scale.ms(value)) for value in values]


def round_duration(ms: float) -> str:
    if ms == 0:
        return "0"
    if ms < 0.0999:
        return f"{ms * 1e3:.4g} µs"
    return f"{ms / 1e3:.4g} s" if ms >= 999.9 else f"{ms:.4g} ms"


class PositionAxis(pg.AxisItem):
    """Counts a request's tokens from 1."""

    def __init__(self) -> None:
        super().__init__("bottom", maxTickLength=4)

    def tickValues(self, minVal: float, maxVal: float, size: float) -> Ticks:
        step = max(1, round_step(maxVal - minVal, size / 50))
        return [(None, [1, *multiples(2, maxVal, step)])]

    def tickStrings(self, values: list[float], scale: float, spacing: float) -> list[str]:
        return [f"{value:,.0f}" for value in values]


class IterationAxis(pg.AxisItem):
    """Counts from 0 in each run, as the CSV and the findings do. Among many, it counts runs."""

    def __init__(self) -> None:
        super().__init__("bottom", maxTickLength=4)
        self.timeline: Timeline | None = None
        self._counts_runs = False

    def tickValues(self, minVal: float, maxVal: float, size: float) -> Ticks:
        timeline, values = self.timeline, list[float]()
        if timeline is None:
            return [(None, values)]
        runs = timeline.runs_between(minVal, maxVal)
        self._counts_runs = len(runs) > MOST_RUNS
        label_width = 80 if self._counts_runs else 22 + 8 * len(f"{maxVal:,.0f}")
        most = size / label_width
        gap = (maxVal - minVal) * label_width / max(size, 1) * 0.7
        if self._counts_runs:
            for number in multiples(runs.start + 1, runs.stop, round_step(len(runs), most)):
                start = timeline.starts[round(number) - 1]
                if not values or start - values[-1] >= gap:
                    values.append(start)
            return [(None, values)]
        step = max(1, round_step(maxVal - minVal, most))
        for index in runs:
            first, end = timeline.span(index)
            last = maxVal if index == len(timeline.runs) - 1 else min(maxVal, end - gap)
            values += [first + v for v in multiples(max(0, minVal - first), last - first, step)]
        return [(None, values)]

    def tickStrings(self, values: list[float], scale: float, spacing: float) -> list[str]:
        if (line := self.timeline) is None:
            return []
        if self._counts_runs:
            return [f"run {line.runs[line.run_at(value)].number:,}" for value in values]
        return [f"{value - line.starts[line.run_at(value)]:,.0f}" for value in values]
