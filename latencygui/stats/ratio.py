"""Compares two sides' times, from rounds in which both ran."""

from __future__ import annotations

import math
import statistics
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from latencygui.stats.t_distribution import t_975

Verdict = Literal["faster", "slower", "same", "inconclusive"]

BLOCKS = 10
MARGIN = 1.01  # A smaller difference counts as none.


@dataclass(frozen=True)
class Ratio:
    """Holds one side's time over the other's, with its 95% interval."""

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
    """Divides round by round, so that drift which both sides share cancels. Needs two rounds."""
    return centre_of([mine / theirs for mine, theirs in zip(times, against, strict=True)])


def centre_of(values: Sequence[float]) -> Ratio:
    """Returns the trimmed mean of one value per round, with a Tukey-McLaughlin t interval.

    The medians of consecutive blocks are nearer to independent than neighbouring rounds are.
    Trimming the two extreme blocks keeps one burst of other work from hiding a difference.
    """
    blocks = np.array_split(np.log(values), min(BLOCKS, len(values)))
    medians = sorted(statistics.median(block.tolist()) for block in blocks)
    kept = medians[1:-1] if len(medians) == BLOCKS else medians
    clipped = [min(max(each, kept[0]), kept[-1]) for each in medians]
    error = statistics.stdev(clipped) * math.sqrt(len(medians)) / len(kept)
    return with_margins(math.exp(statistics.fmean(kept)), t_975(len(kept) - 1) * error)


def is_far_from(ratio: float, quotient: float) -> bool:
    """Tells whether a reader who divides the two medians would wonder at the ratio."""
    return abs(math.log(ratio / quotient)) > 0.05


def margin_of(ratio: Ratio) -> float:
    return math.log(ratio.high / ratio.value)


def with_margins(value: float, *independent: float) -> Ratio:
    """Puts an interval around `value`, from independent margins on a log scale."""
    factor = math.exp(math.hypot(*independent))
    return Ratio(value, value / factor, value * factor)
