"""Adds to the audit's stand-in for torch what the watch asks of it. See test_watch_cuda.py too."""

import threading
import time
from types import SimpleNamespace

import queued_torch
from queued_torch import *  # noqa: F403
from queued_torch import _C, __version__, backends, cuda, state  # noqa: F401

state.allocations = 0
plans = threading.local()


def launch(ms):
    if not state.is_used:
        time.sleep(0.01)  # A context takes its time.
    state.allocations += 1
    return queued_torch.launch(ms)


class Tensor:
    def __init__(self, *shape):
        self.shape = shape


class Module:
    training = False

    def __init__(self, ms, device="cuda"):
        self.ms, self.device = ms, device

    def __call__(self, x):
        return self._call_impl(x)

    def _call_impl(self, *args):
        known = vars(plans).setdefault("shapes", set())
        if backends.cudnn.benchmark and args[0].shape not in known:
            known.add(args[0].shape)
            time.sleep(0.04)
        return launch(self.ms) if self.device == "cuda" else time.sleep(self.ms / 1e3)

    def parameters(self):
        device = SimpleNamespace(type=self.device)
        return [SimpleNamespace(numel=lambda: 9, device=device, is_cpu=self.device == "cpu")]

    def buffers(self):
        return []

    def modules(self):
        return [self]


class Conv2d(Module):
    pass


class Stream(queued_torch.Stream):
    def __init__(self, index=0):
        super().__init__()


queued_torch.Stream.cuda_stream = property(lambda stream: stream.stream_id)


def get_num_threads():
    return 1


nn = SimpleNamespace(Module=Module, Conv2d=Conv2d)
backends.cudnn = SimpleNamespace(benchmark=False)
_C._autograd = SimpleNamespace(_get_sequence_nr=lambda: 0)
cuda.memory_stats = lambda index: {"allocation.all.allocated": state.allocations}
cuda.memory_allocated = cuda.memory_reserved = lambda index: 1
cuda.synchronize = lambda index=0: _C._cuda_synchronize()
cuda.empty_cache = queued_torch.drain
cuda.Stream = Stream
_C._cuda_getCurrentRawStream = lambda index: state.stream.stream_id
_C._CudaEventBase = cuda.Event
cuda.set_device = lambda index: None
