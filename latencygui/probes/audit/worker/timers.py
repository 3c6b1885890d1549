"""What is kept of one stopwatch: exact totals, and a bounded sample for its medians."""

import random
import statistics
from collections.abc import Iterable

from latencygui.probes.audit.worker.sources import Stack
from latencygui.probes.audit.worker.verdict import Judged, Total

SAMPLE_SIZE = 1001
_random = random.Random(0)  # our own, or we would change the script's random numbers


class Sample:
    """Every interval has the same chance of being in it."""

    def __init__(self) -> None:
        self.kept: list[Judged] = []
        self._seen = 0

    def add(self, judged: Judged) -> None:
        self._seen += 1
        if len(self.kept) < SAMPLE_SIZE:
            self.kept.append(judged)
        elif (index := int(_random.random() * self._seen)) < SAMPLE_SIZE:
            self.kept[index] = judged

    def median(self, field: str) -> float | None:
        """None unless most of the intervals know this figure."""
        index = Judged._fields.index(field)
        values: Iterable[object] = (judged[index] for judged in self.kept)
        known = [value for value in values if isinstance(value, float)]
        return statistics.median(known) if 2 * len(known) > len(self.kept) else None


class Timer:
    def __init__(self, start: Stack, stop: Stack) -> None:
        self.start, self.stop = start, stop
        self.count = 0
        self.overhead_ms = 0.0  # the audit's own time inside all the intervals
        self.tick_ms: float | None = None  # the clock's step, once it has spoiled a reading
        self.totals: dict[str, Total] = {}
        self.sample = Sample()
        self.samples: dict[str, Sample] = {}  # by kind, so that a rare kind is not lost
        self.queued_at_start = self.queued_at_stop = False
        self.devices: set[int] = set()

    def add(self, judged: Judged) -> None:
        if judged.kind not in self.totals:
            self.totals[judged.kind], self.samples[judged.kind] = Total(), Sample()
        self.count += 1
        self.totals[judged.kind].add(judged)
        self.samples[judged.kind].add(judged)
        self.sample.add(judged)
        self.queued_at_start |= judged.queued_at_start
        self.queued_at_stop |= judged.queued_at_stop
