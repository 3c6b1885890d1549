"""Decides when the loop next stands still, so that the window can paint.

The call after a park is slower, and is left out of the figures. So parks come after a random
number of calls: by the clock, they would always drop the same call of a periodic model.
"""

import math
import random

NEVER = 1 << 62
FEWEST_CALLS = 3  # between parks, on average, so that most calls count
LONG_CALL_NS = 500_000_000  # a park hardly slows such a call, so each may follow one
LONGEST_GAP_NS = 2_500_000_000  # for a model that suddenly gets much slower


class ParkSchedule:
    def __init__(self, every_s: float | None) -> None:
        self._every_ns = (every_s or 0) * 1e9
        self._random = random.Random(0)
        self._calls = self._began_ns = 0
        self.next_call = NEVER if every_s is None else 1

    def is_due(self, calls: int, now: int) -> bool:
        is_late = self.next_call != NEVER and now - self._began_ns > LONGEST_GAP_NS
        return calls >= self.next_call or is_late

    def plan(self, calls: int, stopped_ns: int, resumed_ns: int) -> None:
        """Chooses the next park, after the loop has stood still for whatever reason."""
        if self.next_call != NEVER and calls > self._calls:
            call_ns = (stopped_ns - self._began_ns) / (calls - self._calls)
            usual = FEWEST_CALLS  # a first call says nothing of the others
            if self._calls:
                usual = 0 if call_ns > LONG_CALL_NS else max(usual, int(self._every_ns / call_ns))
            gap = self._random.randint(math.ceil(usual * 2 / 3), usual * 4 // 3)
            self.next_call = calls + max(1, gap)
        self._calls, self._began_ns = calls, resumed_ns
