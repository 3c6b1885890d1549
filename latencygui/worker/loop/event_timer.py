"""Times each call with device events, which are pooled and read late so that they never block."""

from collections import deque
from typing import Any

from latencygui.protocol import ring as slots
from latencygui.protocol.ring import Ring
from latencygui.worker.devices.base import Device


class EventTimer:
    def __init__(self, device: Device, ring: Ring) -> None:
        self._device = device
        self._counters = ring.counters
        self._event_ms = ring.rows["event_ms"]
        self._queued = ring.rows["queued"]
        self._free: list[tuple[Any, Any]] = []
        self._pending: deque[tuple[Any, Any]] = deque()

    def pair(self) -> tuple[Any, Any]:
        if self._free:
            return self._free.pop()
        return self._device.new_event(), self._device.new_event()

    def add(self, pair: tuple[Any, Any]) -> None:
        """Takes over the events of the row just written."""
        self._pending.append(pair)
        self.settle()
        if self._pending:  # so that row is not yet published
            row = (self._counters[slots.WRITTEN] - 1) % slots.CAPACITY
            self._queued[row] = min(len(self._pending), slots.MOST_QUEUED)

    def settle(self) -> None:
        """Publishes the times of the calls that have finished."""
        pending, row = self._pending, self._counters[slots.SETTLED]
        while pending and pending[0][1].query():
            start, end = pair = pending.popleft()
            self._event_ms[row % slots.CAPACITY] = start.elapsed_time(end)
            self._free.append(pair)
            row += 1
        self._counters[slots.SETTLED] = row
