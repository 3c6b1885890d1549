"""Finds the end of warm-up, and the median of the rest, whose interval allows for correlation.

docs/method.md gives the recipe, and docs/benchmarks.md its simulated coverage.
"""

import math
import time
from dataclasses import dataclass
from itertools import accumulate
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from latencygui.stats.t_distribution import t_975

Source = Literal["timer", "events", "drain"]
Series = NDArray[np.float64]

RESOLUTION_MS = {
    "timer": time.get_clock_info("perf_counter").resolution * 1e3,
    "events": 0.0005,  # as NVIDIA documents cudaEventElapsedTime
    "drain": 0.0,
}
TINY_MS = 1e-6
FEWEST_FOR_INTERVAL = 10
FEWEST_FOR_VERDICT = 40
LEADING_CALLS = 20  # This many calls after the first may be slow one by one.
FINE_BLOCKS = 50
SMALL_WANDER = 0.005  # A level that moves by less is simply taken into the interval, whole.


@dataclass(frozen=True)
class Latency:
    median: float
    low: float | None
    high: float | None
    p90: float | None
    p99: float | None
    provisional: bool
    source: Source
    samples: int

    @property
    def relative_margin(self) -> float:
        if self.low is None or self.high is None or self.median <= 0:
            return float("inf")
        return (self.high - self.low) / 2 / self.median


@dataclass(frozen=True)
class Thinned:
    """Keeps the number and the order of the calls that a long run's thinned times stand for."""

    calls: int
    parts: list[Series]  # consecutive stretches of those calls, each thinned by itself

    def sizes(self, count: int) -> NDArray:
        """Returns the sizes of `count` consecutive blocks, each made of whole parts."""
        parts = np.array(_even_sizes(len(self.parts), min(count, len(self.parts))))
        return np.add.reduceat([len(part) for part in self.parts], parts.cumsum() - parts)

    def medians(self, count: int) -> Series:
        blocks = np.split(np.concatenate(self.parts), self.sizes(count).cumsum()[:-1])
        return np.array([median_of(block) for block in blocks])


