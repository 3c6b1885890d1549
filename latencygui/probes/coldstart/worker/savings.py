"""What a remedy saved, what it only moved to another phase, and what is noise."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from statistics import fmean, variance
from typing import Any

from latencygui.stats.t_distribution import t_975

Times = Mapping[str, float]  # one process's phases

SMALLEST_MS = 5.0  # below this, two processes differ for reasons other than their code


@dataclass(frozen=True)
class Difference:
    ms: float
    margin_ms: float | None  # half the 95% interval; None if the noise is unknown

    @property
    def is_real(self) -> bool:
        return self.margin_ms is not None and abs(self.ms) > max(self.margin_ms, SMALLEST_MS)


def difference(
    usual: Sequence[Times], remedy: Sequence[Times], phases: Sequence[str]
) -> Difference:
    """Of the mean time in `phases`, with Welch's interval."""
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
    """Repeats of a single process, were each phase to vary by the same share as it usually does."""
    totals = _sums(usual, list(single))
    scaled = {}
    for phase, ms in single.items():
        pattern = _sums(usual, [phase]) if usual[0][phase] else totals
        scaled[phase] = [ms * each / fmean(pattern) for each in pattern]
    return [{phase: scaled[phase][at] for phase in single} for at in range(len(usual))]


def compare(
    usual: Sequence[Times], remedy: Sequence[Times], phases: Sequence[str]
) -> dict[str, Any]:
    """The JSON of a saving over `phases`."""
    saved = difference(usual, remedy, phases)
    changes = {phase: difference(usual, remedy, [phase]) for phase in phases}
    # A phase that halves or doubles counts too, or a noisy one would hide most of a move.
    clear = {
        phase: change.ms
        for phase, change in changes.items()
        if change.is_real
        or abs(change.ms) > max(SMALLEST_MS, min(fmean(_sums(x, [phase])) for x in (usual, remedy)))
    }
    gained = {phase: ms for phase, ms in clear.items() if ms > 0}
    lost = {phase: -ms for phase, ms in clear.items() if ms < 0}
    margin = saved.margin_ms
    moved = 0 if margin is None else min(sum(gained.values()), sum(lost.values()))
    if margin is None:
        verdict = "unknown"
    elif saved.is_real:
        verdict = "saves" if saved.ms > 0 else "costs"
    else:
        # Most of the gain must turn up again, or noise in some phase would pass for a move.
        is_moved = moved > max(sum(gained.values()), sum(lost.values())) / 2
        verdict = "moves" if is_moved else "noise"
    return {
        "verdict": verdict,
        "saved_ms": saved.ms,
        "saved_low_ms": None if margin is None else saved.ms - margin,
        "saved_high_ms": None if margin is None else saved.ms + margin,
        "moved_ms": None if margin is None else moved,
        "moved_from": max(gained, key=gained.__getitem__) if moved else None,
        "moved_to": max(lost, key=lost.__getitem__) if moved else None,
    }
