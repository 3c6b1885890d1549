"""Works out the figures of one pass, and which statement made it slower than its neighbours."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass

import numpy as np

from latencygui.probes.watch.tab.passes import (
    Clock,
    is_inspected,
    known_clock,
    pass_ms,
    spans_between,
)
from latencygui.records.recording import Run
from latencygui.records.samples import GC_RAN, INSPECTED, Rows
from latencygui.text.wording import duration

NEIGHBOURS = 500  # on each side
SLOW = 1.1


@dataclass(frozen=True)
class OnePass:
    host_ms: float
    cost_ms: float | None
    figures: Mapping[int, tuple[float, float]]  # each span's cost and host time
    culprit: int | None  # a span
    sentence: str


def examine_pass(
    run: Run, number: int, clock: Clock, title: str, name_span: Callable[[int], str]
) -> OnePass:
    rows, spans = run.samples.view(number, number + 1), spans_between(run, number, number + 1)
    clock, flags = known_clock(run, clock), int(rows["flags"][0])
    took_ms = float(pass_ms(run, rows, clock)[0])
    usual_ms, usual = _usual(run, number, clock)
    is_by_host = clock == "host_ms" and run.conditions.device.queues_work
    by_host = " by the host's clock" if is_by_host else ""
    sentence, culprit = f"{title} took {duration(took_ms)}{by_host}.", None
    if flags & INSPECTED:
        sentence += " latencygui slowed it, to look closer."
    elif not math.isnan(usual_ms):
        sentence += f" The usual is {duration(usual_ms)}."
        own = zip(spans["span"].tolist(), np.nan_to_num(spans[clock]).tolist(), strict=True)
        excess = {span: ms - usual.get(span, 0) for span, ms in own} if usual else {}
        culprit = _culprit(run, excess) if took_ms > usual_ms * SLOW else None
        if culprit is not None:
            sentence += f" {name_span(culprit)} added the most: {duration(excess[culprit])}."
    if flags & GC_RAN:
        sentence += " The garbage collector ran in it."
    if not len(spans) and len(run.spans):
        sentence += " In a run this long, only slow passes and a regular few keep their lines."
    elif _top_host_ms(run, spans) < 0.9 * rows["call_ms"][0]:
        sentence += " Only its largest lines were kept."
    has_cost = known_clock(run, "cost_ms") == "cost_ms"
    return OnePass(
        float(rows["call_ms"][0]),
        float(pass_ms(run, rows, "cost_ms")[0]) if has_cost else None,
        {span: (cost_ms, host_ms) for _, span, host_ms, cost_ms in spans.tolist()},
        culprit,
        sentence,
    )


def _top_host_ms(run: Run, spans: Rows) -> float:
    return sum(ms for _, span, ms, _ in spans.tolist() if run.span_names[span].parent is None)


def _usual(run: Run, number: int, clock: Clock) -> tuple[float, dict[int, float]]:
    """Returns the neighbours' median, and each span's mean in those of them that were not slow."""
    first = max(0, number - NEIGHBOURS)
    rows = run.samples.view(first, number + NEIGHBOURS)
    times = pass_ms(run, rows, clock)
    counts = ~is_inspected(rows) & ~np.isnan(times)
    counts[number - first] = False
    if not counts.any():
        return math.nan, {}
    median = float(np.median(times[counts]))
    spans = spans_between(run, first, first + len(rows))
    spans = spans[(counts & (times <= median * SLOW))[spans["sample"] - first]]
    numbers, places = np.unique(spans["span"], return_inverse=True)
    sums = np.bincount(places, np.nan_to_num(spans[clock]))
    means = sums / max(1, len(np.unique(spans["sample"])))
    return median, dict(zip(numbers.tolist(), means.tolist(), strict=True))


def _culprit(run: Run, excess: Mapping[int, float]) -> int | None:
    """Follows the largest excess inwards, for as long as one part holds most of it."""
    names, culprit = run.span_names, None
    while True:
        parts = [span for span in excess if names[span].parent == culprit]
        worst = max(parts, key=excess.__getitem__, default=None)
        least_ms = 0 if culprit is None else excess[culprit] / 2
        if worst is None or excess[worst] <= least_ms:
            return culprit
        culprit = worst
