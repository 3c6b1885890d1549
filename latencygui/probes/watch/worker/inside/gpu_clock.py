"""Records a CUDA event for each mark, and reads it late so that the script never waits."""

import contextlib
import threading
from collections import deque
from time import monotonic
from typing import Any

from latencygui.probes.watch.worker import channel as layout
from latencygui.worker.script.torch_hooks import has_foreign_queue, watch_captures, watch_streams

ORIGIN_NS = 10**15  # Another stream may reach its event earlier, and no time may be negative.
FIND_EVERY_S = 0.2  # with several contexts, where it is slow


class _Streams(threading.local):
    current: Any = None
    address = -1  # of that one
    left: tuple[Any, ...] = ()  # since the last mark; they may have been given work


class GpuClock:
    """Puts the events of one GPU on one clock, by the time from each to the next."""

    def __init__(self, times: memoryview) -> None:
        self.torch: Any = None  # once the script has imported it
        self.devices: list[int] = []  # that the script uses
        self.captures = 0
        self._times = times
        self._streams = _Streams()
        self._unread: deque[tuple[int, Any, tuple[Any, ...]]] = deque()
        self._raw_stream: Any = None
        self._free: list[Any] = []
        self._last: Any = None
        self._last_ms = 0.0
        self._reading = threading.RLock()
        self._is_reading = False
        self._spoilt: list[Any] = []  # After a GPU's error, freeing an event prints a warning.
        self._find_at = 0.0

    @property
    def backlog(self) -> int:
        """Counts the marks that the GPU had not reached when they were last read."""
        return len(self._unread)

    def attach(self, torch: Any) -> None:
        watch_streams(torch, self._note_new_stream)
        watch_captures(torch, self._begin_capture, self._end_capture)
        self._raw_stream = getattr(torch._C, "_cuda_getCurrentRawStream", None)
        self.torch = torch

    def mode(self, toggles: int) -> int:
        if has_foreign_queue(self.torch):
            return layout.USES_GPU | layout.HAS_UNSEEN_WORK
        if not self.devices:
            return 0
        # The events of two GPUs have no common clock.
        is_unseen = len(self.devices) > 1 and not toggles & layout.SYNCHRONIZES
        return layout.USES_GPU | toggles | (layout.HAS_UNSEEN_WORK if is_unseen else 0)

    def find_devices(self) -> None:
        torch = self.torch
        if torch is None or self.captures or not torch.cuda.is_initialized():
            return
        # Touching a device that the script has not used would create a context there.
        found = list(filter(torch._C._cuda_hasPrimaryContext, range(torch.cuda.device_count())))
        if len(found) > 1:  # A bare synchronize() leaves an empty context on the first one.
            if monotonic() < self._find_at:
                return
            self._find_at = monotonic() + FIND_EVERY_S
            used = [each for each in found if torch.cuda.memory_reserved(each)]
            found = used or self.devices
        if found != self.devices:
            with self._reading:
                self._give_up_on_unread()
                self.devices, self._streams, self._free, self._last = found, _Streams(), [], None

    def record(self, slot: int, on_idle_stream: bool = False) -> None:
        if self.captures:  # An event would become part of the graph.
            self._times[slot] = layout.UNCHANGED
            return
        streams, free = self._streams, self._free
        try:
            # Some ways of changing the stream pass by our hook.
            if self._raw_stream(self.devices[0]) != streams.address:
                self._note_new_stream()
            others = self._record_on_left_streams() if streams.left else ()
            event = free.pop() if free else self._new_event()
            event.record(self._new_stream() if on_idle_stream else streams.current)
        except (RuntimeError, IndexError):  # A GPU's errors stick, so the script meets them too.
            self._times[slot] = layout.LOST
            return
        self._unread.append((slot, event, others))

    def read_events(self) -> None:
        """Writes the time of each mark that the GPU has reached."""
        with self._reading:
            if self._is_reading:  # A signal handler or a finalizer has run under us.
                return
            self._is_reading, unread, times = True, self._unread, self._times
            try:
                while unread and not self.captures:
                    slot, event, others = unread[0]
                    if not event.query() or (others and not all(e.query() for e in others)):
                        break
                    ms = self._time_ms(event)
                    for other in others:
                        ms = max(ms, self._time_ms(other))
                    times[slot] = ORIGIN_NS + round(ms * 1e6)
                    unread.popleft()
            except RuntimeError:
                self._give_up_on_unread()
            finally:
                self._is_reading = False

    def synchronize(self) -> None:
        with contextlib.suppress(RuntimeError):
            for device in () if self.captures else self.devices:
                self.torch.cuda.synchronize(device)

    def empty_cache(self) -> None:
        with contextlib.suppress(RuntimeError):
            if not self.captures:
                self.torch.cuda.empty_cache()

    def _new_event(self) -> Any:
        # torch.cuda.Event adds only a Python frame to each method, which a mark cannot spare.
        return self.torch._C._CudaEventBase(enable_timing=True)

    def _new_stream(self) -> Any:
        return self.torch.cuda.Stream(self.devices[0])

    def _record_on_left_streams(self) -> tuple[Any, ...]:
        left, self._streams.left = self._streams.left, ()
        events = tuple(self._free.pop() if self._free else self._new_event() for _ in left)
        for event, stream in zip(events, left, strict=True):
            event.record(stream)
        return events

    def _time_ms(self, event: Any) -> float:
        if self._last is not None:
            self._last_ms += self._last.elapsed_time(event)
            self._free.append(self._last)
        self._last = event
        return self._last_ms

    def _give_up_on_unread(self) -> None:
        while self._unread:
            slot, event, others = self._unread.popleft()
            self._times[slot] = layout.LOST
            self._spoilt += (event, *others)

    def _note_new_stream(self) -> None:
        if self.devices and not self.captures:
            streams, stream = self._streams, self.torch.cuda.current_stream(self.devices[0])
            used = (each for each in (*streams.left, streams.current) if each is not None)
            others = {each.cuda_stream: each for each in used}
            others.pop(stream.cuda_stream, None)
            streams.current, streams.address = stream, stream.cuda_stream
            streams.left = tuple(others.values())

    def _begin_capture(self) -> None:
        with self._reading:
            self.captures += 1

    def _end_capture(self) -> None:
        self.captures = max(0, self.captures - 1)
