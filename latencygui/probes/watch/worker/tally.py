"""Turns the chosen passes into runs of samples and spans, and keeps their exact totals."""

from collections import deque
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from latencygui.probes.watch.worker import channel as layout
from latencygui.probes.watch.worker.candidate import CELL_SIZE, HEAD_SIZE, Candidate
from latencygui.records.recording import Conditions, Run
from latencygui.records.samples import INSPECTED, SAMPLE, SPAN, Rows
from latencygui.stats.steady import FEWEST_FOR_INTERVAL, margin_of_mean
from latencygui.stats.summary import true_clock

COUNT, HOST, COST = range(3)
MOST_PASSES = 5_000_000  # that become samples; the totals take in all
MOST_SPANS = 32  # of a pass
THIN_AFTER_SPANS, MOST_SPANS_IN_ALL = 2_000_000, 4_000_000
THINNING = 100
RECENT_PASSES, FEWEST_FOR_P99 = 2000, 100
CHUNK = 256


@dataclass(frozen=True)
class Means:
    """Holds the figures of a steady pass. Times are in ms, and include a row's children."""

    first: int
    passes: int
    rows: NDArray[np.float64]  # COUNT, HOST and COST of each row
    host_ms: float
    cost_ms: float
    p99_ms: NDArray[np.float64] | None
    has_inspected: bool  # There were too few others.


@dataclass
class _Block:
    """Sums consecutive passes. Blocks grow with the run, and the end of warm-up picks from them."""

    first: int
    end: int
    passes: NDArray[np.int64]  # the plain ones, and the inspected ones
    sums: NDArray[np.float64]  # for each of those two, by row


