"""Finds out whether one figure can stand for a run, or its calls sit at two levels."""

from dataclasses import dataclass

import numpy as np

from latencygui.stats.steady import Series, Thinned, block_medians, quantile

FEWEST_CALLS = 100
SMALLEST_SHIFT = 1.15


@dataclass(frozen=True)
class Levels:
    alternates: bool  # rather than moving over time
    first_ms: float
    second_ms: float
    share: float = 0.0  # of calls at the second level, when they alternate


def find_levels(
    times_ms: Series, is_settled: bool, thinned: Thinned | None = None
) -> Levels | None:
    if len(times_ms) < FEWEST_CALLS:
        return None
    if not is_settled:
        blocks = thinned.medians(10) if thinned else block_medians(times_ms, 10)
        if blocks.max() >= SMALLEST_SHIFT * blocks.min():
            first, second = sorted((int(blocks.argmin()), int(blocks.argmax())))
            return Levels(False, float(blocks[first]), float(blocks[second]))
    ranked = np.sort(times_ms)
    low, high = quantile(ranked, 0.15), quantile(ranked, 0.85)
    third = (high - low) / 3
    between = np.count_nonzero((times_ms > low + third) & (times_ms < high - third))
    # A clock's own steps make two levels of any very short call.
    if high > max(1.3 * low, low + 0.005) and between < 0.04 * len(times_ms):
        slow = times_ms > (low + high) / 2
        fast_ms, slow_ms = (float(np.median(times_ms[part])) for part in (~slow, slow))
        return Levels(True, fast_ms, slow_ms, float(slow.mean()))
    return None
