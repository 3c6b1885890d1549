"""All of a recording's runs, end to end on one axis."""

from __future__ import annotations

import bisect

import numpy as np

from latencygui.records.recording import Recording, Run
from latencygui.records.samples import stopwatch_ms
from latencygui.records.wording import describe_change, duration
from latencygui.ui.plots.envelope import Envelope

SERIES = ("timer_ms", "event_ms", "call_ms", "wait_ms", "after_ms", "queued")


class Timeline:
    def __init__(self, recording: Recording) -> None:
        self.recording = recording
        self.series = {name: Envelope() for name in SERIES}
        self.runs: list[Run] = []
        self.starts: list[int] = []
        self.labels: list[str] = []

    def __len__(self) -> int:
        return len(self.series["timer_ms"].values)

    def pull(self) -> None:
        """Take the samples that have come since the last time."""
        runs = list(self.recording.runs)  # first: a run is complete before the next one exists
        for index in range(max(0, len(self.runs) - 1), len(runs)):
            run = runs[index]
            if index == len(self.runs):
                before = self.runs[-1].conditions if self.runs else None
                self.labels.append(describe_change(before, run.conditions))
                self.runs.append(run)
                self.starts.append(len(self))
            rows = run.samples.view()[len(self) - self.starts[index] :]
            if len(rows):
                derived = {
                    "timer_ms": stopwatch_ms(rows, run.conditions.settings.synchronize),
                    "queued": np.where(rows["queued"] < 0, np.nan, rows["queued"]),
                }
                for name, envelope in self.series.items():
                    envelope.extend(derived[name] if name in derived else rows[name])

    def span(self, index: int) -> tuple[int, int]:
        end = self.starts[index + 1] if index + 1 < len(self.starts) else len(self)
        return self.starts[index], end

    def run_at(self, position: float) -> int:
        return max(0, bisect.bisect_right(self.starts, position) - 1)

    def runs_between(self, first: float, end: float) -> range:
        return range(self.run_at(first), self.run_at(end) + 1) if self.runs else range(0)

    def position_seconds_ago(self, seconds: float) -> int:
        """Counting only time spent inside runs."""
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
        value = {name: float(self.series[name].values.view()[position]) for name in SERIES}
        parts = [f"stopwatch {duration(value['timer_ms'])}"]
        if not np.isnan(value["event_ms"]):
            parts.append(f"events {duration(value['event_ms'])}")
        parts += [f"{name} {duration(value[f'{name}_ms'])}" for name in ("call", "wait", "after")]
        if not np.isnan(value["queued"]):
            parts.append(f"{value['queued']:.0f} queued")
        iteration = position - self.starts[index]
        return f"Run {self.runs[index].number}, iteration {iteration:,}: {', '.join(parts)}"
