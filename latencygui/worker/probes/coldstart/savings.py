"""What a remedy saved, what it only moved to another phase, and what is noise."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from statistics import fmean, variance
from typing import Any

Times = Mapping[str, float]  # one process's phases

# Student's t at 97.5%, for 1 to 10 degrees of freedom. More are treated as 10.
_T_975 = (12.706, 4.303, 3.182, 2.776, 2.571, 2.447, 2.365, 2.306, 2.262, 2.228)
SMALLEST_MS = 5.0  # below this, two processes differ for reasons other than their code


@dataclass(frozen=True)
class Difference:
    ms: float
    margin_ms: float | None  # half the 95% interval; None if the noise is unknown

    @property
    def is_real(self) -> bool:
        return self.margin_ms is not None and abs(self.ms) > max(self.margin_ms, SMALLEST_MS)


def difference(usual: Sequence[float], remedy: Sequence[float]) -> Difference:
    """Welch's interval. A remedy run once is taken to be as noisy as the usual loader."""
    ms = fmean(usual) - fmean(remedy)
    if len(usual) == 1:
        return Difference(ms, None)
    if len(remedy) == 1:
        squared, freedom = variance(usual) * (1 + 1 / len(usual)), len(usual) - 1.0
    else:
        shares = [(variance(side) / len(side), len(side) - 1) for side in (usual, remedy)]
        squared = sum(share for share, _ in shares)
        freedom = squared**2 / sum(s**2 / n for s, n in shares) if squared else math.inf
    index = int(min(freedom + 1e-9, len(_T_975))) - 1
    return Difference(ms, _T_975[index] * math.sqrt(squared))


def compare(
    usual: Sequence[Times], remedy: Sequence[Times], phases: Sequence[str]
) -> dict[str, Any]:
    """The JSON of a saving over `phases`."""

    def over(chosen: Sequence[str]) -> Difference:
        sums = [[sum(each[phase] for phase in chosen) for each in side] for side in (usual, remedy)]
        return difference(*sums)

    saved = over(phases)
    real = {phase: change.ms for phase in phases if (change := over([phase])).is_real}
    gained = {phase: ms for phase, ms in real.items() if ms > 0}
    lost = {phase: -ms for phase, ms in real.items() if ms < 0}
    moved = min(sum(gained.values()), sum(lost.values()))
    margin = saved.margin_ms
    if margin is None:
        verdict = "unknown"
    elif saved.is_real:
        verdict = "saves" if saved.ms > 0 else "costs"
    else:
        # Much of the gain must turn up again, or noise in some phase would pass for a move.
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
