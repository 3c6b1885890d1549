"""Runs the user's loop, with a clock reading between its lines."""

import contextlib
import gc
import math
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from latencygui.protocol import ring as slots
from latencygui.protocol.ring import Ring
from latencygui.protocol.wire import Message
from latencygui.records.plain import to_plain
from latencygui.records.recording import Stretch
from latencygui.records.samples import AFTER_HOLD, AFTER_PAUSE, GC_RAN
from latencygui.records.settings import Limits
from latencygui.worker.loop.backlog import Backlog
from latencygui.worker.loop.event_timer import EventTimer
from latencygui.worker.loop.parking import NEVER, ParkSchedule
from latencygui.worker.loop.run_observer import RunObserver
from latencygui.worker.timing.caller import Caller
from latencygui.worker.timing.outputs import as_next_input, fed_back, read_value

CHECK_EVERY_NS = 20_000_000  # the ring holds over 100 ms of the fastest loop
LOOK_EVERY_NS = 1_000_000_000
LOOK_AFTER_CALLS = 20  # a look may call the model, and must not use up its warm-up
LOOK_AFTER_REQUESTS = 3  # each of which runs the model many times
POLL_S = 0.01
SHORT_RUN_S = 2.0  # a shorter one cannot spare the time for a look, which gets SHORT_LOOK_S on top
SHORT_LOOK_S = 1.0
LAST_PART = 0.1  # of a run's time: a hold that reaches it ends the run


@dataclass(frozen=True)
class Link:
    """Connects the loop to the engine."""

    ring: Ring
    send: Callable[[Message], None]
    park: Callable[[], None]  # returns when the engine and the window have done their work


