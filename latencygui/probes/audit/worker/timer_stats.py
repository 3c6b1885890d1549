"""Keeps one stopwatch's intervals: exact totals, and a bounded sample for the medians."""

import random
import statistics
from collections.abc import Callable

from latencygui.probes.audit.result import Basis
from latencygui.probes.audit.worker.call_sites import Stack
from latencygui.probes.audit.worker.verdict import JudgedInterval, KindTotal, misses

SAMPLE_SIZE = 1001
_random = random.Random(0)  # The shared one would change the script's random numbers.


class RandomSample:
    """Keeps at most SAMPLE_SIZE intervals, each with the same chance."""

    def __init__(self) -> None:
        self.kept: list[JudgedInterval] = []
        self.seen = 0

    def add(self, judged: JudgedInterval) -> None:
        self.seen += 1
        if len(self.kept) < SAMPLE_SIZE:
            self.kept.append(judged)
        elif (index := int(_random.random() * self.seen)) < SAMPLE_SIZE:
            self.kept[index] = judged

    def median_reading(self) -> float:
        return statistics.median(each.reads_ms for each in self.kept)

    def median(self, figure: Callable[[JudgedInterval], float | None]) -> float | None:
        """Returns the median of a figure, or None unless most of the intervals have it."""
        known = [ms for ms in map(figure, self.kept) if ms is not None]
        return statistics.median(known) if 2 * len(known) > len(self.kept) else None

    def basis(self, kind: str) -> Basis:
        return Basis(
            kind,
            self.seen,
            self.median_reading(),
            self.median(lambda each: each.true_ms),
            self.median(lambda each: each.least_ms),
            self.median(lambda each: each.most_ms),
        )


class TimerStats:
    def __init__(
        self, start: Stack, stop: Stack, clock: str = "", calls: int | None = None
    ) -> None:
        self.start, self.stop, self.clock = start, stop, clock
        self.calls = calls  # how many of them timeit makes in each interval
        self.parts: dict[str, RandomSample] = {}  # by the fields of its timedeltas that were used
        self.deferred: str | None = None
        self.count = 0
        self.overhead_ms = 0.0  # the audit's own time inside all the intervals
        self.tick_ms: float | None = None  # the clock's step, once it has spoiled a reading
        self.totals: dict[str, KindTotal] = {}
        self.sample = RandomSample()
        self.samples: dict[str, RandomSample] = {}  # by kind, so that a rare kind is not lost
        self.queued_at_start = self.queued_at_stop = False
        self.devices: set[int] = set()

    def add(self, judged: JudgedInterval) -> None:
        if judged.kind not in self.totals:
            self.totals[judged.kind], self.samples[judged.kind] = KindTotal(), RandomSample()
        self.count += 1
        self.totals[judged.kind].add(judged)
        self.samples[judged.kind].add(judged)
        self.sample.add(judged)
        self.deferred = judged.deferred or self.deferred
        self.queued_at_start |= judged.queued_at_start
        self.queued_at_stop |= judged.queued_at_stop

    def basis(self, kind: str) -> Basis:
        return self.samples[kind].basis(kind)

    def lossy_part(self) -> Basis | None:
        """Returns the one field of its timedeltas that the script uses, if that loses time."""
        if len(self.parts) != 1:
            return None
        ((part, sample),) = self.parts.items()
        reads_ms = sum(each.reads_ms for each in sample.kept)
        is_lossy = misses(reads_ms, sum(each.true_ms or 0.0 for each in sample.kept))
        return sample.basis(part) if is_lossy else None
