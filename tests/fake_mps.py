"""Stands in for an Apple GPU under torch 2.6.0: a queue with no events, worked out from the clock.

In a worker, measure the MODEL `fake_mps.py:queued(5)`, whose loading makes `mps` appear. In this
process, call `install(monkeypatch.setattr)` first and measure `Queued(5)`. Tensors stay on the CPU.
"""

import time
from types import SimpleNamespace

import torch

from latencygui.worker.devices.accelerator import Accelerator

state = SimpleNamespace(done_at=0.0, synchronizes=0)


def synchronize():
    state.synchronizes += 1
    time.sleep(max(0, state.done_at - time.perf_counter()))


def install(put=setattr):
    open_device = Accelerator.__init__

    def open_on_cpu(self, info):
        open_device(self, info)
        self.torch_device = torch.device("cpu")

    put(Accelerator, "__init__", open_on_cpu)
    put(torch.backends.mps, "is_available", lambda: True)
    put(torch.mps, "synchronize", synchronize)
    put(torch.mps, "empty_cache", lambda: None)
    put(torch.mps, "current_allocated_memory", lambda: 0)
    put(torch.accelerator, "synchronize", lambda device=None: None)  # as in torch 2.6.0


class Queued(torch.nn.Module):
    """Each call queues `ms` of work, and returns at once unless `depth` calls are waiting."""

    def __init__(self, ms, depth=32):
        super().__init__()
        self.cost_s, self.depth = ms / 1e3, depth
        self.layer = torch.nn.Linear(4, 4)

    def forward(self, x):
        now = time.perf_counter()
        state.done_at = max(state.done_at, now) + self.cost_s
        if (excess_s := state.done_at - now - self.depth * self.cost_s) > 0:
            time.sleep(excess_s)
        return self.layer(x)


def queued(ms=5, depth=32):
    install()
    return Queued(ms, depth), torch.ones(1, 4)
