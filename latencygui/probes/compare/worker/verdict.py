"""Decides when the rounds are enough, and what they show. It needs no torch."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from latencygui.probes.compare.reasons import reasons_for
from latencygui.probes.compare.result import (
    FEWEST_ROUNDS,
    LAUNCH_BOUND_IDLE,
    CompareResult,
    Comparison,
    Outputs,
    SideResult,
    are_too_few,
)
from latencygui.probes.compare.scripts.changes import accounting_line, line_changes
from latencygui.probes.compare.scripts.loops import are_other_loops
from latencygui.probes.compare.side_names import names_of
from latencygui.stats.ratio import BLOCKS, margin_of, paired_ratio, with_margins

PRECISE = 0.005
USUAL_ROUNDS, USUAL_S, LONGEST_S = 40, 1.5, 10.0
COPY_SPREAD = 0.005  # Two copies of one model differ for good, by where they lie in memory.
# A median may move this far from one run to another, as 95% margins of its logarithm.
DEVICE_BOUND_SPREAD, LAUNCH_BOUND_SPREAD, CPU_SPREAD = 0.02, 0.15, 0.10


def is_enough(medians: Sequence[Sequence[float]], elapsed_s: float, seconds: float | None) -> bool:
    """Tells whether to stop, from the intervals' widths and never from their place.

    To stop at the first verdict would raise the rate of false ones.
    """
    rounds = len(medians[0])
    if rounds < FEWEST_ROUNDS:
        return False
    if seconds is not None or elapsed_s >= LONGEST_S:
        return elapsed_s >= (seconds or LONGEST_S)
    if rounds % BLOCKS or rounds < 2 * BLOCKS:
        return False
    if rounds >= USUAL_ROUNDS and elapsed_s >= USUAL_S:
        return True
    ratios = [paired_ratio(each, medians[0]) for each in medians[1:]]
    return bool(ratios) and max(map(margin_of, ratios)) <= PRECISE


def conclude(
    sides: Sequence[SideResult],
    took_turns: bool,
    notes: Sequence[str],
    is_apart: bool = False,
    outputs: Mapping[int, Outputs] | None = None,
) -> CompareResult:
    """Sets each side against the first. With `is_apart`, each had processes of its own.

    `outputs` go by a side's place.
    """
    sides = [replace(side, name=name) for side, name in zip(sides, names_of(sides), strict=True)]
    first, comparisons = sides[0], []
    rounds = min((len(side.rounds_ms) for side in sides if not side.stands_apart), default=0)
    for place, side in enumerate(sides[1:], 1):
        spreads = [_spread(side), _spread(first)]
        if interleaved := not (took_turns or side.stands_apart or first.stands_apart):
            ratio = paired_ratio(side.rounds_ms, first.rounds_ms)
            spreads = spreads if is_apart else [COPY_SPREAD]
            ratio = with_margins(ratio.value, margin_of(ratio), *spreads)
        else:
            quotient = side.latency_ms / first.latency_ms
            ratio = with_margins(quotient, side.margin, first.margin, *spreads)
        verdict = "inconclusive" if are_too_few(rounds) else ratio.verdict
        found = Comparison(side.name, ratio.value, ratio.low, ratio.high, verdict, interleaved)
        if not (first.script or are_too_few(rounds)):
            checked = (outputs or {}).get(place)
            if first.recording or side.recording:
                checked = Outputs("not-comparable", reason="a recording keeps no outputs")
            elif first.was_elsewhere or side.was_elsewhere:
                checked = Outputs("not-comparable", reason="the sides ran in different places")
            found = replace(found, outputs=checked, reasons=reasons_for(first, side, found))
        comparisons.append(_with_lines(found, first, side))
    return CompareResult(tuple(comparisons), rounds, took_turns, tuple(notes), tuple(sides))


def _with_lines(comparison: Comparison, first: SideResult, side: SideResult) -> Comparison:
    if not (first.script and side.script):
        return comparison
    if are_other_loops(first.script, side.script):
        return replace(comparison, verdict="inconclusive", is_other_loop=True)
    lines = line_changes(first.script.lines, side.script.lines, (_spread(first), _spread(side)))
    sign = side.latency_ms - first.latency_ms
    found = accounting_line(lines, sign)
    if found is None and comparison.verdict == "inconclusive":
        found = accounting_line(lines, -sign)
    return replace(comparison, accounting_line=found, lines=lines)


def _spread(side: SideResult) -> float:
    """Returns how much a side's time is taken to vary from one process to another."""
    if side.conditions.device.kind.startswith("cpu"):
        return CPU_SPREAD
    idle = max(0.0, 1 - (side.busy_ms or 0) / side.latency_ms)
    share = min(1.0, idle / LAUNCH_BOUND_IDLE)
    return DEVICE_BOUND_SPREAD + share * (LAUNCH_BOUND_SPREAD - DEVICE_BOUND_SPREAD)
