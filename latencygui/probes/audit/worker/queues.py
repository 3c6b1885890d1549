"""Marks the device's queue at each clock reading, and reads the marks late so as never to wait.

All the events of one device form a chain, which puts them on one clock. A mark made on an
idle device is reached at once, and so ties that clock to the host's.
"""

import math
import threading
from collections import deque
from dataclasses import dataclass, field
from time import perf_counter
from typing import Any

from latencygui.probes.audit.worker.verdict import FOREIGN, STREAMS, UNMARKED, Interval
from latencygui.worker.script.torch_hooks import has_foreign_queue

MOST_MARKS = 256  # Events take room in the launch queue, and a full one would block the script.


def now_ms() -> float:
    return perf_counter() * 1e3


@dataclass
class Wait:
    """Stands for a thread's next call that waits for the device, and is filled in afterwards."""

    began_ms: float = math.inf
    ended_ms: float = math.inf


@dataclass
class ClockOffset:
    """Holds the host's clock minus an `EventChain`'s. Marks share it, as it may be learnt later."""

    ms: float | None = None


@dataclass
class EventChain:
    last: Any = None  # the newest event that has been read
    ms: float = 0.0
    offset: ClockOffset = field(default_factory=ClockOffset)
    free: list[Any] = field(default_factory=list)


@dataclass(slots=True)
class QueueMark:
    at_ms: float = 0.0  # when the script's clock was read
    doubt: str | None = None
    busy: Any = None  # the stream that had work queued
    device: int | None = None
    event: Any = None  # until it has been read
    recorded_ms: float = 0.0
    chain_ms: float = 0.0
    offset: ClockOffset | None = None
    wait: Wait | None = None

    @property
    def reached_ms(self) -> float:
        """Returns when the device came to this mark, on the chain's clock."""
        # An idle device was ready at the reading, and not only at our event.
        return self.chain_ms + (self.at_ms - self.recorded_ms if self.busy is None else 0.0)

    @property
    def backlog_ms(self) -> float:
        if self.busy is None:
            return 0.0
        if self.offset is None or self.offset.ms is None:
            return math.inf
        return max(0.0, self.chain_ms + self.offset.ms - self.at_ms)


def interval_between(start: QueueMark, stop: QueueMark, reads_ms: float) -> Interval | str:
    """Returns what happened between two marks, or the kind of doubt that hides it."""
    if doubt := start.doubt or stop.doubt:
        return doubt
    if start.busy is None and stop.busy is None:
        return Interval(reads_ms, reads_ms)
    if start.event is not None or stop.event is not None:
        return UNMARKED
    if start.busy is None and start.device != stop.device:  # The device was not yet in use.
        known = math.isfinite(stop.backlog_ms)
        return Interval(reads_ms, reads_ms + stop.backlog_ms) if known else UNMARKED
    both_busy = start.busy is not None and stop.busy is not None
    if start.device != stop.device or (both_busy and start.busy != stop.busy):
        return STREAMS
    device_ms = max(0.0, stop.reached_ms - start.reached_ms)
    backlog_ms = max(0.0, reads_ms - device_ms) if stop.busy is None else start.backlog_ms
    waited_ms = 0.0
    if start.wait and start.wait.ended_ms <= stop.at_ms and math.isfinite(backlog_ms):
        waited_ms = min(start.wait.ended_ms, start.at_ms + backlog_ms) - start.wait.began_ms
    return Interval(reads_ms, device_ms, backlog_ms, max(0.0, waited_ms))


def beside_events(
    start: QueueMark, stop: QueueMark, reads_ms: float, stream: Any
) -> Interval | str:
    """Returns what happened between two events of the script's, which see only their `stream`."""
    if stop.doubt:
        return stop.doubt
    if stop.busy is None or _key(stop.busy) == _key(stream):
        return Interval(reads_ms, reads_ms)
    if start.doubt or start.device is None or start.event is not None or stop.event is not None:
        return start.doubt or UNMARKED
    was_another_busy = start.busy is not None and _key(start.busy) != _key(stream)
    if was_another_busy or start.device != stop.device:
        return STREAMS
    return Interval(reads_ms, max(reads_ms, stop.reached_ms - start.reached_ms))


def _key(stream: Any) -> tuple[int, int]:
    return stream.device_index, stream.stream_id


