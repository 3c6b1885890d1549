"""Measures how often Compare gives a false verdict, and how often it catches a planted 5% slowdown.

python benchmarks/compare.py [--device cuda] [--repeats 20]

Each comparison loads both sides afresh and runs the worker's own code, in this process. One real
command is timed as well.
"""

import argparse
import json
import math
import statistics
import subprocess
import sys
import time
from collections import Counter
from collections.abc import Callable
from typing import Any

import torch
from torch import nn

from latencygui.probes.compare import worker as compare
from latencygui.probes.compare.plan_side import plan_side
from latencygui.probes.compare.result import CompareResult
from latencygui.probes.compare.spec import CompareSpec
from latencygui.protocol.ring import SIZE_BYTES, Ring
from latencygui.records.model import ModelRequest
from latencygui.records.plain import to_plain
from latencygui.records.settings import Settings
from latencygui.worker.probing.context import ProbeContext

Model = tuple[Callable[..., Any], torch.Tensor]


def small_convolutions() -> Model:
    """Builds a model that is launch-bound on a GPU."""
    blocks = ((nn.Conv2d(32, 32, 3, padding=1), nn.BatchNorm2d(32), nn.ReLU()) for _ in range(20))
    return nn.Sequential(*(part for block in blocks for part in block)), torch.randn(1, 32, 14, 14)


def wide_layers() -> Model:
    """Builds a model bound by reading its weights, which is sensitive to where they lie."""
    return nn.Sequential(*(nn.Linear(512, 512) for _ in range(4))), torch.randn(1, 512)


def products(count: int, rows: int, width: int) -> Model:
    """Builds a chain of equal matrix products, so that 21 take 5% longer than 20."""
    layer = nn.Linear(width, width, bias=False)
    nn.init.normal_(layer.weight, std=width**-0.5)  # The values neither vanish nor blow up.
    return nn.Sequential(*[layer] * count), torch.randn(rows, width)


def compared(first: str, other: str, device: str) -> tuple[CompareResult | None, float]:
    began = time.monotonic()
    sides = [
        plan_side(number, ModelRequest(f"{__file__}:{name}"), Settings(device), ())
        for number, name in enumerate((first, other), 1)
    ]
    ring = Ring(bytearray(SIZE_BYTES))
    options = to_plain(CompareSpec(tuple(sides)))
    context = ProbeContext(None, Settings(), options, ring, lambda _: None, iter(()))
    return compare.run(context), time.monotonic() - began


def tally(title: str, first: str, other: str, device: str, repeats: int) -> tuple[Counter, float]:
    results, seconds = zip(*(compared(first, other, device) for _ in range(repeats)), strict=True)
    found = [data.comparisons[0] for data in results]
    verdicts, ratios = Counter(each.verdict for each in found), [e.ratio for e in found]
    margin = statistics.median(math.log(each.high / each.ratio) for each in found)
    print(f"{title}, {results[-1].sides[0].latency_ms:.3g} ms a call: {dict(verdicts)}")
    print(f"  ratios {' '.join(f'{ratio:.3f}' for ratio in sorted(ratios))}")
    print(
        f"  median margin {margin:.2%}; {statistics.median(seconds):.2f} s each with loading, "
        f"{max(seconds):.2f} s at most",
        flush=True,
    )
    return verdicts, max(seconds)


def time_command(first: str, other: str, device: str) -> None:
    words = [sys.executable, "-m", "latencygui", "compare", f"{__file__}:{first}"]
    words += [f"{__file__}:{other}", "--device", device, "--no-details", "--json"]
    began = time.monotonic()
    found = json.loads(subprocess.run(words, check=True, stdout=subprocess.PIPE).stdout)
    verdict = "{verdict}, {ratio:.3f}".format(**found["comparisons"][0])
    print(f"One command, with importing torch: {time.monotonic() - began:.1f} s; {verdict}")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--repeats", type=int, default=20)
    arguments = parser.parse_args()
    device, repeats, is_met = arguments.device, arguments.repeats, True
    on_cpu = device == "cpu"
    size = "128, 256" if on_cpu else "4096, 1024"
    usual, slowed = (f"products({count}, {size})" for count in (20, 21))
    for name in ["small_convolutions", "wide_layers"] if on_cpu else ["small_convolutions"]:
        verdicts, _ = tally(f"{name} against itself", name, name, device, repeats)
        is_met &= verdicts["faster"] + verdicts["slower"] <= 0.1 * repeats
    verdicts, longest_s = tally("A planted 5%", usual, slowed, device, repeats)
    is_met &= verdicts["slower"] >= 0.9 * repeats and longest_s <= 5
    time_command(usual, slowed, device)
    print("Targets met." if is_met else "A target was missed.")
    return int(not is_met)


if __name__ == "__main__":
    sys.exit(main())