class Tally:
    def __init__(
        self,
        candidate: Candidate,
        conditions_of: Callable[[int], Conditions],
        most_passes: int | None,
    ) -> None:
        self.candidate = candidate
        self.runs: list[Run] = []
        self.missed = candidate.missed
        self.passes = 0
        self.passes_in_run = 0
        self.offset = 0  # of the latest run's first pass, among the candidate's
        self.is_thinned = False
        self.first_costs_ms: NDArray[np.float64] | None = None  # of the first pass, by row
        self.unsent_spans: list[tuple[Run, Rows]] = []
        self._conditions_of, self._most_passes = conditions_of, most_passes
        self._mode = self._origin_ns = self._spans = self._read_heads = self._read_cells = 0
        self._usual_ms = 0.0
        self._blocks: list[_Block] = []
        self._recent: deque[tuple[int, NDArray[np.float32]]] = deque(maxlen=RECENT_PASSES)

    @property
    def is_full(self) -> bool:
        return self._most_passes is not None and self.passes >= self._most_passes

    def take_passes(self) -> None:
        candidate = self.candidate
        heads = np.array(candidate.heads[self._read_heads :]).reshape(-1, HEAD_SIZE)
        cells = np.array(candidate.cells[self._read_cells :]).reshape(-1, CELL_SIZE)
        candidate.forget_surplus()
        self._read_heads, self._read_cells = len(candidate.heads), len(candidate.cells)
        if self._most_passes is not None:
            heads = heads[: self._most_passes - self.passes]
        edges = np.concatenate([[0], heads[:, 3].cumsum()]).astype(int)
        changes = np.flatnonzero(np.diff(heads[:, 2])) + 1
        starts = sorted({*range(0, len(heads), CHUNK), *changes.tolist()})
        for first, end in zip(starts, [*starts[1:], len(heads)], strict=False):
            self._add(heads[first:end], cells[edges[first] : edges[end]])

    def means(self, first: int) -> Means:
        """Averages the latest run's passes from about `first` on, or else the last ones."""
        blocks = [each for each in self._blocks if each.first >= first] or self._blocks[-1:]
        passes = np.sum([each.passes for each in blocks], axis=0)
        sums = np.zeros((2, len(self.candidate.rows), 3))
        for each in blocks:
            sums[:, : each.sums.shape[1]] += each.sums
        has_inspected = bool(passes[1] > 2 * passes[0])
        kinds = slice(2 if has_inspected else 1)
        count = int(passes[kinds].sum())
        rows = sums[kinds].sum(axis=0) / count
        _, host_ms, cost_ms = rows[self._top_rows].sum(axis=0).tolist()
        p99_ms = self._p99_ms(blocks[0].first, len(rows))
        return Means(blocks[0].first, count, rows, host_ms, cost_ms, p99_ms, has_inspected)

    def costs_ms(self, first: int) -> NDArray[np.float64]:
        """Returns the latest run's passes from `first` on, but for the inspected ones."""
        run = self.runs[-1]
        samples = run.samples.view(first)
        clock = "event_ms" if true_clock(run.conditions) == "events" else "call_ms"
        return samples[clock][samples["flags"] & INSPECTED == 0].astype(np.float64)

    def margin_ms(self, first: int) -> float | None:
        """Returns half the 95% interval of the mean pass, from ten consecutive parts."""
        if len(costs_ms := self.costs_ms(first)) < FEWEST_FOR_INTERVAL:
            return None
        return margin_of_mean(np.array([part.mean() for part in np.array_split(costs_ms, 10)]))

    def recent_costs_ms(self, row: int) -> NDArray[np.float32]:
        return np.array([costs[row] if row < len(costs) else 0 for _, costs in self._recent])

    @property
    def _top_rows(self) -> list[int]:
        return [number for number, row in enumerate(self.candidate.rows) if row.parent < 0]

    def _add(self, heads: NDArray[np.int64], cells: NDArray[np.int64]) -> None:
        if not self.runs or heads[0, 2] != self._mode:
            self._begin_run(int(heads[0, 2]), int(heads[0, 0]))
        self.runs[-1].conditions = self._conditions_of(self._mode)
        rows = self.candidate.rows
        figures = np.zeros((len(heads), len(rows), 3))
        figures[np.repeat(np.arange(len(heads)), heads[:, 3]), cells[:, 0]] = cells[:, 1:]
        figures[:, :, HOST:] /= 1e6
        for number in range(len(rows) - 1, -1, -1):
            if rows[number].parent >= 0:
                figures[:, rows[number].parent, HOST:] += figures[:, number, HOST:]
        if not self.passes:
            self.first_costs_ms = figures[0, :, COST].copy()
        is_inspected = heads[:, 1] & INSPECTED != 0
        self._add_to_blocks(figures, is_inspected)
        for index in np.flatnonzero(~is_inspected).tolist():
            costs = figures[index, :, COST].astype(np.float32)
            self._recent.append((self.passes_in_run + index, costs))
        if self.passes < MOST_PASSES:
            self._add_samples(heads, figures)
        self.passes += len(heads)
        self.passes_in_run += len(heads)

    def _begin_run(self, mode: int, origin_ns: int) -> None:
        self.runs.append(Run(len(self.runs) + 1, self._conditions_of(mode)))
        self._mode, self._origin_ns, self.passes_in_run = mode, origin_ns, 0
        self.offset, self._blocks = self.passes, []
        self._recent.clear()

    def _add_to_blocks(self, figures: NDArray[np.float64], is_inspected: NDArray[np.bool_]) -> None:
        done = 0
        while done < len(figures):
            position = self.passes_in_run + done
            if not self._blocks or self._blocks[-1].end == position:
                end = position + max(1, position // 32)
                self._blocks.append(_Block(position, end, np.zeros(2, int), np.zeros((2, 0, 3))))
            block = self._blocks[-1]
            part = slice(done, done + block.end - position)
            kinds = (~is_inspected[part], is_inspected[part])
            sums = np.array([figures[part][kind].sum(axis=0) for kind in kinds])
            sums[:, : block.sums.shape[1]] += block.sums
            block.sums, done = sums, part.stop
            block.passes += [np.count_nonzero(kind) for kind in kinds]

    def _add_samples(self, heads: NDArray[np.int64], figures: NDArray[np.float64]) -> None:
        run, totals = self.runs[-1], figures[:, self._top_rows].sum(axis=1)
        samples = np.zeros(len(heads), SAMPLE)
        samples["start_ms"] = (heads[:, 0] - self._origin_ns) / 1e6
        samples["call_ms"], samples["queued"], samples["flags"] = totals[:, HOST], -1, heads[:, 1]
        samples["event_ms"] = totals[:, COST] if layout.has_events(self._mode) else np.nan
        numbers = len(run.samples) + np.arange(len(heads))
        sizes = figures[:, :, HOST:].max(axis=2)
        if sizes.shape[1] > MOST_SPANS:
            np.put_along_axis(sizes, np.argsort(-sizes, kind="stable")[:, MOST_SPANS:], 0, axis=1)
        if self._spans >= THIN_AFTER_SPANS:
            self.is_thinned = True
            is_kept = (numbers % THINNING == 0) | (totals[:, COST] > 3 * self._usual_ms)
            sizes[~is_kept | (self._spans >= MOST_SPANS_IN_ALL)] = 0
        self._usual_ms = float(np.median(totals[:, COST]))
        index, row = np.nonzero(sizes)
        spans = np.empty(len(index), SPAN)
        spans["sample"], spans["span"] = numbers[index], row
        spans["host_ms"] = figures[index, row, HOST]
        spans["cost_ms"] = figures[index, row, COST] if true_clock(run.conditions) else np.nan
        self._spans += len(spans)
        self.unsent_spans.append((run, spans))
        run.samples.extend(samples)

    def _p99_ms(self, first: int, rows: int) -> NDArray[np.float64] | None:
        steady = [costs for number, costs in self._recent if number >= first]
        if len(steady) < FEWEST_FOR_P99:
            return None
        costs_ms = np.zeros((len(steady), rows), np.float32)
        for line, costs in zip(costs_ms, steady, strict=True):
            line[: len(costs)] = costs
        return np.quantile(costs_ms, 0.99, axis=0).astype(np.float64)
