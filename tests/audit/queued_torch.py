"""Stands in for torch in the audited script's folder: a device queue, worked out from the clock.

`launch(ms)` queues that much work and returns at once. The real thing is in test_audit_cuda.py.
"""

import time
from types import SimpleNamespace

__version__ = "0+queued"
version = SimpleNamespace(cuda=None)
state = SimpleNamespace(done_at=0.0, is_used=False, synchronizes=0, events=0)
clock = getattr(time.perf_counter, "real", time.perf_counter)  # torch reads no Python clock


def launch(ms):
    state.is_used, state.done_at = True, max(state.done_at, clock()) + ms / 1e3
    return Tensor()


def drain():
    state.synchronizes += 1
    time.sleep(max(0, state.done_at - clock()))


class Tensor:
    is_cuda = True

    def cpu(self):
        launch(20)
        drain()


class Stream:
    device_index = stream_id = 0

    def query(self):
        return clock() >= state.done_at


class Event:
    def __init__(self, enable_timing):
        state.events += 1

    def record(self, stream):
        self.at = max(state.done_at, clock())

    def query(self):
        return clock() >= self.at

    def elapsed_time(self, end):
        assert self.query() and end.query()
        return (end.at - self.at) * 1e3


_stream = Stream()
_C = SimpleNamespace(_cuda_synchronize=drain, _cuda_hasPrimaryContext=lambda index: state.is_used)
compiler = SimpleNamespace(is_compiling=lambda: False)
xpu = SimpleNamespace(is_initialized=lambda: False)
backends = SimpleNamespace(mps=SimpleNamespace(is_available=lambda: False))
cuda = SimpleNamespace(
    Event=Event,
    Stream=Stream,
    synchronize=lambda: _C._cuda_synchronize(),
    is_initialized=lambda: state.is_used,
    is_current_stream_capturing=lambda: False,
    device_count=lambda: 1,
    default_stream=lambda index: _stream,
    current_stream=lambda index: _stream,
    get_device_name=lambda index: "a queue for tests",
)
