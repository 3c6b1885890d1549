"""Latency and peak memory as anyone would measure them, with nothing of ours in the loop."""

import json
import statistics
import sys
import time

import torch
import torchvision

from latencygui.worker.runtimes.torch.demos import DEMOS


def build(name):
    if name != "conv-lstm":
        return getattr(torchvision.models, name)(), (64, 3, 224, 224)
    scope = {"torch": torch}
    exec(DEMOS[name].code, scope)
    return scope["model"], DEMOS[name].cuda[0]


def measure(name):
    model, shape = build(name)
    model, x, times = model.cuda().eval(), torch.randn(shape).cuda(), []
    torch.cuda.reset_peak_memory_stats()
    with torch.no_grad():
        for _ in range(40):
            torch.cuda.synchronize()
            began = time.perf_counter()
            model(x)
            torch.cuda.synchronize()
            times.append((time.perf_counter() - began) * 1e3)
    return {"ms": statistics.median(times[10:]), "peak": torch.cuda.max_memory_allocated()}


if __name__ == "__main__":
    figures = {}
    for name in sys.argv[1:]:
        figures[name] = measure(name)
        torch._C._cuda_clearCublasWorkspaces()  # so that the next model starts from nothing
        torch.cuda.empty_cache()
    print(json.dumps(figures))
