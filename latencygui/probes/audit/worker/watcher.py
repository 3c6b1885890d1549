"""Takes the script's clock readings, and turns its subtractions into judged intervals."""

import math
import os
import sys
from collections import deque
from types import FrameType
from typing import Any

from latencygui.probes.audit.worker.arithmetic import Hook
from latencygui.probes.audit.worker.clocks import Clock, Readings, Stamp, replace_clocks
from latencygui.probes.audit.worker.queues import Mark, Queues, interval, now_ms
from latencygui.probes.audit.worker.sources import Source, Sources, Stack
from latencygui.probes.audit.worker.timers import Timer
from latencygui.probes.audit.worker.torch_hooks import TorchFinder, watch_waits
from latencygui.probes.audit.worker.verdict import (
    FLOOR_MS,
    STREAMS,
    Judged,
    as_read,
    judge,
    misses_by_ticks,
)

MOST_TIMERS = 200
MOST_WAITING = 4096
Pair = tuple[Timer, Mark, Mark, float, float]  # then what was read, and what really passed, in ms


class Watcher:
    def __init__(self, script: Source) -> None:
        self.sources = Sources(script)
        self.queues = Queues()
        self.timers: dict[tuple[Stack, Stack], Timer] = {}
        self.readings = self.intervals = 0
        self.has_too_many_timers = False
        self._readings = Readings()
        self.hook = Hook(self._readings, self._pair)
        self._overhead_ms = 0.0
        self._is_on = True
        self._is_inside = False  # a signal handler or a finalizer may read a clock under us
        self._watches_waits = False
        self._waiting: deque[Pair] = deque()
        self._untied: list[Pair] = []  # these began before the script used the device

    def install(self) -> None:
        replace_clocks(self._read)
        self.hook.install()
        sys.meta_path.insert(0, TorchFinder(self.queues))
        if hasattr(os, "register_at_fork"):
            os.register_at_fork(after_in_child=self.switch_off)

    def switch_off(self) -> None:
        self._is_on = False

    def settle(self, for_good: bool = False) -> None:
        """Judge the intervals whose work is done; `for_good` gives up on the others."""
        self.queues.settle()
        waiting = self._waiting
        while waiting:
            _, start, stop, _, _ = waiting[0]
            is_read = start.event is None and stop.event is None
            if not (is_read or for_good or len(waiting) > MOST_WAITING):
                break
            pair = waiting.popleft()
            needs_tie = start.device is None and stop.backlog_ms == math.inf
            if needs_tie and len(self._untied) < MOST_WAITING:
                self._untied.append(pair)
            else:
                self._judge(pair)
        if self._untied and self.queues.is_settled and not self.queues.is_tied:
            self.queues.mark()  # the script itself may never read a clock on an idle device
        while self._untied and (for_good or self.queues.is_tied):
            self._judge(self._untied.pop())

    def _read(self, clock: Clock, frame: FrameType | None) -> Any:
        value, at_ms = clock.real(), now_ms()
        stack = self.sources.stack(frame) if self._is_on else ()
        if not stack:
            return value
        place = stack[0]
        place.readings += 1
        self.readings += 1
        with self.queues.lock:
            if self._is_inside:
                return value
            self._is_inside = True
            try:
                mark = self.queues.mark()
                self._readings.sweep()
                if self.queues.was_busy and not self._watches_waits:
                    self._watches_waits = True  # late, so a sound script runs on plain torch
                    watch_waits(self.queues.torch, self.queues)
            finally:
                self._is_inside = False
            stamp = Stamp(clock, 0, self.readings, stack, mark)
        self._overhead_ms += self.hook.overhead_ms
        self.hook.overhead_ms = 0.0
        stamp.overhead_ms = self._overhead_ms
        self._overhead_ms += now_ms() - at_ms
        if not place.is_stop:  # our own time goes before a start, and after a stop
            stamp.overhead_ms, at_ms, value = self._overhead_ms, now_ms(), clock.real()
        stamp.value, mark.at_ms = value, at_ms
        return self._readings.keep(value, stamp)

    def _pair(self, one: Stamp, other: Stamp) -> None:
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

    def _add(self, start: Stamp, stop: Stamp) -> None:
        begins, ends = start.stack[0], stop.stack[0]
        begins.was_paired = ends.was_paired = begins.is_start = True
        begins.is_stop, ends.is_stop = False, not ends.is_start
        if (timer := self.timers.get((start.stack, stop.stack))) is None:
            if len(self.timers) >= MOST_TIMERS:
                self.has_too_many_timers = True
                return
            timer = self.timers[start.stack, stop.stack] = Timer(start.stack, stop.stack)
        if start.clock is stop.clock:
            reads_ms = (stop.value - start.value) * stop.clock.unit_ms
        else:
            reads_ms = stop.value * stop.clock.unit_ms - start.value * start.clock.unit_ms
        passed_ms = reads_ms
        if stop.clock.tick_ms > FLOOR_MS:  # as on Windows before Python 3.13
            passed_ms = stop.mark.at_ms - start.mark.at_ms
            if misses_by_ticks(reads_ms, passed_ms):
                timer.tick_ms = stop.clock.tick_ms
        timer.overhead_ms += stop.overhead_ms - start.overhead_ms
        self._waiting.append((timer, start.mark, stop.mark, reads_ms, passed_ms))
        self.settle()

    def _judge(self, pair: Pair) -> None:
        timer, start, stop, reads_ms, passed_ms = pair
        seen = interval(start, stop, passed_ms)
        if not isinstance(seen, str):
            timer.add(judge(seen) if passed_ms == reads_ms else as_read(judge(seen), reads_ms))
        else:
            queued = (mark.doubt == STREAMS or mark.busy is not None for mark in (start, stop))
            timer.add(Judged(seen, reads_ms, None, None, None, *queued))
        if seen == STREAMS:
            timer.devices.update(self.queues.chains)
        timer.devices.update(m.busy.device_index for m in (start, stop) if m.busy is not None)
        self.intervals += 1
