"""How two sides' times compare, from rounds in which both ran."""

from __future__ import annotations

import math
import statistics
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from latencygui.records.student import t_975

Verdict = Literal["faster", "slower", "same", "inconclusive"]

MARGIN = 1.01  # a smaller difference counts as none


@dataclass(frozen=True)
class Ratio:
    """One side's time over the other's, with its 95% interval."""

    value: float
    low: float
    high: float

    @property
    def verdict(self) -> Verdict:
        if self.low > MARGIN:
            return "slower"
        if self.high < 1 / MARGIN:
            return "faster"
        return "same" if self.low >= 1 / MARGIN and self.high <= MARGIN else "inconclusive"

    def inverse(self) -> Ratio:
        return Ratio(1 / self.value, 1 / self.high, 1 / self.low)


def paired_ratio(times: Sequence[float], against: Sequence[float]) -> Ratio:
    """A t interval on the log ratios of two or more rounds; drift that both sides share cancels."""
    logs = [math.log(mine / theirs) for mine, theirs in zip(times, against, strict=True)]
    centre = statistics.fmean(logs)
    half = t_975(len(logs) - 1) * statistics.stdev(logs) / math.sqrt(len(logs))
    return Ratio(math.exp(centre), math.exp(centre - half), math.exp(centre + half))
