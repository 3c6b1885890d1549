"""Reads a run's calls for the statistics: whole, or for a long run, thinned by rank.

A long run is cut into blocks. Each is sorted once, and every `THINNING`th value is kept, which
keeps its quantiles. Ranks, unlike a stride in time, cannot fall in step with a periodic model.
The result depends on the samples alone, and not on when they were looked at.
"""

import weakref
from collections.abc import Callable
from itertools import pairwise
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from latencygui.records.recording import Run
from latencygui.records.samples import AFTER_PAUSE, Rows, stopwatch_ms
from latencygui.stats.steady import FINE_BLOCKS, LEADING_CALLS, Series, Thinned, median_of

SHORT_RUN, LARGEST_SHIFT = 1000, 1.5
LONG_RUN = 500_000
BLOCK = 1 << 14
THINNING = 16
MOST_IN_ORDER = 100_000

Clock = Literal["timer_ms", "event_ms", "after_ms"]

# A full block never changes, so what is worked out from it is kept as long as its run.
_caches: weakref.WeakKeyDictionary[Run, dict[object, Any]] = weakref.WeakKeyDictionary()


class Calls:
    """Gives the times of a run's first `count` calls, or of all that it has so far."""

    def __init__(self, run: Run, count: int | None = None) -> None:
        self.rows: Rows = run.samples.view(0, count)
        self._synchronize = run.conditions.settings.synchronize
        self._cache = _caches.setdefault(run, {})
        self._left_out: dict[int, int] = {}  # by the first call that counts

    def __len__(self) -> int:
        return len(self.rows)

    def times(self, clock: Clock, where: slice | NDArray) -> Series:
        rows = self.rows[where] if isinstance(where, slice) else self.rows.take(where)
        return self._read(clock, rows)

    def count_flagged(self, flag: int, first: int = 0) -> int:
        return self._count(flag, first, lambda rows: rows["flags"] & flag)

    def count_with_events(self) -> int:
        return self._count("events", 0, lambda rows: ~np.isnan(rows["event_ms"]))

    def times_in_order(self, clock: Clock, first: int) -> tuple[Series, range | NDArray]:
        """Returns times and their positions: all, or for a long run a scattered sample."""
        if len(self) <= LONG_RUN:
            return self.times(clock, slice(first, None)), range(first, len(self))
        rest = scattered_positions(first + LEADING_CALLS, len(self), MOST_IN_ORDER)
        positions = np.concatenate([np.arange(first, first + LEADING_CALLS), rest])
        return self.times(clock, positions), positions

    def counted_times(self, clock: Clock, first: int) -> Series:
        """Returns the times that count from `first` on. Thinning keeps only quantiles."""
        return self._between(clock, first, len(self), self._count_left_out(first) > 0)

    def median(self, clock: Clock, first: int) -> float | None:
        times_ms = self.counted_times(clock, first)
        return median_of(times_ms) if len(times_ms) else None

    def thinned(self, clock: Clock, first: int) -> Thinned | None:
        """Returns the number and order of calls that thinning loses, or None for a short run."""
        if len(self) <= LONG_RUN:
            return None
        left_out = self._count_left_out(first)
        edges = np.linspace(first, len(self), FINE_BLOCKS + 1).astype(int)
        if edges[1] - edges[0] >= 2 * BLOCK:  # A part of whole blocks needs no sorting.
            edges[1:-1] = (edges[1:-1] + BLOCK // 2) // BLOCK * BLOCK
        parts = [self._between(clock, a, b, left_out > 0) for a, b in pairwise(edges.tolist())]
        return Thinned(len(self) - first - left_out, [part for part in parts if len(part)])

    def _count_left_out(self, first: int) -> int:
        if first not in self._left_out:
            paused = self.count_flagged(AFTER_PAUSE, first)
            self._left_out[first] = paused if are_pauses_left_out(self.rows[first:], paused) else 0
        return self._left_out[first]

    def _read(self, clock: Clock, rows: Rows) -> Series:
        if clock == "timer_ms":
            return stopwatch_ms(rows, self._synchronize)
        return rows[clock].astype(np.float64)

    def _between(self, clock: Clock, first: int, end: int, skip_paused: bool) -> Series:
        def read(rows: Rows) -> Series:
            times_ms = self._read(clock, rows)
            return times_ms[(rows["flags"] & AFTER_PAUSE) == 0] if skip_paused else times_ms

        def thin(rows: Rows, block: int) -> Series:
            # Every offset takes its turn, so that like blocks do not all round one way.
            return np.sort(read(rows))[block * 7 % THINNING :: THINNING].copy()

        if len(self) <= LONG_RUN or end <= first:
            return read(self.rows[first:end])
        return np.concatenate(self._by_block((clock, skip_paused), first, end, thin))

    def _count(self, name: object, first: int, test: Callable[[Rows], NDArray]) -> int:
        if len(self) < BLOCK:
            return int(np.count_nonzero(test(self.rows[first:])))
        counts = self._by_block(name, first, len(self), lambda r, _: np.count_nonzero(test(r)))
        return int(sum(counts))

    def _by_block(
        self, name: object, first: int, end: int, reduce: Callable[[Rows, int], Any]
    ) -> list[Any]:
        """Reduces each block of rows. The result of a full block is cached under `name`."""
        known, results = self._cache.setdefault(name, {}), []
        for block in range(first // BLOCK, -(-end // BLOCK)):
            start, stop = max(first, block * BLOCK), min(end, (block + 1) * BLOCK)
            if stop - start < BLOCK:
                results.append(reduce(self.rows[start:stop], block))
                continue
            if block not in known:
                known[block] = reduce(self.rows[start:stop], block)
            results.append(known[block])
        return results


def scattered_positions(first: int, end: int, most: int) -> NDArray[np.int64]:
    """Picks one position from each of `most` equal parts, in order, and the same every time.

    They are irregular, since a stride could fall in step with a model that cycles.
    """
    if end - first <= most:
        return np.arange(first, end)
    edges = first + np.arange(most + 1) * (end - first) // most
    # The bit generator's own stream, unlike a distribution's, is the same in every numpy.
    random = (np.random.PCG64(0).random_raw(most) >> np.uint64(1)).astype(np.int64)
    return edges[:-1] + random % np.diff(edges)


def are_pauses_left_out(rows: Rows, paused: int) -> bool:
    """Tells whether to leave out the `paused` calls, which follow a pause of ours."""
    if not paused or paused * 2 > len(rows):  # Calls that long are hardly slowed by a pause.
        return False
    if len(rows) > SHORT_RUN:
        return True
    # A pause slows too few calls to move the median far. If leaving them out does, the model has
    # several speeds, and chance has picked more calls of one.
    times_ms = stopwatch_ms(rows, synchronize=True)
    kept_ms, all_ms = median_of(times_ms[rows["flags"] & AFTER_PAUSE == 0]), median_of(times_ms)
    return max(kept_ms, all_ms) <= LARGEST_SHIFT * min(kept_ms, all_ms)
