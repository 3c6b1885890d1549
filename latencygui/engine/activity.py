"""Follows the load or run in progress: its samples, and how long it has been silent."""

import time
from collections import deque
from dataclasses import dataclass, field

from latencygui.engine.hosts.base import Host
from latencygui.engine.machine_watch import MachineWatch
from latencygui.protocol.run_messages import add_tokens
from latencygui.protocol.watchdog import Watchdog
from latencygui.protocol.wire import Message
from latencygui.records.observations import Observations
from latencygui.records.plain import from_plain
from latencygui.records.recording import Run, Stretch
from latencygui.records.settings import Settings

BACKLOG_S = 10.0
STOP_GRACE_S = 3.0


@dataclass
class Activity:
    host: Host
    settings: Settings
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
    _requests: deque[Message] = field(default_factory=deque)  # whose samples are still to come
    _gathered_at: float = field(default_factory=time.monotonic)

    def __post_init__(self) -> None:
        self._watchdog = Watchdog(self.host.progress)

    def begin_run(self, run: Run, message: Message) -> None:
        self.run, self.origin_ns, self.parks = run, message["origin_ns"], message["parks"]
        if message["pid"]:  # On another machine the relay watches.
            self.machine = MachineWatch(run.conditions.device, message["pid"])

    def note(self, message: Message) -> None:
        """Takes in what the loop says about its run."""
        if message["type"] == "stretch" and self.run:
            self.run.stretches.append(from_plain(Stretch, message["stretch"]))
        elif message["type"] == "observed":
            self._observe(from_plain(Observations, message["observations"]))
        elif message["type"] == "tokens":
            self._requests.append(message)
        elif message["type"] == "resumed":
            self.standing_still = False
        elif message["type"] == "inspecting":
            self.is_inspecting = message["now"]
            if self.kill_at:  # that time was ours
                self.kill_at = max(self.kill_at, time.monotonic() + STOP_GRACE_S)

    def is_overdue(self) -> bool:
        """Tells whether a stopped call has had its time to return."""
        if not self.kill_at or self.is_inspecting:
            return False
        return time.monotonic() > self.kill_at + self.host.progress().delay_s

    def collect(self, unsettled_too: bool = False) -> None:
        if self.run:
            samples = self.host.take(self.origin_ns, unsettled_too)
            self.run.samples.extend(samples)
            if self.kill_at and len(samples):  # A slow link may still be bringing the last ones.
                self.kill_at = max(self.kill_at, time.monotonic() + STOP_GRACE_S)
            while self._requests and self._requests[0]["sample"] < len(self.run.samples):
                add_tokens(self.run, self._requests.popleft())

    def _observe(self, new: Observations) -> None:
        if self.run:
            self.run.observations = self.run.observations.merged(new)

    def is_due(self, longest_s: float) -> bool:
        """Tells whether to gather now. A loop that parks waits for that, within `longest_s`."""
        return not self.parks or time.monotonic() - self._gathered_at >= longest_s

    def gather(self) -> None:
        self._gathered_at = time.monotonic()
        self.collect()
        if self.machine:
            self.machine.look()
            self._observe(Observations(machine=self.machine.seen))

    def silent_s(self) -> float:
        if self.standing_still:
            self._watchdog.reset()
        return max(0.0, self._watchdog.silent_s() - self._idle_s)

    def check_for_hang(self, timeout_s: float) -> None:
        if not self.standing_still:
            what = "A call of the model" if self.run else "Loading the model"
            self._watchdog.check(what, timeout_s, self._idle_s + self.backlog_s)

    @property
    def _idle_s(self) -> float:
        return self.run.conditions.settings.idle_ms / 1e3 if self.run else 0.0

    @property
    def backlog_s(self) -> float:
        """Returns how much longer than one call the loop may be silent, with work queued."""
        return BACKLOG_S if self.run and not self.run.conditions.stopwatch_is_true else 0.0

    def start_countdown(self, cost_ms: float | None) -> None:
        grace_s = STOP_GRACE_S + self.backlog_s + 2 * (cost_ms or 0) / 1e3
        self.kill_at = time.monotonic() + grace_s
