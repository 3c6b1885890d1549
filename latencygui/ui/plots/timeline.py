"""Lays all of a recording's runs end to end on one axis."""

import bisect
import weakref
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from latencygui.records.recording import Recording, Run
from latencygui.records.samples import AFTER_PAUSE, SAMPLE, Rows, stopwatch_ms
from latencygui.stats.calls import are_pauses_left_out
from latencygui.stats.steady import median_of
from latencygui.text.wording import describe_change, duration
from latencygui.ui.plots.envelope import Envelope

SERIES = ("timer_ms", "event_ms", "call_ms", "wait_ms", "after_ms", "queued")
MOST_RUNS = 60  # With more in view, a mark for each would make a solid wall.


class Series:
    """Reads one figure of every call from the runs' own samples, when it is wanted."""

    def __init__(self, timeline: "Timeline", name: str) -> None:
        # A cycle would keep a closed recording's memory until the collector next runs.
        self._timeline, self._name = weakref.proxy(timeline), name

    def __len__(self) -> int:
        return len(self._timeline)

    def view(self, first: int = 0, end: int | None = None) -> NDArray:
        rows, synchronized = self._timeline.rows(first, len(self) if end is None else end)
        return reading(self._name, rows, synchronized)


def reading(name: str, rows: Rows, synchronized: NDArray | bool) -> NDArray:
    if name == "timer_ms":
        return np.where(synchronized, stopwatch_ms(rows, True), rows["call_ms"])
    return np.where(rows[name] < 0, np.nan, rows[name]) if name == "queued" else rows[name]


class Timeline:
    def __init__(self, recording: Recording) -> None:
        self.recording = recording
        self.series = {name: Envelope(Series(self, name)) for name in SERIES}
        self.runs: list[Run] = []
        self.starts: list[int] = []
        self._count = 0
        self._bytes: list[NDArray] = []  # The runs' samples join fastest in this form.
        self._synchronized: list[bool] = []

    def __len__(self) -> int:
        return self._count

    def pull(self) -> None:
        """Takes the samples that have come since the last time."""
        runs = list(self.recording.runs)  # Listed first, as a run is whole before the next exists.
        count_before = self._count
        for index in range(max(0, len(self.runs) - 1), len(runs)):
            run = runs[index]
            if index == len(self.runs):
                self.runs.append(run)
                self.starts.append(len(self))
                self._synchronized.append(run.conditions.settings.synchronize)
            rows = run.samples.view()
            self._bytes[index:] = [rows.view(np.uint8)]
            self._count = self.starts[index] + len(rows)
        if self._count != count_before:
            for envelope in self.series.values():
                envelope.catch_up()

    def label(self, index: int) -> str:
        """Says what sets a run apart from the one before."""
        before = self.runs[index - 1].conditions if index else None
        return describe_change(before, self.runs[index].conditions)

    def rows(self, first: int, end: int) -> tuple[Rows, NDArray | bool]:
        """Returns the samples at these positions, and whether each one was synchronized."""
        end = min(end, len(self))
        if end <= first:
            return np.empty(0, SAMPLE), False
        low, high = self.run_at(first), self.run_at(end - 1)
        parts = self._bytes[low : high + 1]
        parts[-1] = parts[-1][: (end - self.starts[high]) * SAMPLE.itemsize]
        parts[0] = parts[0][(first - self.starts[low]) * SAMPLE.itemsize :]
        if low == high:
            return parts[0].view(SAMPLE), self._synchronized[low]
        lengths = np.diff([first, *self.starts[low + 1 : high + 1], end])
        synchronized = np.repeat(self._synchronized[low : high + 1], lengths)
        return np.concatenate(parts).view(SAMPLE), synchronized

    def medians(self, names: Sequence[str], first: int, end: int) -> dict[str, float]:
        """Returns medians of the calls that the true cost counts, so no part exceeds the whole."""
        rows, synchronized = self.rows(first, end)
        if not len(rows):
            return dict.fromkeys(names, np.nan)
        paused = (rows["flags"] & AFTER_PAUSE) != 0
        counts = ~(paused & are_pauses_left_out(rows, int(paused.sum())))
        return {name: median_of(reading(name, rows, synchronized)[counts]) for name in names}

    def span(self, index: int) -> tuple[int, int]:
        end = self.starts[index + 1] if index + 1 < len(self.starts) else len(self)
        return self.starts[index], end

    def run_at(self, position: float) -> int:
        return max(0, bisect.bisect_right(self.starts, position) - 1)

    def runs_between(self, first: float, end: float) -> range:
        return range(self.run_at(first), self.run_at(end) + 1) if self.runs else range(0)

    def position_seconds_ago(self, seconds: float) -> int:
        """Returns the position that long before the end, counting only time inside runs."""
        left_ms = seconds * 1e3
        for index in reversed(range(len(self.runs))):
            first, end = self.span(index)
            times = self.runs[index].samples.view()["start_ms"][: end - first]
            if len(times) and times[-1] >= left_ms:
                return first + bisect.bisect_left(times, times[-1] - left_ms)
            left_ms -= times[-1] if len(times) else 0
        return 0

    def describe(self, position: int) -> str:
        if not 0 <= position < len(self):
            return ""
        index = self.run_at(position)
        sample = self.rows(position, position + 1)
        value = {name: float(reading(name, *sample)[0]) for name in SERIES}
        parts = [f"stopwatch {duration(value['timer_ms'])}"]
        if not np.isnan(value["event_ms"]):
            parts.append(f"events {duration(value['event_ms'])}")
        if not self.runs[index].conditions.is_script:
            parts += [
                f"{name} {duration(value[f'{name}_ms'])}" for name in ("call", "wait", "after")
            ]
        if not np.isnan(value["queued"]):
            parts.append(f"{value['queued']:.0f} queued")
        iteration = position - self.starts[index]
        return f"Run {self.runs[index].number}, iteration {iteration:,}: {', '.join(parts)}"
