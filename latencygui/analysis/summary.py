"""The figures of one run."""

from __future__ import annotations

from dataclasses import dataclass, field, replace

import numpy as np

from latencygui.analysis.drain import drain_cost, is_plain_loop
from latencygui.analysis.knee import Knee, find_knee
from latencygui.analysis.levels import Levels, find_levels
from latencygui.analysis.steady import Latency, Series, Source, estimate, find_warmup
from latencygui.records.observations import Interruption, Observations
from latencygui.records.recording import Conditions, Run
from latencygui.records.samples import AFTER_HOLD, AFTER_PAUSE, Rows, stopwatch_ms


@dataclass(frozen=True)
class Summary:
    number: int
    conditions: Conditions
    outcome: str
    iterations: int
    first_call_ms: float | None = None  # as the stopwatch read it
    first_call_true_ms: float | None = None
    warmup_iterations: int = 0  # the first call included
    steady: bool = False
    timer_ms: float | None = None
    after_ms: float | None = None
    period_ms: float | None = None
    pace_ms: float | None = None  # from one call's start to the next, lately
    latency: Latency | None = None
    knee: Knee | None = None
    holds: int = 0
    elapsed_s: float = 0.0
    early_ms: tuple[float, ...] = ()  # the first calls, by a true clock
    levels: Levels | None = None
    observations: Observations = field(default_factory=Observations)
    # The interruptions that account for most of a slow call, each with that call's time.
    slowed: tuple[tuple[Interruption, float], ...] = ()
    name: str = ""
    note: str = ""

    @property
    def busy_ms(self) -> float | None:
        inspection = self.observations.inspection
        return inspection.busy_ms if inspection and not inspection.events_miss_work else None


def summarize(run: Run) -> Summary:
    outcome, wall_ms = run.outcome, run.wall_ms  # read before the samples, which precede them
    rows, conditions, stretches = run.samples.view(), run.conditions, list(run.stretches)
    if not len(rows):
        return Summary(run.number, conditions, outcome, 0, name=run.name, note=run.note)
    timer = stopwatch_ms(rows, conditions.settings.synchronize)
    # The first call of each shape is set apart, like the first call itself.
    warmup = min(len(rows), max(1, conditions.settings.vary_shapes))
    latency, steady = None, False
    first_true = levels = None
    early: tuple[float, ...] = ()
    observations = run.observations
    inspection = observations.inspection
    if inspection and inspection.events_miss_work and not conditions.stopwatch_is_true:
        latency = estimate(np.array(inspection.synchronized_ms), "timer")
        steady = not latency.provisional
    elif (source := true_clock(conditions)) is not None:
        true_ms = timer if source == "timer" else rows["event_ms"].astype(np.float64)
        true_ms = true_ms[: np.count_nonzero(~np.isnan(true_ms))]  # a failure leaves a tail
        first_true = float(true_ms[0]) if len(true_ms) else None
        early = tuple(true_ms[:50].tolist())
        if len(true_ms) > warmup:
            latency, warmup, steady, levels = _steady_state(true_ms, rows, source, warmup)
    else:
        first_true = next(
            (item.ms for item in stretches if (item.first, item.calls) == (0, 1)), None
        )
        if is_plain_loop(conditions) and (drained := drain_cost(stretches, rows)):
            latency, warmup = drained
            steady = not latency.provisional
    kept = counted(rows, warmup)
    return Summary(
        run.number,
        conditions,
        outcome,
        len(rows),
        first_call_ms=float(timer[0]),
        first_call_true_ms=first_true,
        warmup_iterations=warmup,
        steady=steady,
        timer_ms=float(np.median(timer[kept])) if len(kept) else None,
        after_ms=float(np.median(rows["after_ms"][kept])) if len(kept) else None,
        period_ms=None if wall_ms is None else wall_ms / len(rows),
        pace_ms=float(np.diff(rows["start_ms"][-17:]).mean()) if len(rows) > 20 else None,
        latency=latency,
        knee=None if conditions.stopwatch_is_true else find_knee(timer, rows, stretches),
        holds=int(np.count_nonzero(rows["flags"] & AFTER_HOLD)),
        early_ms=early,
        levels=levels,
        name=run.name,
        note=run.note,
        observations=observations,
        slowed=_slowed_calls(observations.interruptions, timer),
        elapsed_s=float(rows["start_ms"][-1] - rows["start_ms"][min(1, len(rows) - 1)]) / 1e3,
    )


def _steady_state(
    true_ms: Series, rows: Rows, source: Source, first_calls: int
) -> tuple[Latency, int, bool, Levels | None]:
    """The cost, the calls of warm-up, whether the rest is steady, and if not, its levels."""
    cut, steady = find_warmup(true_ms[first_calls:])
    rows, warmup = rows[: len(true_ms)], first_calls + cut
    latency = estimate(true_ms[counted(rows, warmup)], source, steady)
    levels = None
    if first_calls == 1:  # several shapes are several levels by design
        judged = true_ms[counted(rows, warmup if steady else first_calls)]
        levels = find_levels(judged, is_settled=not latency.provisional)
    if levels:
        latency, steady = replace(latency, provisional=True), False
    return latency, warmup, steady, levels


def _slowed_calls(
    interruptions: tuple[Interruption, ...], timer: Series
) -> tuple[tuple[Interruption, float], ...]:
    if not interruptions:
        return ()
    usual_ms = float(np.median(timer))
    return tuple(
        (each, float(timer[each.iteration]))
        for each in interruptions
        if 0 < each.iteration < len(timer)
        and 0.25 * usual_ms < timer[each.iteration] - usual_ms < 2 * each.ms
        and each.ms <= 1.05 * timer[each.iteration]  # or it fell outside the stopwatch
    )


def true_clock(conditions: Conditions) -> Source | None:
    """Which per-call reading is the true cost, if any is."""
    if conditions.stopwatch_is_true:
        return "timer"
    return "events" if conditions.is_on("cuda_events") else None


def counted(rows: Rows, warmup: int) -> np.ndarray:
    """Indices of the samples that count: after warm-up, and not right after a pause of ours.

    Calls so long that most of them follow a pause are hardly slowed by it, and all count.
    """
    undisturbed = np.flatnonzero((rows["flags"][warmup:] & AFTER_PAUSE) == 0) + warmup
    if len(undisturbed) * 2 >= len(rows) - warmup:
        return undisturbed
    return np.arange(warmup, len(rows))


def is_precise(summary: Summary) -> bool:
    """Whether a command may stop before its time limit."""
    latency = summary.latency
    return (
        latency is not None
        and summary.elapsed_s >= 2
        and latency.samples >= 200
        and not latency.provisional
        and latency.relative_margin <= 0.01
    )


def find_reference(summary: Summary, others: list[Summary]) -> Summary | None:
    """The run that knows this one's cost: itself, or else the nearest with the same work."""
    if summary.latency is not None:
        return summary
    comparable = [
        other
        for other in others
        if other.latency is not None
        and other.conditions.work == summary.conditions.work
        and other.conditions.settings.idle_ms == summary.conditions.settings.idle_ms
    ]
    return min(comparable, key=lambda other: abs(other.number - summary.number), default=None)
