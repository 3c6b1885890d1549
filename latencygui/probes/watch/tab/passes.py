"""Lays the passes of a watch end to end, and reduces them to a stack for each column of a plot.

Running sums over blocks of passes give any column's stack at once, so a frame's cost does not
grow with the run.
"""

import bisect
import weakref
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from latencygui.records.recording import Run
from latencygui.records.samples import INSPECTED, GrowingArray, Rows
from latencygui.stats.summary import true_clock
from latencygui.ui.plots.envelope import Envelope

Clock = Literal["cost_ms", "host_ms"]  # a field of the spans
CLOCKS: tuple[Clock, ...] = ("cost_ms", "host_ms")
MOST_BANDS = 7
_TOTAL, _ESTIMATED, _WIDTH = MOST_BANDS, MOST_BANDS + 1, MOST_BANDS + 2  # columns after the bands
BLOCK = 16
CHUNK = 4096  # Passes are summed so many at a time.
CHUNKS_A_FRAME = 8
STAND_INS = 1024  # So many earlier passes may stand in for one whose spans were not kept.


def known_clock(run: Run, clock: Clock) -> Clock:
    """Returns the host's clock where the run's cost is unknown."""
    return clock if true_clock(run.conditions) else "host_ms"


def pass_ms(run: Run, rows: Rows, clock: Clock) -> NDArray:
    is_by_events = clock == "cost_ms" and true_clock(run.conditions) == "events"
    return rows["event_ms" if is_by_events else "call_ms"]


def is_inspected(rows: Rows) -> NDArray:
    return (rows["flags"] & INSPECTED) != 0


def spans_between(run: Run, first: int, end: int) -> Rows:
    spans = run.spans.view()
    samples = spans["sample"]  # numpy's own search would copy this whole field.
    return spans[bisect.bisect_left(samples, first) : bisect.bisect_left(samples, end)]


@dataclass(frozen=True)
class Stacks:
    """Holds an array with an entry for each column. NaN means that it has no such pass."""

    edges: NDArray  # the first pass of each column, then one past the last
    mean_ms: NDArray
    slowest_ms: NDArray
    inspected_ms: NDArray  # the slowest of the passes that we slowed, which the others leave out
    bands_ms: NDArray  # the part of the mean in each band
    is_estimate: NDArray  # most of the column's time is in passes whose spans were not kept


class _Times:
    """Reads the times of the passes that we inspected, or of all others, for an `Envelope`."""

    def __init__(self, passes: "Passes", clock: Clock, inspected: bool) -> None:
        # A cycle would keep a closed recording's memory until the collector next runs.
        self._passes, self._clock, self._inspected = weakref.proxy(passes), clock, inspected

    def __len__(self) -> int:
        return len(self._passes)

    def view(self, first: int = 0, end: int | None = None) -> NDArray:
        parts = [np.empty(0, np.float32)]
        for run, low, high in self._passes.pieces(first, len(self) if end is None else end):
            rows = run.samples.view(low, high)
            is_wanted = is_inspected(rows) == self._inspected
            parts.append(np.where(is_wanted, pass_ms(run, rows, self._clock), np.nan))
        return np.concatenate(parts)