class TimedLoop:
    def __init__(
        self,
        caller: Caller,
        link: Link,
        observer: RunObserver,
        limits: Limits,
        park_every_s: float | None = None,
        known_cost_ms: float | None = None,
    ) -> None:
        conditions, device = caller.conditions, caller.device
        self._caller = caller
        self._device = device
        self._link = link
        self._observer = observer
        self._counters = link.ring.counters
        self._limits = limits
        self._parks = ParkSchedule(park_every_s)
        self._events = EventTimer(device, link.ring) if conditions.is_on("cuda_events") else None
        self._backlog = None
        if not conditions.stopwatch_is_true:
            self._backlog = Backlog(device, self._report_stretch, known_cost_ms)
        self._flags = 0
        self._paused_ns = 0
        self._deadline_ns = NEVER  # of the run; a pause or a park moves it
        self._end_ns = NEVER  # of its calls, which leave time for a look that is still to come
        self._look_ns = NEVER

    def run(self) -> tuple[str, float]:
        """Returns the outcome and the wall time in ms, from drained queue to drained queue."""
        caller = self._caller
        caller.begin()
        self._device.synchronize()
        gc.callbacks.append(self._note_collection)
        try:
            if self._backlog:
                self._backlog.begin(0)
            began = time.perf_counter_ns()
            with caller.pulse.step():
                output = self._iterate()
                self._drain()
            # What is only found from here on was not put back between the run's calls.
            caller.on_new_conditions = lambda conditions: None
            wall_ms = (time.perf_counter_ns() - began - self._paused_ns) / 1e6
            self._observer.between_calls(self._counters[slots.WRITTEN], self._last_call_ms())
            self._look(output)
        finally:
            gc.callbacks.remove(self._note_collection)
            self._observer.tokens.close()
            with contextlib.suppress(RuntimeError):  # the device has failed
                caller.review(1)
                caller.restore_all_inputs()
        return "stopped" if self._counters[slots.REQUEST] == slots.STOP else "finished", wall_ms

    def _iterate(self) -> Any:
        """Calls the model until the run ends, and returns the last output."""
        # One flat function over locals: each lookup or call here would be charged to the model.
        device, caller = self._device, self._caller
        is_on, settings = caller.conditions.is_on, caller.conditions.settings
        model, may_wait = self._launcher(0), self._backlog is None
        restore_inputs = device.launcher(caller.restore_inputs, is_call=False)
        review = device.launcher(caller.review, is_call=False)
        feed = device.launcher(as_next_input, is_call=False) if settings.feedback else None
        variants = list(caller.variants)
        variant_count = len(variants)
        synchronize = device.synchronize if is_on("synchronize") else None
        empty_cache = device.empty_cache if is_on("empty_cache") else None
        read_output, idle_ns = settings.read_output, int(settings.idle_ms * 1e6)
        events, backlog, stream = self._events, self._backlog, device.stream()
        counters, memory = self._counters, self._link.ring.memory
        write, row_bytes, clock = slots.ROW.pack_into, slots.ROW.size, time.perf_counter_ns
        offset, capacity, nan = slots.HEADER_BYTES, slots.CAPACITY, math.nan
        written, settled, request = slots.WRITTEN, slots.SETTLED, slots.REQUEST
        last, parks = self._limits.iterations or NEVER, self._parks
        calls, check_ns, doubled = 0, 0, 1
        queued = 0 if events else -1

        while True:
            args, kwargs = variants[calls % variant_count]
            if caller.changes_inputs and calls:
                restore_inputs(may_wait)
            if events:
                start, end = pair = events.pair()
            if synchronize:
                synchronize()
            if events:
                start.record(stream)
            t0 = clock()
            output = model(*args, **kwargs)
            t1 = clock()
            if events:
                end.record(stream)
            if synchronize:
                synchronize()
            t2 = clock()
            if read_output:
                read_value(device.result(output))
            if empty_cache:
                empty_cache()
            t3 = clock()

            flags, self._flags = self._flags, 0
            write(memory, offset + calls % capacity * row_bytes, t0, t1, t2, t3, nan, queued, flags)
            if feed:
                variants[calls % variant_count] = fed_back(feed, output, args, kwargs)
            calls += 1
            counters[written] = calls
            if events:
                events.add(pair)
            else:
                counters[settled] = calls

            if calls == doubled:
                doubled *= 2
                review(calls, may_wait)
                model = self._launcher(calls)
                if calls > 1:
                    self._observer.note_memory(calls)
            if calls >= last:
                return output
            if backlog and backlog.is_too_long(calls, t3) and not self._hold(backlog, calls):
                return output
            if idle_ns:
                self._sleep(idle_ns)
            if t3 >= check_ns or calls >= parks.next_call or counters[request] or idle_ns:
                if not self._may_continue(calls, output):
                    return output
                if calls >= variant_count:  # until then each new shape may compile, however fast
                    check_ns = min(clock() + CHECK_EVERY_NS, self._end_ns)

    def _launcher(self, calls: int) -> Callable[..., Any]:
        return self._device.launcher(self._observer.tokens.timed(self._caller.call, calls))

    def _may_continue(self, calls: int, output: Any) -> bool:
        counters, now = self._counters, time.perf_counter_ns()
        self._observer.between_calls(calls, self._last_call_ms())
        if calls == 1:
            self._look_ns = now + LOOK_EVERY_NS
            if self._limits.seconds is not None:
                self._deadline_ns = now + int(min(self._limits.seconds * 1e9, NEVER))
        if now >= self._plan_end():
            return False
        if counters[slots.REQUEST] == slots.PAUSE:
            self._stand_still(self._wait_while_paused)
        elif self._parks.is_due(calls, now):
            if self._backlog is None or self._device.is_idle():
                self._stand_still(self._link.park)
            else:  # the device has work to get on with, so painting costs it nothing
                self._link.send({"type": "parked"})
                self._parks.plan(calls, now, now)
        fewest = LOOK_AFTER_REQUESTS if self._observer.tokens.generates else LOOK_AFTER_CALLS
        if now >= self._look_ns and calls >= fewest and self._observer.wants_to_look:
            # With work queued, the look waits for the run's end: a drain would undo the illusion.
            if self._backlog is None or self._device.is_idle():
                deadline_ns = self._deadline_ns
                self._stand_still(lambda: self._look(output))
                self._deadline_ns = deadline_ns
            self._look_ns = time.perf_counter_ns() + LOOK_EVERY_NS
        if self._ring_is_filling():
            self._stand_still(self._wait_for_room)
        return counters[slots.REQUEST] != slots.STOP and time.perf_counter_ns() < self._plan_end()

    def _plan_end(self) -> int:
        seconds, look_s = self._limits.seconds or 0, self._observer.look_duration_s(self._cost_ms())
        is_affordable = seconds >= max(SHORT_RUN_S, 2 * look_s)
        self._end_ns = self._deadline_ns - (int(look_s * 1e9) if is_affordable else 0)
        if self._backlog:
            self._backlog.end_ns = self._end_ns
        return self._end_ns

    def _look(self, output: Any) -> None:
        """Has the observer check the values and run the separate pass, which is called a look."""
        seconds = self._limits.seconds or math.inf
        budget_s = min(seconds / 2, (self._deadline_ns - time.perf_counter_ns()) / 1e9)
        budget_s = SHORT_LOOK_S if seconds < SHORT_RUN_S else budget_s
        self._observer.look(self._counters[slots.WRITTEN], output, self._cost_ms(), budget_s)

    def _cost_ms(self) -> float:
        """Estimates a call's cost. It is 0 after the first, which says little of the others."""
        if self._backlog:
            return self._backlog.cost_ms
        return self._last_call_ms(until=2) if self._counters[slots.WRITTEN] > 1 else 0.0

    def _last_call_ms(self, until: int = 1) -> float:
        stamps = self._link.ring.rows["t"][(self._counters[slots.WRITTEN] - 1) % slots.CAPACITY]
        return float(stamps[until] - stamps[0]) / 1e6

    def _stand_still(self, wait: Callable[[], None]) -> None:
        self._drain()
        began = time.perf_counter_ns()
        with self._caller.pulse.step(is_users_code=False):
            wait()
        if self._backlog:
            self._backlog.begin(self._counters[slots.WRITTEN])
        now = time.perf_counter_ns()
        self._paused_ns += now - began
        self._deadline_ns += now - began
        self._parks.plan(self._counters[slots.WRITTEN], began, now)
        self._flags = AFTER_PAUSE

    def _wait_while_paused(self) -> None:
        self._link.send({"type": "paused"})
        while self._counters[slots.REQUEST] == slots.PAUSE:
            time.sleep(POLL_S)
        self._link.send({"type": "resumed"})

    def _ring_is_filling(self) -> bool:
        return self._counters[slots.WRITTEN] - self._counters[slots.TAKEN] > slots.CAPACITY // 2

    def _wait_for_room(self) -> None:
        while self._ring_is_filling() and self._counters[slots.REQUEST] != slots.STOP:
            self._link.park()

    def _hold(self, backlog: Backlog, calls: int) -> bool:
        """Waits until the backlog is short enough. Returns whether the run is to go on."""
        began = now = time.perf_counter_ns()
        last_part_ns = backlog.end_ns - LAST_PART * (self._limits.seconds or 0) * 1e9
        while not self._counters[slots.REQUEST] and backlog.is_too_long(calls, now):
            backlog.wait_a_moment(calls)
            if self._events:
                self._events.settle()
            if (now := time.perf_counter_ns()) >= last_part_ns:
                if now - began > backlog.end_ns - last_part_ns:
                    self._observer.note_last_hold(calls, (now - began) / 1e6)
                return False
        backlog.resume(calls)
        self._flags |= AFTER_HOLD if now - began > backlog.shortest_hold_ns else AFTER_PAUSE
        return True

    def _sleep(self, duration_ns: int) -> None:
        """Sleeps for an idle gap, in pieces so that Stop need not wait for it."""
        until = time.perf_counter_ns() + duration_ns
        while not self._counters[slots.REQUEST] and (left := until - time.perf_counter_ns()) > 0:
            time.sleep(min(left / 1e9, 0.25))

    def _drain(self) -> None:
        if self._backlog:
            self._backlog.end(self._counters[slots.WRITTEN])
        self._device.synchronize()
        if self._events:
            self._events.settle()

    def _report_stretch(self, stretch: Stretch) -> None:
        self._link.send({"type": "stretch", "stretch": to_plain(stretch)})

    def _note_collection(self, phase: str, info: dict[str, int]) -> None:
        self._flags |= GC_RAN
        self._observer.note_collection(phase, self._counters[slots.WRITTEN])
