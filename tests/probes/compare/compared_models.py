"""Models whose differences are known. Loaded as FILE.py:NAME."""

import time
import weakref

import torch
from torch import nn


class Wait(nn.Module):
    def __init__(self, ms):
        super().__init__()
        self.ms = ms

    def forward(self, x):
        if not hasattr(torch, "planted_start_up"):  # as the first model pays for loading cuDNN
            torch.planted_start_up = time.sleep(0.2)
        time.sleep(self.ms / 1e3)
        return x


def staged(ms):
    return nn.Sequential(Wait(2), nn.Linear(4, 4), Wait(ms)), torch.ones(1, 4)


def greedy(ms, value=1.0):
    """Runs out of memory if another is alive in this process."""
    alive = vars(torch).setdefault("planted_alive", weakref.WeakSet())
    if alive:
        raise torch.OutOfMemoryError("CUDA out of memory. Tried to allocate 20.00 GiB")
    alive.add(model := Wait(ms))
    return model, torch.full((1,), value)


def rectified(rows):
    return nn.Sequential(nn.ReLU()), torch.ones(rows, 4)


def convolutions():
    blocks = ((nn.Conv2d(32, 32, 3, padding=1), nn.ReLU()) for _ in range(30))
    model = nn.Sequential(*(part for block in blocks for part in block))
    for convolution in model[::2]:  # With the default weights, no input would reach the output.
        nn.init.kaiming_normal_(convolution.weight)
    return model, torch.randn(1, 32, 14, 14)


def products():
    return nn.Sequential(*(nn.Linear(4096, 4096) for _ in range(4))), torch.randn(2048, 4096)


def large(rows):
    """1 GiB of weights, on a GPU that is cut down to 1.6."""
    total = torch.cuda.get_device_properties(0).total_memory
    torch.cuda.set_per_process_memory_fraction(1.6 * 2**30 / total)
    return nn.Linear(2**14, 2**14, bias=False, device="cuda"), torch.ones(rows, 2**14)


def wide(is_frozen):
    layer, x = nn.Linear(1024, 1024, bias=False).cuda().eval(), torch.ones(1, 1024).cuda()
    return torch.jit.freeze(torch.jit.trace(layer, x)) if is_frozen else layer, x


def gap():
    def model(a, b):
        return {"gap": a - b, "turned": a.T, "took": "no time"}

    return model, {"a": torch.rand(2, 3), "b": torch.rand(2, 3)}


def branching(is_compiled):
    def model(x):
        y = x.sin()
        time.sleep(0.002)
        return y + 1 if y.sum() > 0 else y

    return torch.compile(model, backend="eager") if is_compiled else model, torch.rand(4)


def tiny_layers(is_int8):
    net = nn.Sequential(*(nn.Linear(48, 48) for _ in range(8))).eval()
    return torch.ao.quantization.quantize_dynamic(net) if is_int8 else net, torch.randn(1, 48)
