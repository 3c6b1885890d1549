"""Works out the figures of one run from its samples."""

import bisect
from collections import defaultdict
from dataclasses import dataclass, field, replace

import numpy as np

from latencygui.records.observations import Inspection, Interruption, Observations
from latencygui.records.recording import Conditions, Run
from latencygui.records.samples import AFTER_HOLD, AFTER_PAUSE, Rows
from latencygui.stats.calls import Calls, Clock, are_pauses_left_out
from latencygui.stats.drain import drain_cost, is_plain_loop
from latencygui.stats.knee import Knee, find_knee
from latencygui.stats.levels import Levels, find_levels
from latencygui.stats.steady import Latency, Source, estimate, find_warmup, median_of
from latencygui.stats.tokens import Tokens, summarize_tokens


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
    # These interruptions account for most of a slow call, and each comes with that call's time.
    slowed: tuple[tuple[Interruption, float], ...] = ()
    name: str = ""
    note: str = ""
    tokens: Tokens | None = None

    @property
    def real_time_factor(self) -> float | None:
        """Returns a request's time over that of its sound."""
        audio_s = self.conditions.workload.audio_s
        return self.latency.median / 1e3 / audio_s if audio_s and self.latency else None

    @property
    def times_tokens(self) -> bool:
        """Tells whether the run has tokens' times, or will once its first request is over."""
        return bool(self.tokens or (self.conditions.settings.generate and not self.iterations))

    @property
    def busy_ms(self) -> float | None:
        inspection = self.observations.inspection
        gated_ms = inspection.busy_ms if inspection and not inspection.events_miss_work else None
        return self.observations.profiled_busy_ms or gated_ms

    @property
    def needs_profiler(self) -> bool:
        """Tells whether the gate could not hold the call, and the profiler has yet to time it."""
        conditions, inspection = self.conditions, self.observations.inspection
        if inspection is None or inspection.is_cut_short or self.busy_ms is not None:
            return False
        # On a shared GPU, a kernel's time includes the other's turns.
        is_ours = conditions.device.kind == "cuda" and not self.observations.machine.shared
        return is_ours and conditions.model.runs_in_torch and conditions.settings.vary_shapes <= 1


def summarize(run: Run) -> Summary:
    outcome, wall_ms = run.outcome, run.wall_ms  # These are written after the samples: read first.
    spans = run.spans.view()
    calls, conditions, stretches = Calls(run), run.conditions, list(run.stretches)
    rows = calls.rows
    if not len(rows):
        return Summary(run.number, conditions, outcome, 0, name=run.name, note=run.note)
    # The first call of each shape is set apart, like the first call itself.
    warmup = min(len(rows), max(1, conditions.settings.vary_shapes))
    latency, steady = None, False
    first_true_ms = levels = None
    early_ms: tuple[float, ...] = ()
    observations = run.observations
    inspection = observations.inspection
    if inspection and _needs_synchronized_calls(conditions, inspection):
        latency = estimate(np.array(inspection.synchronized_ms), "timer")
        steady = not latency.provisional
    elif (source := true_clock(conditions)) is not None:
        clock: Clock = "timer_ms" if source == "timer" else "event_ms"
        # A failure leaves a tail of calls with no event time.
        timed = calls if source == "timer" else Calls(run, calls.count_with_events())
        early_ms = tuple(timed.times(clock, slice(50)).tolist())
        first_true_ms = early_ms[0] if early_ms else None
        if len(timed) > warmup:
            latency, warmup, steady, levels = _steady_state(
                timed, clock, source, warmup, conditions.is_script
            )
    else:
        first_alone = (item.ms for item in stretches if (item.first, item.calls) == (0, 1))
        first_true_ms = next(first_alone, None)
        if is_plain_loop(conditions) and (drained := drain_cost(stretches, rows)):
            latency, warmup = drained
            steady = not latency.provisional
    if latency and conditions.stopwatch_is_true:
        timer_ms: float | None = latency.median
    else:
        timer_ms = calls.median("timer_ms", warmup)
    tokens, starts_ms = None, rows["start_ms"]
    if len(spans) and not conditions.is_script:
        tokens = summarize_tokens(spans, counted_indices(rows, warmup), observations)
    return Summary(
        run.number,
        conditions,
        outcome,
        len(rows),
        first_call_ms=float(calls.times("timer_ms", slice(1))[0]),
        first_call_true_ms=first_true_ms,
        warmup_iterations=warmup,
        steady=steady,
        timer_ms=timer_ms,
        after_ms=calls.median("after_ms", warmup),
        period_ms=None if wall_ms is None else wall_ms / len(rows),
        pace_ms=float(starts_ms[-1] - starts_ms[-17]) / 16 if len(rows) > 20 else None,
        latency=latency,
        knee=None if conditions.stopwatch_is_true else find_knee(calls, stretches),
        holds=calls.count_flagged(AFTER_HOLD)
        + sum(each.kind == "hold" for each in observations.interruptions),
        early_ms=early_ms,
        levels=levels,
        name=run.name,
        note=run.note,
        observations=observations,
        tokens=tokens,
        slowed=_slowed_calls(observations.interruptions, calls),
        elapsed_s=float(starts_ms[-1] - starts_ms[min(1, len(rows) - 1)]) / 1e3,
    )


