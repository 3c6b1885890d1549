"""Real models for the tests, including ones that fail in each way. Loaded as FILE.py:NAME."""

import asyncio
import ctypes
import functools
import os
import sys
import threading
import time
from pathlib import Path

import torch
from torch import nn


def tiny():
    return nn.Sequential(nn.Conv2d(3, 3, 3, padding=1), nn.Tanh()), torch.randn(1, 3, 16, 16)


def guessed():
    return nn.Sequential(nn.Conv2d(3, 4, 3), nn.AdaptiveAvgPool2d(1))


class Sleeper(nn.Module):
    """Takes a known time, whatever else the machine is doing."""

    def __init__(self, ms, first_ms):
        super().__init__()
        self.ms, self.next_ms = ms, first_ms
        self.scale = nn.Parameter(torch.ones(4))

    def forward(self, x):
        time.sleep(self.next_ms / 1e3)
        self.next_ms = self.ms
        return x * self.scale


def sleeper(ms=10, first_ms=None):
    return Sleeper(ms, first_ms or ms), torch.ones(1, 4)


def empty():
    return (lambda: None), ()


def _misbehave(how, x):
    if how == "raise":
        raise ValueError("<b>planted</b> fault")
    if how == "memory":
        torch.empty(1 << 50, device=x.device)
    if how == "hang":
        ctypes.PyDLL(None).sleep(600)  # holds the GIL
    if how == "segfault":
        ctypes.string_at(0)
    if how == "exit":
        sys.exit(7)
    if how == "assert":
        x[torch.tensor([99], device=x.device)]
    if how == "chatter":
        print("{noise" * 200_000, sys.stdin.read())


def faulty(how, at=20, once=None):
    """Misbehaves at call `at`; with a path as `once`, only until that file exists."""
    calls = iter(range(1 << 62))

    def model(x):
        time.sleep(0.001)
        if next(calls) == at and not (once and Path(once).exists()):
            if once:
                Path(once).write_text(str(os.getpid()))
            _misbehave(how, x)
        return x + 1

    return model, torch.ones(4)


def spinner(ms):
    """One long kernel a call, so that the launch queue alone would let minutes pile up."""
    cycles = int(torch.cuda.get_device_properties(0).clock_rate * ms)
    return (lambda x: torch.cuda._sleep(cycles)), torch.ones(1)


def waiting(gpu_ms, host_ms):
    """Waits for one kernel, and then leaves the GPU idle."""
    spin, example = spinner(gpu_ms)

    def model(x):
        spin(x)
        x.item()
        time.sleep(host_ms / 1e3)

    return model, example


def rude(crash_if):
    """Has a Qt application of its own, and prints a megabyte and reads stdin in every call."""
    from PySide6.QtCore import QCoreApplication

    application = QCoreApplication([])

    def model(x):
        print("é" * 500_000, sys.stdin.read(), application.applicationPid(), flush=True)
        if Path(crash_if).exists():
            print("last words", flush=True)
            threading.Thread(target=time.sleep, args=[600]).start()
            raise asyncio.CancelledError  # which is no Exception
        return x + 1

    return model, torch.ones(4)


def exits_when_built():
    sys.exit(5)
    return tiny()


def slow_to_profile():
    """Its trace takes as long to read as a large model's does."""
    export = torch.profiler.profile.export_chrome_trace
    delays = iter([1.5])
    slowly = lambda *arguments: (time.sleep(next(delays, 0)), export(*arguments))  # noqa: E731
    torch.profiler.profile.export_chrome_trace = functools.partialmethod(slowly)
    return tiny()


def breaks_our_probe():
    from latencygui.probes.layers.worker import layer_profiler

    layer_profiler.lay_out = lambda *arguments: {}["planted"]
    return tiny()
