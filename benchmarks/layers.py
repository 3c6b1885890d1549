"""Measures how long laying a model out takes, beside torch's profiler and key_averages() alone.

python benchmarks/layers.py [--device cuda]
"""

import argparse
import gc
import statistics
import sys
import time
from collections.abc import Callable

import torch
from torch import nn
from torch.profiler import ProfilerActivity, profile

from latencygui.probes.layers.worker.layer_profiler import LayerProfiler, calls_to_profile
from latencygui.probes.layers.worker.tracing import profiler_table
from latencygui.records.settings import Settings
from latencygui.worker.runtimes.torch import adopt
from latencygui.worker.timing.call_timer import CallTimer
from latencygui.worker.timing.caller import Caller
from latencygui.worker.timing.subject import Subject

ROUNDS = 3


def build(modules: int, device_name: str) -> Caller:
    def block() -> nn.Module:
        triples = ((nn.Linear(16, 16), nn.ReLU(), nn.Tanh()) for _ in range(3))
        return nn.Sequential(*(module for triple in triples for module in triple))

    model = nn.Sequential(*(block() for _ in range(modules // 10)))
    return Subject(adopt(model, torch.ones(1, 16))).prepare(Settings(device_name))


def profiler_alone(caller: Caller, calls: int) -> None:
    activities = [ProfilerActivity.CPU]
    if caller.device.is_cuda:
        activities.append(ProfilerActivity.CUDA)
    with profile(activities=activities) as profiler:
        CallTimer(caller).time_calls(calls)
    profiler.key_averages()


def lay_out(caller: Caller, calls: int, other_passes: bool = False) -> None:
    """Profiles by layer. The other passes find the peak of memory and sum the profiler's table."""
    profiler = LayerProfiler(caller)
    profiler.profile(calls, lambda text: None)
    if other_passes:
        profiler.find_peak()
        profiler_table(caller)


def measure(caller: Caller, calls: int) -> dict[str, float]:
    jobs: dict[str, Callable[[], None]] = {
        "profiler, 1 call": lambda: profiler_alone(caller, 1),
        "layout, 1 call": lambda: lay_out(caller, 1),
        "profiler": lambda: profiler_alone(caller, calls),
        "layout": lambda: lay_out(caller, calls),
        "all passes": lambda: lay_out(caller, calls, other_passes=True),
    }
    seconds: dict[str, list[float]] = {name: [] for name in jobs}
    for _ in range(ROUNDS):
        for name, job in jobs.items():
            gc.collect()
            began = time.perf_counter()
            job()
            seconds[name].append(time.perf_counter() - began)
    return {name: statistics.median(values) for name, values in seconds.items()}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cpu")
    device = parser.parse_args().device
    torch.set_grad_enabled(False)
    lay_out(build(10, device), 1, other_passes=True)  # torch imports much on first use.
    caller = build(1000, device)
    calls = calls_to_profile(min(CallTimer(caller).time_calls(5)), caller.device.is_cuda)
    small, large = measure(caller, calls), measure(build(10_000, device), calls)
    print(f"Seconds, of {calls} calls unless stated\n{'':18}{'1,000':>8}{'10,000':>8}  growth")
    for name in small:
        print(f"{name:18}{small[name]:8.3f}{large[name]:8.3f}{large[name] / small[name]:8.1f}")
    ratio, growth = small["all passes"] / small["profiler"], large["layout"] / small["layout"]
    print(f"All passes take {ratio:.2f} times the profiler alone (target: 2 at most).")
    print(f"Ten times the modules cost {growth:.1f} times as much (target: about 10).")
    return int(ratio > 2 or growth > 15)


if __name__ == "__main__":
    sys.exit(main())
