"""The forum post's loop, with nothing of ours in it. Prints what it reads as JSON."""

import json
import statistics
import time

import torch
from torch import nn


def loop(model, x, calls, synchronize=False, events=False):
    readings, pairs = [], []
    torch.cuda.synchronize()
    began = time.perf_counter()
    for _ in range(calls):
        if events:
            pairs.append([torch.cuda.Event(enable_timing=True) for _ in range(2)])
            pairs[-1][0].record()
        t0 = time.perf_counter()
        x = model(x)
        if synchronize:
            torch.cuda.synchronize()
        readings.append((time.perf_counter() - t0) * 1e3)
        if events:
            pairs[-1][1].record()
    torch.cuda.synchronize()
    period = (time.perf_counter() - began) * 1e3 / calls
    return readings, [start.elapsed_time(end) for start, end in pairs], period


def main():
    widths = [4, *[64] * 13, 4]
    layers = []
    for index in range(14):
        layers += [nn.Conv2d(widths[index], widths[index + 1], 3, padding=1), nn.Tanh()]
    model, x = nn.Sequential(*layers[:-1]).cuda().eval(), torch.randn(1, 4, 1024, 1024).cuda()
    with torch.no_grad():
        synchronized = statistics.median(loop(model, x, 200, synchronize=True)[0][20:])
        naive, _, period = loop(model, x, 200)
        events = statistics.median(loop(model, x, 200, events=True)[1][20:])
    knee = next(index for index, ms in enumerate(naive) if ms > period / 2)
    print(json.dumps({"timer": synchronized, "events": events, "drain": period, "knee": knee}))


if __name__ == "__main__":
    main()