class DeviceQueues:
    """Marks the queues of the script's GPUs. Hold `lock` to call `mark` or `settle`."""

    def __init__(self) -> None:
        self.lock = threading.RLock()
        self.torch: Any = None  # once the script has imported it
        self.captures = 0  # While a CUDA graph is captured, even a query would spoil it.
        self.was_busy = False
        self.chains: dict[int, EventChain] = {}
        self._unused_devices: list[int] | None = None
        self._streams: dict[tuple[int, int], Any] = {}
        self._latest: Any = None  # the stream last seen busy
        self._unread: deque[QueueMark] = deque()
        self._is_full = self._has_failed = False
        self._thread = threading.local()

    @property
    def is_settled(self) -> bool:
        return not self._unread

    @property
    def has_offsets(self) -> bool:
        return all(chain.offset.ms is not None for chain in self.chains.values())

    def note_stream(self, stream: Any) -> None:
        self._streams.setdefault(_key(stream), stream)

    def note_wait(self, began_ms: float) -> None:
        if wait := getattr(self._thread, "wait", None):
            wait.began_ms, wait.ended_ms, self._thread.wait = began_ms, now_ms(), None
            if not self.has_offsets:
                with self.lock:
                    self.mark()

    def mark(self, beside: Any = None) -> QueueMark:
        """Marks the busy stream. With `beside`, it marks only a busy one other than that."""
        torch = self.torch
        if has_foreign_queue(torch):
            return QueueMark(doubt=FOREIGN)
        if torch is None or not torch.cuda.is_initialized():
            return QueueMark()
        try:
            if self.captures or self._has_failed or torch.cuda.is_current_stream_capturing():
                return QueueMark(doubt=UNMARKED)
            return self._mark_cuda(torch, beside)
        except RuntimeError:  # The device's errors stick, so the script will meet this one too.
            self._give_up()
            return QueueMark(doubt=UNMARKED)

    def settle(self) -> None:
        """Reads the marks that the device has reached."""
        try:
            while self._unread and not self.captures and self._unread[0].event.query():
                self._read(self._unread[0])
                self._unread.popleft()
        except RuntimeError:
            self._give_up()

    def _mark_cuda(self, torch: Any, beside: Any) -> QueueMark:
        self._find_streams(torch)
        streams = [
            each for each in list(self._streams.values()) if each.device_index in self.chains
        ]
        if not streams:
            return QueueMark()
        busy = [stream for stream in streams if not stream.query()]
        if beside is not None and not (busy := [s for s in busy if _key(s) != _key(beside)]):
            return QueueMark()
        if len(busy) > 1:
            return QueueMark(doubt=STREAMS)
        if self._is_full or len(self._unread) >= MOST_MARKS:
            self.settle()
            # Resume only with room to spare, or no start would find its stop marked too.
            self._is_full = len(self._unread) > MOST_MARKS // 2
            if self._is_full:
                return QueueMark(doubt=UNMARKED)
        if busy:
            self._latest, self.was_busy = busy[0], True
            self._thread.wait = getattr(self._thread, "wait", None) or Wait()
        stream = streams[0] if self._latest is None else self._latest
        free = self.chains[stream.device_index].free
        event = free.pop() if free else torch.cuda.Event(enable_timing=True)
        event.record(stream)
        mark = QueueMark(recorded_ms=now_ms(), device=stream.device_index, event=event)
        if busy:
            mark.busy, mark.wait = stream, self._thread.wait
        self._unread.append(mark)
        return mark

    def _find_streams(self, torch: Any) -> None:
        if self._unused_devices is None:
            self._unused_devices = list(range(torch.cuda.device_count()))
        # Touching a device that the script has not used would create a context there.
        for index in list(filter(torch._C._cuda_hasPrimaryContext, self._unused_devices)):
            self._unused_devices.remove(index)
            self.chains[index] = EventChain()
            self.note_stream(torch.cuda.default_stream(index))
        for index in self.chains:
            self.note_stream(torch.cuda.current_stream(index))

    def _read(self, mark: QueueMark) -> None:
        assert mark.device is not None
        chain = self.chains[mark.device]
        if chain.last is not None:
            chain.ms += chain.last.elapsed_time(mark.event)
            chain.free.append(chain.last)
        chain.last, mark.event = mark.event, None
        offset_ms, known_ms = mark.recorded_ms - chain.ms, chain.offset.ms
        if mark.busy is None and known_ms is None:
            chain.offset.ms = offset_ms  # The marks before it share this object.
        elif mark.busy is None:
            chain.offset = ClockOffset(offset_ms)  # The two clocks drift apart.
        mark.chain_ms, mark.offset = chain.ms, chain.offset

    def _give_up(self) -> None:
        self._has_failed = True
        while self._unread:
            mark = self._unread.pop()
            mark.event, mark.doubt = None, UNMARKED
