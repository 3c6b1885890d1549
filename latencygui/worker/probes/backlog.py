"""Watches an unsynchronized loop's queue through one marker a second.

The markers give the cost of a stretch of calls without a synchronize, and tell when a slow
model has queued so much that the loop must be held back.
"""

from __future__ import annotations

import time
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from latencygui.records.recording import Stretch
from latencygui.worker.devices.base import Device

SECOND_NS = 1_000_000_000
LIMIT_NS = 8 * SECOND_NS  # under the promised 10 s, since the cost is only an estimate
# Calls allowed in the queue while nothing is known of their cost. More than a GPU takes of a
# typical network, so that the illusion keeps its own knee.
BLIND_CALLS = 16


@dataclass
class _Marker:
    event: Any
    calls: int  # launched before it
    recorded_ns: int
    clean: bool = True  # false if the device may have stood idle before it, because of us


class Backlog:
    def __init__(
        self, device: Device, report: Callable[[Stretch], None], cost_ms: float | None
    ) -> None:
        self._device = device
        self._stream = device.stream()
        self._report = report
        self._cost_ns = None if cost_ms is None else cost_ms * 1e6
        self._pending: deque[_Marker] = deque()

    def begin(self, calls: int) -> None:
        """The queue is empty, and `calls` calls lie behind."""
        self._done = self._mark(calls)
        self._done_ns = self._done.recorded_ns
        self._next_mark_ns = 0  # right after the next call, which is thus counted apart

    def end(self, calls: int) -> None:
        """Wait for the queue, and report the calls since the last marker."""
        if calls > self._newest.calls:
            self._pending.append(self._mark(calls))
        self._device.synchronize()
        now = time.perf_counter_ns()
        while self._pending:
            self._finish(self._pending.popleft(), now)

    def is_too_long(self, calls: int, now: int, held: bool = False) -> bool:
        if self._done.event is None:
            return self._check_without_events(calls, now)
        if now >= self._next_mark_ns and calls > self._newest.calls:
            self._pending.append(self._mark(calls, clean=not held))
            self._next_mark_ns = now + SECOND_NS
        while self._pending and self._pending[0].event.query():
            self._finish(self._pending.popleft(), now)
        waiting = calls - self._done.calls
        if self._cost_ns is None:
            return waiting >= BLIND_CALLS
        if self._pending and now - self._pending[0].recorded_ns > LIMIT_NS:
            return True
        return waiting * self._cost_ns - (now - self._done_ns) > LIMIT_NS

    @property
    def _newest(self) -> _Marker:
        return self._pending[-1] if self._pending else self._done

    def _check_without_events(self, calls: int, now: int) -> bool:
        """Only a synchronize can tell how far such a device has got."""
        waiting = calls - self._done.calls
        if self._cost_ns is None:
            due = waiting >= BLIND_CALLS or calls == 1
        else:
            due = waiting * self._cost_ns > LIMIT_NS or now - self._done_ns > LIMIT_NS
        if due and waiting:
            self.end(calls)
            self.begin(calls)
            return True
        return False

    def _mark(self, calls: int, clean: bool = True) -> _Marker:
        event = self._device.new_event()
        if event is not None:
            event.record(self._stream)
        return _Marker(event, calls, time.perf_counter_ns(), clean)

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
        if marker.clean and before.clean:
            self._report(Stretch(before.calls, calls, ms, lag_ms))
        self._done, self._done_ns = marker, max(finished_ns, marker.recorded_ns)
