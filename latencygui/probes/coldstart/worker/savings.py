"""Tells what a remedy saved from what it only moved to another phase, and from noise."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from statistics import fmean, variance

from latencygui.probes.coldstart.result import Saving
from latencygui.stats.t_distribution import t_975

Times = Mapping[str, float]  # one process's phases

SMALLEST_MS = 5.0  # Below this, two processes differ for reasons other than their code.


@dataclass(frozen=True)
class Difference:
    ms: float
    margin_ms: float | None  # half the 95% interval; None if the noise is unknown

    @property
    def is_real(self) -> bool:
        return self.margin_ms is not None and abs(self.ms) > max(self.margin_ms, SMALLEST_MS)


def _difference(
    usual: Sequence[Times], remedy: Sequence[Times], phases: Sequence[str]
) -> Difference:
    """Returns how much less time the remedy takes in `phases`, with Welch's interval."""
    before, after = _sums(usual, phases), _sums(remedy, phases)
    ms = fmean(before) - fmean(after)
    if len(usual) == 1:
        return Difference(ms, None)
    own, freedom = variance(before) / len(usual), len(usual) - 1.0
    if len(remedy) == 1:
        other = variance(_sums(_as_noisy_as(usual, remedy[0]), phases))
    elif other := variance(after) / len(remedy):
        freedom = (own + other) ** 2 / (own**2 / freedom + other**2 / (len(remedy) - 1))
    return Difference(ms, t_975(int(freedom + 1e-9)) * math.sqrt(own + other))


def _sums(processes: Sequence[Times], phases: Sequence[str]) -> list[float]:
    return [sum(each[phase] for phase in phases) for each in processes]


def _as_noisy_as(usual: Sequence[Times], single: Times) -> list[Times]:
    """Makes up repeats of a single process, in which each phase varies by its usual share."""
    totals = _sums(usual, list(single))
    scaled = {}
    for phase, ms in single.items():
        pattern = _sums(usual, [phase]) if usual[0][phase] else totals
        scaled[phase] = [ms * each / fmean(pattern) for each in pattern]
    return [{phase: scaled[phase][at] for phase in single} for at in range(len(usual))]


def judge_saving(usual: Sequence[Times], remedy: Sequence[Times], phases: Sequence[str]) -> Saving:
    saved = _difference(usual, remedy, phases)
    if saved.margin_ms is None:
        return Saving("unknown", saved.ms)
    changes = {phase: _difference(usual, remedy, [phase]) for phase in phases}
    # A phase that halves or doubles counts too, or a noisy one would hide most of a move.
    clear = {
        phase: change.ms
        for phase, change in changes.items()
        if change.is_real
        or abs(change.ms) > max(SMALLEST_MS, min(fmean(_sums(x, [phase])) for x in (usual, remedy)))
    }
    gained = {phase: ms for phase, ms in clear.items() if ms > 0}
    lost = {phase: -ms for phase, ms in clear.items() if ms < 0}
    moved, most = sorted([sum(gained.values()), sum(lost.values())])
    if saved.is_real:
        verdict = "saves" if saved.ms > 0 else "costs"
    else:
        # Most of the gain must turn up again, or noise in some phase would pass for a move.
        verdict = "moves" if moved > most / 2 else "noise"
    return Saving(
        verdict,
        saved_ms=saved.ms,
        saved_low_ms=saved.ms - saved.margin_ms,
        saved_high_ms=saved.ms + saved.margin_ms,
        moved_ms=moved,
        moved_from=max(gained, key=gained.__getitem__) if moved else None,
        moved_to=max(lost, key=lost.__getitem__) if moved else None,
    )
