"""The load or run in progress: its samples, and how long it has been silent."""

from __future__ import annotations

import time
from dataclasses import dataclass, field, replace

from latencygui.engine.machine import MachineWatch
from latencygui.records import ring as slots
from latencygui.records.observations import Observations
from latencygui.records.plain import from_plain
from latencygui.records.recording import Conditions, Run, Stretch
from latencygui.records.ring import Ring
from latencygui.records.wire import Message

BACKLOG_S = 10.0
STOP_GRACE_S = 3.0


@dataclass
class Activity:
    ring: Ring
    is_load: bool
    run: Run | None = None  # once the loop has started
    origin_ns: int = 0
    parks: bool = False
    machine: MachineWatch | None = None
    ending: bool = False
    outcome: str | None = None  # ours, where we know better than the loop why it ended
    kill_at: float | None = None
    standing_still: bool = False
    is_inspecting: bool = False
    _progress: int = 0
    _heard_at: float = field(default_factory=time.monotonic)

    def begin_run(self, number: int, load: int, message: Message) -> Run:
        conditions = from_plain(Conditions, message["conditions"])
        self.origin_ns, self.parks = message["origin_ns"], message["parks"]
        self.machine = MachineWatch(conditions.device, message["pid"])
        self.run = Run(number, replace(conditions, load=load))
        return self.run

    def note(self, message: Message) -> None:
        """Takes in what the loop says about its run."""
        if message["type"] == "stretch" and self.run:
            self.run.stretches.append(from_plain(Stretch, message["stretch"]))
        elif message["type"] == "observed":
            self._observe(from_plain(Observations, message["observations"]))
        elif message["type"] == "resumed":
            self.standing_still = False
        elif message["type"] == "inspecting":
            self.is_inspecting = message["now"]
            if self.kill_at:  # that time was ours
                self.kill_at = max(self.kill_at, time.monotonic() + STOP_GRACE_S)

    def is_overdue(self) -> bool:
        """Whether a stopped call has had its time to return."""
        return bool(self.kill_at and not self.is_inspecting and time.monotonic() > self.kill_at)

    def heard(self) -> None:
        self._heard_at = time.monotonic()

    def collect(self, unsettled_too: bool = False) -> None:
        if self.run:
            self.run.samples.extend(self.ring.take(self.origin_ns, unsettled_too))

    def _observe(self, new: Observations) -> None:
        if self.run:
            self.run.observations = self.run.observations.merged(new)

    def watch_machine(self) -> None:
        if self.machine:
            self.machine.look()
            self._observe(Observations(machine=self.machine.seen))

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
