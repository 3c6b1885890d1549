"""Takes the script's clock readings: where each was made, and what was queued or deferred then."""

from dataclasses import dataclass
from types import FrameType
from typing import Any

from latencygui.probes.audit.worker.call_sites import CallSites, SourceFile, Stack
from latencygui.probes.audit.worker.clocks import Clock, HeldReadings, Reading, Scale
from latencygui.probes.audit.worker.deferred.tracker import DeferredTracker
from latencygui.probes.audit.worker.queues import DeviceQueues, QueueMark, now_ms
from latencygui.probes.audit.worker.torch_hooks import watch_waits
from latencygui.probes.audit.worker.verdict import UNMARKED


@dataclass
class StackUse:
    """Counts the readings that were made through one chain of calls."""

    count: int = 0
    latest: int = 0  # the number of its latest reading
    was_paired: bool = False


class Readings:
    def __init__(self, script: SourceFile) -> None:
        self.call_sites = CallSites(script)
        self.queues = DeviceQueues()
        self.held = HeldReadings()
        self.deferred = DeferredTracker(self._mark_step, self._latest_numbers)
        self.uses: dict[Stack, StackUse] = {}
        self.count = 0
        self.overhead_ms = 0.0  # the audit's own time so far
        self.is_on = True
        self.is_inside = False  # A signal handler or a finalizer may read a clock under us.
        self._watches_waits = False

    def switch_off(self) -> None:
        self.is_on = False

    def read(self, clock: Clock, frame: FrameType | None) -> Any:
        """Reads a replaced clock. Our own time goes before a start, and after a stop."""
        value, at_ms = clock.real(), now_ms()
        stack = self.call_sites.stack(frame) if self.is_on else ()
        if not stack:
            return value
        is_stop = stack[0].is_stop
        if not (reading := self.take(clock.scale, stack, at_ms, is_stop)):
            return value
        reading.value = value if is_stop else clock.real()
        return self.held.keep(reading.value, reading)

    def take(
        self, scale: Scale, stack: Stack, began_ms: float, is_after: bool, beside: Any = None
    ) -> Reading | None:
        """Notes a reading that was made at `began_ms`, or is about to be, without its value.

        Work on the stream `beside` does not count as queued.
        """
        with self.queues.lock:
            if self.is_inside or not self.is_on:
                return None
            self.is_inside = True
            try:
                self.count += 1
                use = self.uses.get(stack) or self.uses.setdefault(stack, StackUse())
                use.count, use.latest = use.count + 1, self.count
                stack[0].readings += 1
                reading = Reading(scale, 0, self.count, stack, self.queues.mark(beside))
                reading.unrun = self.deferred.unrun()
                self.held.sweep()
                # The wrappers go in late, so that a sound script runs on plain torch.
                if self.queues.was_busy and not self._watches_waits:
                    self._watches_waits = True
                    watch_waits(self.queues.torch, self.queues)
            finally:
                self.is_inside = False
        reading.overhead_ms, reading.mark.at_ms = self.overhead_ms, began_ms
        self.overhead_ms += now_ms() - began_ms
        if not is_after:
            reading.overhead_ms, reading.mark.at_ms = self.overhead_ms, now_ms()
        return reading

    def _mark_step(self, is_end: bool) -> QueueMark:
        began_ms = now_ms()
        with self.queues.lock:
            can_mark = self.is_on and not self.is_inside
            mark = self.queues.mark() if can_mark else QueueMark(doubt=UNMARKED)
        self.overhead_ms += now_ms() - began_ms
        mark.at_ms = began_ms if is_end else now_ms()
        return mark

    def _latest_numbers(self) -> dict[Stack, int]:
        return {stack: use.latest for stack, use in self.uses.copy().items()}
