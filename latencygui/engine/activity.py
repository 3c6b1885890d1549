"""The load or run in progress: its samples, and how long it has been silent."""

from __future__ import annotations

import time
from dataclasses import dataclass, field

from latencygui.records import ring as slots
from latencygui.records.recording import Run
from latencygui.records.ring import Ring

BACKLOG_S = 10.0
STOP_GRACE_S = 3.0


@dataclass
class Activity:
    ring: Ring
    is_load: bool
    run: Run | None = None  # once the loop has started
    origin_ns: int = 0
    parks: bool = False
    ending: bool = False
    outcome: str | None = None  # ours, where we know better than the loop why it ended
    kill_at: float | None = None
    standing_still: bool = False
    _progress: int = 0
    _heard_at: float = field(default_factory=time.monotonic)

    def heard(self) -> None:
        self._heard_at = time.monotonic()

    def collect(self, unsettled_too: bool = False) -> None:
        if self.run:
            self.run.samples.extend(self.ring.take(self.origin_ns, unsettled_too))

    def silent_s(self) -> float:
        progress = self.ring.counters[slots.WRITTEN] + self.ring.counters[slots.SETTLED]
        if progress != self._progress or self.standing_still:
            self._progress = progress
            self.heard()
        idle_s = self.run.conditions.settings.idle_ms / 1e3 if self.run else 0.0
        return max(0.0, time.monotonic() - self._heard_at - idle_s)

    @property
    def backlog_s(self) -> float:
        """How much longer than one call an honest silence can last."""
        return BACKLOG_S if self.run and not self.run.conditions.stopwatch_is_true else 0.0

    def start_countdown(self, cost_ms: float | None) -> None:
        grace_s = STOP_GRACE_S + self.backlog_s + 2 * (cost_ms or 0) / 1e3
        self.kill_at = time.monotonic() + grace_s
