"""Finds where an unsynchronized stopwatch jumps because the launch queue has filled.

The queue's depth is undocumented, so the jump is detected and not predicted.
"""

from dataclasses import dataclass

import numpy as np

from latencygui.records.recording import Stretch
from latencygui.records.samples import Rows
from latencygui.stats.calls import Calls
from latencygui.stats.steady import median_of

CALLS_SEARCHED = 20_000  # A launch queue holds about a thousand entries.
SMALLEST_JUMP = 1.5


@dataclass(frozen=True)
class Knee:
    iteration: int  # the first slow call
    before_ms: float
    after_ms: float
    queued: int | None


def find_knee(calls: Calls, stretches: list[Stretch]) -> Knee | None:
    rows, timer = calls.rows, calls.times("timer_ms", slice(CALLS_SEARCHED))
    if len(timer) < 5:
        return None
    late = median_of(timer[-max(3, len(timer) // 4) :])
    floor = float(timer[:6].min())
    if late < SMALLEST_JUMP * floor:
        return None
    slow = timer > (floor + late) / 2
    slow[0] = False  # A first call is slow for reasons of its own.
    # The knee is the first slow call with three slow ones in its next four, or all that remain.
    slow_of_five = np.convolve(slow, np.ones(5, int))[4:]
    needed = np.minimum(4, np.maximum(3, len(slow) - np.arange(len(slow))))
    candidates = np.flatnonzero(slow & (slow_of_five >= needed))
    candidates = candidates[candidates > np.argmin(slow[1:]) + (timer[0] > floor * 2)]
    if not len(candidates):
        return None
    knee = int(candidates[0])
    before = median_of(timer[min(1, knee - 1) : knee])
    after = median_of(calls.counted_times("timer_ms", knee))
    if after < SMALLEST_JUMP * before:
        return None
    queued = int(rows["queued"][knee])
    if not _queue_explains(knee, before, after, rows, stretches):
        return None
    return Knee(knee, before, after, queued if queued >= 0 else None)


def _queue_explains(
    knee: int, before_ms: float, after_ms: float, rows: Rows, stretches: list[Stretch]
) -> bool:
    """Tells whether a full queue is what made the stopwatch jump.

    A model that really got slower jumps too, but its early calls were truly cheap. So does a noisy
    launch, but to nowhere near the cost of a call.
    """
    first = min(1, knee - 1)
    events = rows["event_ms"][first:knee]
    # A queue fills only if calls are launched faster than they are done.
    pace_ms = median_of(np.diff(rows["start_ms"][first : knee + 1]))
    if not np.isnan(events).any():
        least_ms = max((before_ms + after_ms) / 2, 1.1 * pace_ms)
        return bool(least_ms < np.median(events) < 2.5 * after_ms)
    return any(
        item.first + item.calls > knee
        and item.lag_ms > (after_ms - before_ms) / 2
        and 1.1 * pace_ms < item.ms / item.calls < 2.5 * after_ms
        for item in stretches
    )
