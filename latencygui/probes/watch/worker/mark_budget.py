"""Switches off marks inside the pass, until they take little of its time."""

from collections import Counter
from collections.abc import Sequence

from latencygui.probes.watch.worker.candidate import FETCH, Candidate
from latencygui.probes.watch.worker.notes import Site
from latencygui.probes.watch.worker.tally import COST, COUNT, Means

BUDGET = 0.02  # of a pass
# What holds this much of a pass is what the user came to see, so it may cost more.
LARGE_SHARE, BUDGET_OF_LARGE = 0.2, 0.05


def marks_share(means: Means, mark_ns: int) -> float:
    return float(means.rows[:, COUNT].sum()) * mark_ns / 1e6 / max(means.cost_ms, 1e-9)


def too_costly(
    chosen: Candidate, means: Means, sites: Sequence[Site], mark_ns: int
) -> dict[int, float]:
    """Returns the inner loops and functions to do without, each with its marks' share of a pass."""
    if (share := marks_share(means, mark_ns)) <= BUDGET:
        return {}
    marks: Counter[int] = Counter()
    costs_ms: Counter[int] = Counter()
    for row, figures in zip(chosen.rows, means.rows.tolist(), strict=False):
        site = sites[row.site]
        owner = site.function if site.loop < 0 else site.loop
        if row.parent >= 0 and figures[COUNT]:
            owner = row.site if row.part == FETCH else owner
            marks[owner] += figures[COUNT]
            costs_ms[owner] += figures[COST]
    marks.pop(chosen.number, None)
    found = {}
    for owner in sorted(marks, key=lambda each: costs_ms[each] / marks[each]):
        own_share = marks[owner] * mark_ns / 1e6 / means.cost_ms
        held = costs_ms[owner] / means.cost_ms
        allowed = BUDGET_OF_LARGE if held > LARGE_SHARE else BUDGET / 10 if held > BUDGET else 0
        is_worth_it = own_share < allowed
        if share > BUDGET and not is_worth_it:
            found[owner] = own_share
            share -= own_share
    return found
