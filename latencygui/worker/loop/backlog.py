"""Watches an unsynchronized loop's queue through one marker for each second of work.

The markers give the cost of a stretch of calls without a synchronize, and tell when a slow
model has queued so much that the loop must be held back.
"""

import time
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from latencygui.records.recording import Stretch
from latencygui.worker.devices.base import Device
from latencygui.worker.loop.parking import NEVER

SECOND_NS = 1_000_000_000
LIMIT_NS = 8 * SECOND_NS  # under the promised 10 s, since the cost is only an estimate
# Calls allowed in the queue while nothing is known of their cost. More than a GPU takes of a
# typical network, so that the illusion keeps its own knee.
BLIND_CALLS = 16
POLL_S = 0.001


@dataclass
class _Marker:
    event: Any
    calls: int  # launched before it
    recorded_ns: int


class Backlog:
    def __init__(
        self, device: Device, report: Callable[[Stretch], None], cost_ms: float | None
    ) -> None:
        self._device = device
        self._stream = device.stream()
        self._report = report
        self._cost_ns = None if cost_ms is None else cost_ms * 1e6
        self._pending: deque[_Marker] = deque()
        self.end_ns = NEVER  # when the queue is to be empty, for the run to end in time

    @property
    def cost_ms(self) -> float:
        return (self._cost_ns or 0) / 1e6

    @property
    def shortest_hold_ns(self) -> int:
        """Returns the shortest wait that is a hold, and not a look at how far the device is."""
        return LIMIT_NS // 8 if self._done.event is None else int(3 * POLL_S * 1e9)

    def begin(self, calls: int) -> None:
        """Starts a stretch. The queue must be empty, with `calls` calls behind it."""
        self._done = self._mark(calls)
        self._done_ns = self._done.recorded_ns
        self._next_mark_ns = 0  # right after the next call, which is thus counted apart

    def end(self, calls: int) -> None:
        """Waits for the queue, and reports the calls since the last marker."""
        self._mark_newest(calls)
        self._device.synchronize()
        now = time.perf_counter_ns()
        while self._pending:
            self._finish(self._pending.popleft(), now)

    def is_too_long(self, calls: int, now: int) -> bool:
        if self._done.event is None:
            # Only a synchronize can tell how far such a device has got.
            is_unsure = self._cost_ns is None or now - self._done_ns > LIMIT_NS
        else:
            unmarked_ns = (calls - self._newest.calls) * (self._cost_ns or 0)
            if now >= self._next_mark_ns or unmarked_ns >= SECOND_NS:
                self._mark_newest(calls)
                self._next_mark_ns = now + SECOND_NS
            while self._pending and self._pending[0].event.query():
                self._finish(self._pending.popleft(), now)
            is_unsure = bool(self._pending) and now - self._pending[0].recorded_ns > LIMIT_NS
        waiting = calls - self._done.calls
        if not waiting or is_unsure:
            return waiting > 0
        if self._cost_ns is None:
            return waiting >= BLIND_CALLS
        return waiting * self._cost_ns - (now - self._done_ns) > min(LIMIT_NS, self.end_ns - now)

    def wait_a_moment(self, calls: int) -> None:
        """Holds the loop for one step, behind a marker that shows if the device runs dry."""
        if self._done.event is None:
            self.end(calls)
        else:
            self._mark_newest(calls)
            time.sleep(POLL_S)

    def resume(self, calls: int) -> None:
        """Ends a hold, so that no stretch includes time in which we left the device idle."""
        if not self._pending or self._pending[-1].event.query():
            self.end(calls)
            self.begin(calls)

    @property
    def _newest(self) -> _Marker:
        return self._pending[-1] if self._pending else self._done

    def _mark_newest(self, calls: int) -> None:
        if calls > self._newest.calls:
            self._pending.append(self._mark(calls))

    def _mark(self, calls: int) -> _Marker:
        event = self._device.new_event()
        if event is not None:
            event.record(self._stream)
        return _Marker(event, calls, time.perf_counter_ns())

    def _finish(self, marker: _Marker, now: int) -> None:
        before = self._done
        calls = marker.calls - before.calls
        if marker.event is None:
            ms = (now - before.recorded_ns) / 1e6
        else:
            ms = before.event.elapsed_time(marker.event)
        # Reckoned on the device's clock, since a blocked loop sees a marker late.
        finished_ns = min(now, self._done_ns + int(ms * 1e6))
        lag_ms = max(0, finished_ns - marker.recorded_ns) / 1e6
        if before.calls > 0:
            self._cost_ns = ms * 1e6 / calls
        elif self._cost_ns is None:
            self._cost_ns = lag_ms * 1e6  # the host's share of a first call is not queued work
        self._report(Stretch(before.calls, calls, ms, lag_ms))
        self._done, self._done_ns = marker, max(finished_ns, marker.recorded_ns)
