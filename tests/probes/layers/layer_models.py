"""Models whose time and memory are known, for the tests of `layers`. Loaded as FILE.py:NAME."""

import time

import torch
from torch import nn


class Nap(nn.Module):
    def __init__(self, ms, first_ms=None):
        super().__init__()
        self.ms, self.next_ms = ms, first_ms or ms

    def forward(self, x):
        time.sleep(self.next_ms / 1e3)
        self.next_ms = self.ms
        return x


class Hungry(nn.Module):
    def forward(self, x):
        return x + torch.ones(2_000_000, device=x.device)[0]  # 8 MB, freed at once


class Planted(nn.Module):
    """`shared` is called by the root and by `block`, and the root also works by itself."""

    def __init__(self):
        super().__init__()
        self.shared = Nap(5)
        self.block = nn.Sequential(nn.Linear(8, 16), self.shared, Hungry(), self.shared)
        self.add_module("=<b>slow", Nap(30, first_ms=400))

    def forward(self, x):
        x = self.block(self.shared(x))
        time.sleep(0.015)
        return self._modules["=<b>slow"](torch.relu(x))


def planted():
    return Planted(), torch.ones(4, 8)


class Spin(nn.Module):
    def __init__(self, cycles):
        super().__init__()
        self.cycles = cycles

    def forward(self, x):
        torch.cuda._sleep(self.cycles)
        return x


def spin_cycles(ms):
    """Calibrated with CUDA events, on a kernel so long that its launch does not matter."""
    start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
    torch.cuda._sleep(400_000_000)
    start.record()
    torch.cuda._sleep(200_000_000)
    end.record()
    end.synchronize()
    return int(200_000_000 * ms / start.elapsed_time(end))


class TwoStreams(nn.Module):
    """5 ms alone, then two layers of 2 ms at the same time, then a functional call."""

    def __init__(self):
        super().__init__()
        cycles = spin_cycles(1)
        self.conv = nn.Conv2d(3, 8, 3)
        self.planted, self.left, self.right = (Spin(ms * cycles) for ms in (5, 2, 2))
        self.side = torch.cuda.Stream()

    def forward(self, x):
        x = self.planted(self.conv(x))
        self.side.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(self.side):
            self.right(x)
        self.left(x)
        torch.cuda.current_stream().wait_stream(self.side)
        return torch.relu(x)


def two_streams():
    return TwoStreams(), torch.ones(1, 3, 32, 32)


def chain(modules):
    """That many modules in all, in blocks of ten."""

    def block():
        return nn.Sequential(*(m() for m in (lambda: nn.Linear(16, 16), nn.ReLU, nn.Tanh) * 3))

    return nn.Sequential(*(block() for _ in range(modules // 10))), torch.ones(1, 16)


class Scarred(nn.Module):
    """Stays slow once it has seen a profiler, as a process on a GPU does."""

    ms = 5

    def forward(self, x):
        if torch.autograd._profiler_enabled():
            self.ms = 100
        time.sleep(self.ms / 1e3)
        return x


def scarred():
    return nn.Sequential(Scarred(), nn.ReLU(), nn.Linear(4, 4)), torch.ones(1, 4)