def block_medians(values: Series, blocks: int) -> Series:
    """Returns the medians of equal consecutive blocks. A remainder is dropped at the front."""
    size = len(values) // blocks
    ranked = np.sort(values[len(values) - size * blocks :].reshape(blocks, size))
    return (ranked[:, (size - 1) // 2] + ranked[:, size // 2]) / 2


def median_of(values: Series) -> float:
    """Returns the median, several times faster than np.median on few values and on many."""
    return quantile(np.sort(values), 0.5)


def quantile(ranked: Series, share: float) -> float:
    """Returns what np.quantile would, for values that are sorted already."""
    if not len(ranked) or math.isnan(ranked[-1]):
        return math.nan
    rank = share * (len(ranked) - 1)
    below, above = float(ranked[math.floor(rank)]), float(ranked[math.ceil(rank)])
    return below + (above - below) * (rank % 1)


def find_warmup(times_ms: Series, is_script: bool = False) -> tuple[int, bool]:
    """Returns how many leading samples are warm-up, and whether the rest is steady."""
    logs = _logs(times_ms)
    cut = _leading_outliers(logs)
    if len(logs) - cut < FEWEST_FOR_VERDICT:
        return cut, False
    size = max(5, len(logs) // 2000)
    settled = _mser_cut(block_medians(logs[cut:], (len(logs) - cut) // size)) * size
    # A script's figures are means, and a needless cut would lose the stalls that belong in them.
    least = 0.05 if is_script else 0.005
    if settled and _levels_differ(logs[cut : cut + settled], logs[cut + settled :], least):
        cut += settled + (len(logs) - cut) % size
    if cut > len(logs) // 2:
        return len(logs) // 2, False
    rest = logs[cut:]
    return cut, not _levels_differ(rest[: len(rest) // 3], rest[-(len(rest) // 3) :], least=0.05)


def _leading_outliers(logs: Series) -> int:
    """Counts the slow calls at the very start, which medians of five would hide."""
    if len(logs) < 3:
        return 0
    later = logs[len(logs) // 2 :][:200]
    level = median_of(later)
    slow = logs[: len(logs) // 2][:LEADING_CALLS] > level + max(
        0.2, 6 * median_of(np.abs(later - level))
    )
    return len(slow) if slow.all() else int(np.argmin(slow))


def _mser_cut(values: Series) -> int:
    """Finds the cut that leaves the smallest standard error, barring short and lucky tails."""
    tail = values[::-1] - values[-1]
    counts = np.arange(1, len(tail) + 1)
    squares = np.cumsum(tail**2) - np.cumsum(tail) ** 2 / counts
    errors = (squares / counts**2)[::-1]
    return int(np.argmin(errors[: len(errors) * 3 // 4]))


def _levels_differ(early: Series, late: Series, least: float) -> bool:
    """Tells whether `early` lies further from `late` than parts of `late` from each other."""
    blocks = min(10, max(4, len(late) // len(early)), len(late))
    spread = _deviation(block_medians(late, blocks).tolist())
    return bool(abs(median_of(early) - median_of(late)) > max(least, 4 * spread))


def estimate(
    times_ms: Series, source: Source, steady: bool = True, thinned: Thinned | None = None
) -> Latency:
    count = thinned.calls if thinned else len(times_ms)
    ranked = np.sort(times_ms)
    median = quantile(ranked, 0.5)
    p90 = quantile(ranked, 0.9) if count >= 100 else None
    p99 = quantile(ranked, 0.99) if count >= 1000 else None
    low = high = None
    provisional = not steady or count < FEWEST_FOR_VERDICT
    if count >= FEWEST_FOR_INTERVAL:
        margin = _rank_margin(times_ms, median, thinned)
        low, high = quantile(ranked, 0.5 - margin), quantile(ranked, 0.5 + margin)
        del ranked  # The next step makes two more arrays of its size.
        if thinned:
            fine = _logs(thinned.medians(FINE_BLOCKS))
        else:
            fine = block_medians(_logs(times_ms), min(FINE_BLOCKS, count // 2))
        wander = 3 * float(np.std(fine)) if _neighbours_correlate(fine) else 0.0
        provisional |= wander > SMALL_WANDER
        least_low, least_high = interval(median, wander if wander <= SMALL_WANDER else 0, source)
        low, high = min(low, least_low), max(high, least_high)
    return Latency(median, low, high, p90, p99, provisional, source, count)


def _logs(times_ms: Series) -> Series:
    positive = np.maximum(times_ms, TINY_MS)
    return np.log(positive, out=positive)


def _rank_margin(times_ms: Series, median: float, thinned: Thinned | None) -> float:
    """Returns the margin of the median's rank, from how the share below it varies by block."""
    # We take the widest of three, since a command that stops at a narrow one picks the lucky ones.
    margins = [0.98 / math.sqrt(thinned.calls if thinned else len(times_ms))]  # if independent
    in_order = np.concatenate(thinned.parts) if thinned else times_ms
    halves = (in_order < median).astype(np.int8) + (in_order <= median)  # A tie counts half.
    for count in (10, 5):
        sizes = thinned.sizes(count).tolist() if thinned else _even_sizes(len(in_order), count)
        starts = list(accumulate(sizes[:-1], initial=0))
        below = np.add.reduceat(halves, starts, dtype=np.int32).tolist()
        margins.append(
            margin_of_mean([n / (2 * size) for n, size in zip(below, sizes, strict=True)])
        )
    return min(0.5, max(margins))


def _even_sizes(total: int, count: int) -> list[int]:
    return [total // count + (index < total % count) for index in range(count)]


def _deviation(values: Series | list[float]) -> float:
    """Returns the standard deviation of a few values, on which numpy's calls cost the most."""
    mean = sum(values) / len(values)
    return math.dist(values, [mean] * len(values)) / math.sqrt(len(values) - 1)


def margin_of_mean(blocks: Series | list[float]) -> float:
    """Returns half the 95% interval of the mean of 2 to 10 independent values."""
    return t_975(len(blocks) - 1) * _deviation(blocks) / math.sqrt(len(blocks))


def interval(centre_ms: float, log_margin: float, source: Source) -> tuple[float, float]:
    factor, least = float(np.exp(log_margin)), RESOLUTION_MS[source] / 2
    low = max(0.0, min(centre_ms / factor, centre_ms - least))
    return low, max(centre_ms * factor, centre_ms + least)


def _neighbours_correlate(blocks: Series) -> bool:
    centred = blocks - blocks.sum() / len(blocks)
    return bool(centred[1:] @ centred[:-1] > 0.45 * (centred @ centred) + 1e-18)