def _needs_synchronized_calls(conditions: Conditions, inspection: Inspection) -> bool:
    """Tells whether only the separate pass of synchronized calls knows the cost."""
    if conditions.stopwatch_is_true:
        return False
    restores_inputs = conditions.workload.changed_inputs and not conditions.settings.idle_ms
    return inspection.events_miss_work or bool(restores_inputs and true_clock(conditions) is None)


def _steady_state(
    calls: Calls, clock: Clock, source: Source, first_calls: int, is_script: bool
) -> tuple[Latency, int, bool, Levels | None]:
    """Returns the cost, the calls of warm-up, whether the rest is steady, and any levels."""
    times_ms, positions = calls.times_in_order(clock, first_calls)
    cut, steady = find_warmup(times_ms, is_script)
    warmup = int(positions[cut])
    times_ms, thinned = calls.counted_times(clock, warmup), calls.thinned(clock, warmup)
    latency = estimate(times_ms, source, steady, thinned)
    levels = None
    if first_calls == 1:  # Several shapes are several levels by design.
        if not steady and cut:
            times_ms, thinned = calls.counted_times(clock, 1), calls.thinned(clock, 1)
        levels = find_levels(times_ms, not latency.provisional, thinned)
    if levels:
        latency, steady = replace(latency, provisional=True), False
    return latency, warmup, steady, levels


def _slowed_calls(
    interruptions: tuple[Interruption, ...], calls: Calls
) -> tuple[tuple[Interruption, float], ...]:
    within = [each for each in interruptions if 0 < each.iteration < len(calls)]
    if not within:
        return ()
    usual_ms = median_of(calls.counted_times("timer_ms", 0))
    times_ms = calls.times("timer_ms", np.array([each.iteration for each in within])).tolist()
    return tuple(
        (each, ms)
        for each, ms in zip(within, times_ms, strict=True)
        if 0.25 * usual_ms < ms - usual_ms < 2 * each.ms
        and each.ms <= 1.05 * ms  # or it fell outside the stopwatch
    )


def true_clock(conditions: Conditions) -> Source | None:
    """Returns the per-call reading that is the true cost, if any is."""
    if conditions.stopwatch_is_true:
        return "timer"
    return "events" if conditions.is_on("cuda_events") else None


def counted_indices(rows: Rows, warmup: int) -> np.ndarray:
    """Returns the samples that count: after warm-up, and not right after a pause of ours."""
    paused = (rows["flags"][warmup:] & AFTER_PAUSE) != 0
    if are_pauses_left_out(rows[warmup:], int(np.count_nonzero(paused))):
        return np.flatnonzero(~paused) + warmup
    return np.arange(warmup, len(rows))


def is_precise(summary: Summary) -> bool:
    """Tells whether the cost is known well enough for a command to stop early."""
    latency = summary.latency
    return (
        latency is not None
        and summary.elapsed_s >= 2
        and latency.samples >= 200
        and not latency.provisional
        and latency.relative_margin <= 0.01
    )


def find_references(summaries: list[Summary]) -> list[Summary | None]:
    """Finds the run that knows each run's cost: itself, or the nearest with the same work."""
    if all(each.latency is not None for each in summaries):
        return list(summaries)
    kinds = [(each.conditions.work, each.conditions.settings.idle_ms) for each in summaries]
    with_cost = defaultdict(list)
    for kind, each in sorted(zip(kinds, summaries, strict=True), key=lambda pair: pair[1].number):
        if each.latency is not None:
            with_cost[kind].append(each)
    return [
        each if each.latency is not None else _nearest(with_cost[kind], each.number)
        for kind, each in zip(kinds, summaries, strict=True)
    ]


def _nearest(in_order: list[Summary], number: int) -> Summary | None:
    after = bisect.bisect(in_order, number, key=lambda each: each.number)
    neighbours = in_order[max(0, after - 1) : after + 1]
    return min(neighbours, key=lambda each: abs(each.number - number), default=None)