class Passes:
    def __init__(self) -> None:
        self.runs: list[Run] = []
        self.starts: list[int] = []
        self._count = 0
        self._bands: Mapping[int, int] = {}
        self._sums: dict[Clock, GrowingArray] = {}
        self._envelopes = {
            (clock, inspected): Envelope(_Times(self, clock, inspected))
            for clock in CLOCKS
            for inspected in (False, True)
        }

    def __len__(self) -> int:
        return self._count

    def leads_to(self, runs: Sequence[Run]) -> bool:
        """Tells whether these runs go on from the ones taken so far."""
        return list(runs[: len(self.runs)]) == self.runs

    def pull(self, runs: Sequence[Run]) -> None:
        """Takes the passes that have come since the last time."""
        for index in range(max(0, len(self.runs) - 1), len(runs)):
            if index == len(self.runs):
                self.runs.append(runs[index])
                self.starts.append(self._count)
            self._count = self.starts[index] + len(runs[index].samples)

    def set_bands(self, bands: Mapping[int, int]) -> None:
        """Takes the band of each span that has one."""
        if bands != self._bands:
            self._bands, self._sums = dict(bands), {}

    def catch_up(self, clock: Clock) -> bool:
        """Sums a bounded number of passes, and tells whether that was all."""
        if clock not in self._sums:
            self._sums[clock] = GrowingArray(np.float64)
            self._sums[clock].extend(np.zeros(_WIDTH))
        sums, whole = self._sums[clock], self._count - self._count % BLOCK
        for _ in range(CHUNKS_A_FRAME):
            first = (len(sums) // _WIDTH - 1) * BLOCK
            if first >= whole:
                return True
            parts = self._parts(first, min(whole, first + CHUNK), clock)
            blocks = parts.reshape(-1, BLOCK, _WIDTH).sum(axis=1)
            sums.extend((blocks.cumsum(axis=0) + sums.view()[-_WIDTH:]).ravel())
        return False

    def locate(self, position: int) -> tuple[Run, int]:
        """Returns the run of the pass at this position, and the pass's number in it."""
        index = bisect.bisect_right(self.starts, position) - 1
        return self.runs[index], position - self.starts[index]

    def pieces(self, first: int, end: int) -> Iterator[tuple[Run, int, int]]:
        """Splits a range of positions into a range of passes for each run."""
        ends = [*self.starts[1:], self._count]
        for index in range(max(0, bisect.bisect_right(self.starts, first) - 1), len(self.runs)):
            start = self.starts[index]
            if start >= end:
                return
            if (low := max(first, start)) < (high := min(end, ends[index])):
                yield self.runs[index], low - start, high - start

    def slowest(self, first: int, end: int, clock: Clock) -> int | None:
        """Returns the position of a range's slowest pass. One that we slowed is the last choice."""
        first = max(0, first)
        for inspected in (False, True):
            times = self._envelopes[clock, inspected].values.view(first, end)
            if not np.isnan(times).all():
                return first + int(np.nanargmax(times))
        return None

    def stacks(self, first: int, end: int, most: int, clock: Clock) -> Stacks:
        """Returns about `most` columns at the most. Bands are empty until `catch_up` is there."""
        envelopes = [self._envelopes[clock, inspected] for inspected in (False, True)]
        for envelope in envelopes:
            envelope.catch_up()
        plain, inspected = (envelope.columns(first, end, most) for envelope in envelopes)
        sums = self._column_sums(plain.edges, clock)
        with np.errstate(invalid="ignore", divide="ignore"):
            shares = np.nan_to_num(sums / sums[:, _TOTAL, None])
        bands_ms = shares[:, :MOST_BANDS] * np.nan_to_num(plain.mean)[:, None]
        is_estimate = shares[:, _ESTIMATED] > 0.5
        return Stacks(plain.edges, plain.mean, plain.high, inspected.high, bands_ms, is_estimate)

    def _column_sums(self, edges: NDArray, clock: Clock) -> NDArray:
        if len(edges) < 2:
            return np.empty((0, _WIDTH))
        first, end = int(edges[0]), int(edges[-1])
        if edges[1] - first < BLOCK:
            return np.add.reduceat(self._parts(first, end, clock), edges[:-1] - first)
        running = self._sums[clock].view().reshape(-1, _WIDTH)
        sums = np.diff(running[np.minimum(edges // BLOCK, len(running) - 1)], axis=0)
        sums[-1] += self._parts(end - end % BLOCK, end, clock).sum(axis=0)
        return sums

    def _parts(self, first: int, end: int, clock: Clock) -> NDArray:
        """Returns a row for each pass: its time in each band, its total, and what is estimated."""
        parts = [np.empty((0, _WIDTH))]
        for run, low, high in self.pieces(first, end):
            rows = self._measured_parts(run, low, high, clock)
            if (is_estimated := rows[:, _ESTIMATED] > 0).any():
                earlier = self._measured_parts(run, max(0, low - STAND_INS), low, clock)
                totals = rows[is_estimated, _TOTAL]
                shares = _usual_shares(np.concatenate([earlier, rows]), totals.max())
                rows[is_estimated, :MOST_BANDS] = totals[:, None] * shares
            parts.append(rows)
        return np.concatenate(parts)

    def _measured_parts(self, run: Run, first: int, end: int, clock: Clock) -> NDArray:
        rows, spans = run.samples.view(first, end), spans_between(run, first, end)
        parts = np.zeros((len(rows), _WIDTH))
        owners, numbers = spans["sample"].astype(np.int64) - first, spans["span"].copy()
        times = spans[known_clock(run, clock)]
        for span, band in self._bands.items():
            mine = np.flatnonzero(numbers == span)
            parts[owners[mine], band] = np.nan_to_num(times[mine])
        whole = parts.copy()
        for span, band in self._bands.items():
            if (outer := self._band_around(run, span)) is not None:
                parts[:, outer] = np.maximum(parts[:, outer] - whole[:, band], 0)
        totals = pass_ms(run, rows, clock)
        parts[:, _TOTAL] = parts[:, _ESTIMATED] = totals
        parts[owners, _ESTIMATED] = 0
        parts[is_inspected(rows) | np.isnan(totals)] = 0
        return parts

    def _band_around(self, run: Run, span: int) -> int | None:
        outer = run.span_names[span].parent if span < len(run.span_names) else None
        while outer is not None and outer not in self._bands:
            outer = run.span_names[outer].parent
        return None if outer is None else self._bands[outer]


def _usual_shares(parts: NDArray, longest_ms: float) -> NDArray:
    """Returns the bands' shares in the measured passes, less the slow ones, which are all kept."""
    alike = parts[(parts[:, _ESTIMATED] == 0) & (parts[:, _TOTAL] <= longest_ms)].sum(axis=0)
    return alike[:MOST_BANDS] / (alike[_TOTAL] or 1)
