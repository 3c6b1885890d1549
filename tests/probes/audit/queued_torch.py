"""Stands in for torch in the audited script's folder: a device queue, worked out from the clock.

`launch(ms)` queues that much work and returns at once. The real thing is in test_audit_cuda.py.
"""

import time
from types import SimpleNamespace

__version__ = "0+queued"
version = SimpleNamespace(cuda=None)
state = SimpleNamespace(is_used=False, synchronizes=0, events=0, streams=[], capturing=False)
bool = "bool"
clock = getattr(time.perf_counter, "real", time.perf_counter)  # torch reads no Python clock


def launch(ms):
    state.is_used, state.stream.done_at = True, max(state.stream.done_at, clock()) + ms / 1e3
    return Tensor()


def drain():
    state.synchronizes += 1
    time.sleep(max(0, max(each.done_at for each in state.streams) - clock()))


class Tensor:
    is_cuda, dtype = True, None

    def __gt__(self, other):
        mask = launch(0)
        mask.dtype = bool
        return mask

    def __getitem__(self, index):
        parts = index if isinstance(index, tuple) else (index,)
        if any(getattr(each, "dtype", None) == bool for each in parts):
            drain()
        return launch(0.01)

    def cpu(self):
        launch(20)
        drain()


class Stream:
    device_index, done_at = 0, 0.0

    def __init__(self):
        self.stream_id = len(state.streams)
        state.streams.append(self)

    def query(self):
        assert not state.capturing
        return clock() >= self.done_at

    def wait_stream(self, other):
        self.done_at = max(self.done_at, other.done_at)


class CUDAGraph:
    def capture_begin(self):
        state.capturing = True

    def capture_end(self):
        state.capturing = False


class Event:
    def __init__(self, enable_timing):
        state.events += 1

    def record(self, stream=None):
        self.at = max((stream or state.stream).done_at, clock())

    def query(self):
        assert not state.capturing
        return clock() >= self.at

    def elapsed_time(self, end):
        assert self.query() and end.query()
        return (end.at - self.at) * 1e3


_stream = state.stream = Stream()
_C = SimpleNamespace(
    _cuda_synchronize=drain,
    _cuda_setStream=lambda stream: setattr(state, "stream", stream),
    _cuda_hasPrimaryContext=lambda index: state.is_used,
)
compiler = SimpleNamespace(is_compiling=lambda: False)
xpu = SimpleNamespace(is_initialized=lambda: False)
backends = SimpleNamespace(mps=SimpleNamespace(is_available=lambda: False))
cuda = SimpleNamespace(
    Event=Event,
    Stream=Stream,
    CUDAGraph=CUDAGraph,
    set_stream=lambda stream: _C._cuda_setStream(stream),
    synchronize=lambda: _C._cuda_synchronize(),
    is_initialized=lambda: state.is_used,
    is_current_stream_capturing=lambda: state.capturing,
    device_count=lambda: 1,
    default_stream=lambda index: _stream,
    current_stream=lambda index=0: state.stream,
    get_device_name=lambda index: "a queue for tests",
)
