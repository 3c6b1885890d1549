"""Turns the pairs of readings that the script makes into judged intervals."""

import math
from collections import deque
from typing import NamedTuple

from latencygui.probes.audit.worker.builtin_clocks import EVENTS
from latencygui.probes.audit.worker.call_sites import Stack
from latencygui.probes.audit.worker.clocks import CPU_CLOCKS, Reading
from latencygui.probes.audit.worker.deferred.work import Work, with_deferred
from latencygui.probes.audit.worker.first_call import FirstCalls
from latencygui.probes.audit.worker.queues import QueueMark, beside_events, interval_between, now_ms
from latencygui.probes.audit.worker.readings import Readings
from latencygui.probes.audit.worker.timer_stats import TimerStats
from latencygui.probes.audit.worker.verdict import (
    FLOOR_MS,
    STREAMS,
    JudgedInterval,
    judge,
    misses,
    with_reading,
)

MOST_TIMERS = 200
MOST_WAITING = 4096


class Pair(NamedTuple):
    """Holds two readings that the script has subtracted, until their work is done."""

    timer: TimerStats
    start: QueueMark
    stop: QueueMark
    reads_ms: float
    passed_ms: float  # what really passed, which a coarse clock or a CPU clock does not read
    unrun: list[Work]
    stream: object  # of the stop, if the two are CUDA events


class ClockWatcher:
    def __init__(self, readings: Readings, first_calls: FirstCalls) -> None:
        self.readings, self.queues, self.first_calls = readings, readings.queues, first_calls
        self.timers: dict[tuple[Stack, Stack, int | None], TimerStats] = {}
        self.intervals = 0
        self.has_too_many_timers = False
        self._waiting: deque[Pair] = deque()
        self._awaiting_offset: list[Pair] = []  # These began before the device was used.
        self._awaiting_work: deque[Pair] = deque()

    def pair(
        self,
        one: Reading,
        other: Reading,
        reads_ms: float | None = None,
        calls: int | None = None,
        is_trial: bool = False,
    ) -> TimerStats | None:
        """Notes an interval, which timeit fills with `calls`. Only the longest trials count."""
        start, stop = (one, other) if one.number < other.number else (other, one)
        readings = self.readings
        if start.number == stop.number or start.scale.family != stop.scale.family:
            return None
        with self.queues.lock:
            if readings.is_inside or not readings.is_on:
                return None
            readings.is_inside, began_ms = True, now_ms()
            try:
                timer = self._timer(start, stop, calls, is_trial)
                if timer and start.number not in stop.starts:
                    stop.starts = (*stop.starts[-7:], start.number)
                    self._add(timer, start, stop, reads_ms)
                readings.overhead_ms += now_ms() - began_ms
                return timer
            finally:
                readings.is_inside = False

    def settle(self, give_up: bool = False) -> None:
        """Judges the intervals whose work is done, and with `give_up` all the others too."""
        self._settle_queued(give_up)
        for _ in range(len(self._awaiting_work)):
            pair = self._awaiting_work.popleft()
            if give_up or all(work.is_settled for work in pair.unrun):
                self._add_judged(pair)
            else:
                self._awaiting_work.append(pair)

    def _settle_queued(self, give_up: bool = False) -> None:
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

    def _timer(
        self, start: Reading, stop: Reading, calls: int | None, is_trial: bool
    ) -> TimerStats | None:
        begins, ends = start.stack[0], stop.stack[0]
        begins.is_start, begins.is_stop = True, False
        ends.is_stop = not ends.is_start
        for stack in (start.stack, stop.stack):
            self.readings.uses[stack].was_paired = True
        key = (start.stack, stop.stack, None if is_trial else calls)
        if (timer := self.timers.get(key)) and (calls or 0) <= (timer.calls or 0):
            return timer if calls == timer.calls else None
        if not timer and len(self.timers) >= MOST_TIMERS:
            self.has_too_many_timers = True
            return None
        timer = self.timers[key] = TimerStats(start.stack, stop.stack, stop.scale.family, calls)
        return timer

    def _add(self, timer: TimerStats, start: Reading, stop: Reading, reads: float | None) -> None:
        scale = stop.scale
        if reads is not None:
            reads_ms = abs(reads)
        elif start.scale.unit_ms == scale.unit_ms:
            reads_ms = (stop.value - start.value) * scale.unit_ms
        else:
            reads_ms = stop.value * scale.unit_ms - start.value * start.scale.unit_ms
        passed_ms, tick_ms = reads_ms, max(start.scale.tick_ms, scale.tick_ms)
        # Rounding makes a clock coarse, and Windows has such clocks before Python 3.13.
        if tick_ms > FLOOR_MS or scale.family in CPU_CLOCKS:
            passed_ms = stop.mark.at_ms - start.mark.at_ms
            if misses(reads_ms, passed_ms) and scale.family not in CPU_CLOCKS:
                timer.tick_ms = tick_ms
        timer.overhead_ms += stop.overhead_ms - start.overhead_ms
        self.first_calls.add(timer, start, stop, reads_ms)
        unrun = [work for work in stop.unrun if work.made_ms >= start.mark.at_ms]
        pair = Pair(timer, start.mark, stop.mark, reads_ms, passed_ms, unrun, stop.stream)
        self._waiting.append(pair)
        self._settle_queued()

    def _judge(self, pair: Pair) -> None:
        if not pair.unrun:
            self._add_judged(pair)
            return
        self._awaiting_work.append(pair)
        if len(self._awaiting_work) > MOST_WAITING:
            self._add_judged(self._awaiting_work.popleft())

    def _add_judged(self, pair: Pair) -> None:
        timer, start, stop, reads_ms, passed_ms, unrun, stream = pair
        if timer.clock == EVENTS.family:
            seen = beside_events(start, stop, reads_ms, stream)
        else:
            seen = interval_between(start, stop, passed_ms)
        if not isinstance(seen, str):
            judged = judge(seen)
            if passed_ms != reads_ms:
                judged = with_reading(judged, reads_ms, is_cpu=timer.clock in CPU_CLOCKS)
        else:
            at_start, at_stop = (m.doubt == STREAMS or m.busy is not None for m in (start, stop))
            judged = JudgedInterval(seen, reads_ms, None, None, None, at_start, at_stop)
        if unrun:
            judged = with_deferred(judged, unrun, timer.start, timer.stop, stop.at_ms)
        timer.add(judged)
        if seen == STREAMS:
            timer.devices.update(self.queues.chains)
        timer.devices.update(m.busy.device_index for m in (start, stop) if m.busy is not None)
        self.intervals += 1
