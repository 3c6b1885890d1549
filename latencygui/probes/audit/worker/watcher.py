"""Takes the script's clock readings, and turns its subtractions into judged intervals."""

import math
import os
from collections import deque
from types import FrameType
from typing import Any, NamedTuple

from latencygui.probes.audit.worker.arithmetic import ArithmeticHook
from latencygui.probes.audit.worker.call_sites import CallSites, SourceFile, Stack
from latencygui.probes.audit.worker.clocks import Clock, HeldReadings, Reading, replace_clocks
from latencygui.probes.audit.worker.queues import DeviceQueues, QueueMark, interval_between, now_ms
from latencygui.probes.audit.worker.timer_stats import TimerStats
from latencygui.probes.audit.worker.torch_hooks import watch_torch, watch_waits
from latencygui.probes.audit.worker.verdict import (
    FLOOR_MS,
    STREAMS,
    JudgedInterval,
    judge,
    misses_by_ticks,
    with_coarse_reading,
)

MOST_TIMERS = 200
MOST_WAITING = 4096


class Pair(NamedTuple):
    """Holds two readings that the script has subtracted, until the device has reached both."""

    timer: TimerStats
    start: QueueMark
    stop: QueueMark
    reads_ms: float
    passed_ms: float  # what really passed, which a coarse clock does not read


class ClockWatcher:
    def __init__(self, script: SourceFile) -> None:
        self.call_sites = CallSites(script)
        self.queues = DeviceQueues()
        self.timers: dict[tuple[Stack, Stack], TimerStats] = {}
        self.readings = self.intervals = 0
        self.has_too_many_timers = False
        self._held = HeldReadings()
        self.hook = ArithmeticHook(self._held, self._pair)
        self._overhead_ms = 0.0
        self._is_on = True
        self._is_inside = False  # A signal handler or a finalizer may read a clock under us.
        self._watches_waits = False
        self._waiting: deque[Pair] = deque()
        self._awaiting_offset: list[Pair] = []  # These began before the device was used.

    def install(self) -> None:
        replace_clocks(self._read)
        self.hook.install()
        watch_torch(self.queues)
        if hasattr(os, "register_at_fork"):
            os.register_at_fork(after_in_child=self.switch_off)

    def switch_off(self) -> None:
        self._is_on = False

    def settle(self, give_up: bool = False) -> None:
        """Judges the intervals whose work is done, and with `give_up` all the others too."""
        self.queues.settle()
        waiting = self._waiting
        while waiting:
            start, stop = waiting[0].start, waiting[0].stop
            is_read = start.event is None and stop.event is None
            if not (is_read or give_up or len(waiting) > MOST_WAITING):
                break
            pair = waiting.popleft()
            needs_offset = start.device is None and stop.backlog_ms == math.inf
            if needs_offset and len(self._awaiting_offset) < MOST_WAITING:
                self._awaiting_offset.append(pair)
            else:
                self._judge(pair)
        if self._awaiting_offset and self.queues.is_settled and not self.queues.has_offsets:
            self.queues.mark()  # The script itself may never read a clock on an idle device.
        while self._awaiting_offset and (give_up or self.queues.has_offsets):
            self._judge(self._awaiting_offset.pop())

    def _read(self, clock: Clock, frame: FrameType | None) -> Any:
        value, at_ms = clock.real(), now_ms()
        stack = self.call_sites.stack(frame) if self._is_on else ()
        if not stack:
            return value
        site = stack[0]
        site.readings += 1
        self.readings += 1
        with self.queues.lock:
            if self._is_inside:
                return value
            self._is_inside = True
            try:
                mark = self.queues.mark()
                self._held.sweep()
                # The wrappers go in late, so that a sound script runs on plain torch.
                if self.queues.was_busy and not self._watches_waits:
                    self._watches_waits = True
                    watch_waits(self.queues.torch, self.queues)
            finally:
                self._is_inside = False
            reading = Reading(clock, 0, self.readings, stack, mark)
        self._overhead_ms += self.hook.overhead_ms
        self.hook.overhead_ms = 0.0
        reading.overhead_ms = self._overhead_ms
        self._overhead_ms += now_ms() - at_ms
        if not site.is_stop:  # Our own time goes before a start, and after a stop.
            reading.overhead_ms, at_ms, value = self._overhead_ms, now_ms(), clock.real()
        reading.value, mark.at_ms = value, at_ms
        return self._held.keep(value, reading)

    def _pair(self, one: Reading, other: Reading) -> None:
        start, stop = (one, other) if one.number < other.number else (other, one)
        if not self._is_on or start is stop or start.clock.family != stop.clock.family:
            return
        with self.queues.lock:
            if self._is_inside or start.number in stop.starts:
                return
            self._is_inside, began_ms = True, now_ms()
            try:
                stop.starts = (*stop.starts[-7:], start.number)
                self._add(start, stop)
                self._overhead_ms += now_ms() - began_ms
            finally:
                self._is_inside = False

    def _add(self, start: Reading, stop: Reading) -> None:
        begins, ends = start.stack[0], stop.stack[0]
        begins.was_paired = ends.was_paired = begins.is_start = True
        begins.is_stop, ends.is_stop = False, not ends.is_start
        if (timer := self.timers.get((start.stack, stop.stack))) is None:
            if len(self.timers) >= MOST_TIMERS:
                self.has_too_many_timers = True
                return
            timer = self.timers[start.stack, stop.stack] = TimerStats(start.stack, stop.stack)
        if start.clock is stop.clock:
            reads_ms = (stop.value - start.value) * stop.clock.unit_ms
        else:
            reads_ms = stop.value * stop.clock.unit_ms - start.value * start.clock.unit_ms
        passed_ms = reads_ms
        if stop.clock.tick_ms > FLOOR_MS:  # Windows has such clocks before Python 3.13.
            passed_ms = stop.mark.at_ms - start.mark.at_ms
            if misses_by_ticks(reads_ms, passed_ms):
                timer.tick_ms = stop.clock.tick_ms
        timer.overhead_ms += stop.overhead_ms - start.overhead_ms
        self._waiting.append(Pair(timer, start.mark, stop.mark, reads_ms, passed_ms))
        self.settle()

    def _judge(self, pair: Pair) -> None:
        timer, start, stop, reads_ms, passed_ms = pair
        seen = interval_between(start, stop, passed_ms)
        if not isinstance(seen, str):
            judged = judge(seen)
            timer.add(judged if passed_ms == reads_ms else with_coarse_reading(judged, reads_ms))
        else:
            queued = (mark.doubt == STREAMS or mark.busy is not None for mark in (start, stop))
            timer.add(JudgedInterval(seen, reads_ms, None, None, None, *queued))
        if seen == STREAMS:
            timer.devices.update(self.queues.chains)
        timer.devices.update(m.busy.device_index for m in (start, stop) if m.busy is not None)
        self.intervals += 1
