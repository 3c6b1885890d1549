"""Our figures beside other timers, on a GPU, interleaved in one process.

    python benchmarks/timers.py [--rounds N] [--only TEXT]

Latency is compared with latency, and busy time with graph replay and the profiler's kernel time.
The profiler goes last, since it leaves the process slower.
"""

from __future__ import annotations

import argparse
import contextlib
import dataclasses
import io
import json
import random
import statistics
import sys
import tempfile
from collections import defaultdict
from collections.abc import Callable
from pathlib import Path
from typing import Any

sys.path.insert(0, str(Path(__file__).resolve().parent.parent))

import torch
import torchvision
from torch._inductor.runtime.benchmarking import benchmarker
from torch.utils.benchmark import Timer
from triton.testing import do_bench, do_bench_cudagraph

import latencygui
from latencygui.protocol.ring import SIZE_BYTES, Ring
from latencygui.records.model import Workload
from latencygui.records.samples import stopwatch_ms
from latencygui.records.settings import Limits, Settings
from latencygui.text.loop_code import loop_code
from latencygui.worker.loop.examiner import Known
from latencygui.worker.loop.run_observer import RunObserver
from latencygui.worker.loop.timed_loop import Link, TimedLoop
from latencygui.worker.runtimes.torch import adopt
from latencygui.worker.timing.subject import Subject

Call = Callable[[], object]
TURN_MS = 15
# A run reads its memory after calls 2, 4, 8 and so on, which slows the next. Those are few in a
# real run, but would be half of a short turn.
WARM_UP, FEWEST_TIMED = 9, 7
LATENCY = (
    "ours",
    "shown code",
    "ours less shown",
    "control less shown",
    "do_bench",
    "inductor",
    "Timer",
)
BUSY = ("our busy", "graph", "kernels")


def workloads() -> dict[str, tuple[Call, bool]]:
    """Each with whether it is launch-bound."""
    kilohertz = torch.cuda.get_device_properties(0).clock_rate

    def spin(ms: float) -> Call:
        cycles = int(kilohertz * ms)
        return lambda: torch.cuda._sleep(cycles)

    def vision(name: str, batch: int) -> Call:
        model = torchvision.models.get_model(name).cuda().eval()
        image = torch.randn(batch, 3, 224, 224, device="cuda")
        return lambda: model(image)

    def polling(call: Call) -> Call:
        """Asking a stream whether it is done is forbidden during a capture."""
        return lambda: (call(), torch.cuda.current_stream().query())

    return {
        "spin 10 µs": (spin(0.01), False),
        "spin 100 µs": (spin(0.1), False),
        "spin 1 ms": (spin(1), False),
        "ResNet-50 b64": (vision("resnet50", 64), False),
        "VGG16 b32": (vision("vgg16", 32), False),
        "ResNet-18 b1": (vision("resnet18", 1), True),
        "ResNet-50 b1": (vision("resnet50", 1), True),
        "uncapturable ResNet-18 b1": (polling(vision("resnet18", 1)), True),
    }


def stopwatches(call: Call) -> dict[str, Callable[[], float]]:
    """One short turn of our timed loop, and of the text of its Code tab, run alone."""
    caller, ring = Subject(adopt(call, ())).prepare(Settings("cuda")), Ring(bytearray(SIZE_BYTES))
    calls = WARM_UP + min(500, max(FEWEST_TIMED, int(TURN_MS / do_bench(call, warmup=5, rep=5))))
    link = Link(ring, send=lambda message: None, park=lambda: None)

    def ours() -> float:
        ring.reset()
        observer = RunObserver(caller, link.send, Known(looked=True))
        TimedLoop(caller, link, observer, Limits(calls)).run()
        return float(statistics.median(stopwatch_ms(ring.take(0), synchronize=True)[WARM_UP:]))

    bare = dataclasses.replace(caller.conditions, workload=Workload(arguments_code=""))
    code = compile(loop_code(bare, calls), "shown", "exec")

    def alone() -> float:
        variables: dict[str, Any] = {"model": call}
        with contextlib.redirect_stdout(io.StringIO()):
            exec(code, variables)
        return float(statistics.median(variables["times"][WARM_UP:]) * 1e3)

    return {"ours": ours, "shown code": alone, "control": alone}  # twice, to show the noise


def kernel_ms(call: Call, folder: Path) -> float:
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CUDA]) as profile:
        for _ in range(20):
            call()
        torch.cuda.synchronize()
    profile.export_chrome_trace(str(folder / "trace.json"))
    events = json.loads((folder / "trace.json").read_text())["traceEvents"]
    on_device = ("kernel", "gpu_memcpy", "gpu_memset")
    return float(sum(event["dur"] for event in events if event.get("cat") in on_device)) / 20e3


def interleaved(timers: dict[str, Callable[[], float]], rounds: int) -> dict[str, list[float]]:
    seen: dict[str, list[float]] = defaultdict(list)
    order = random.Random(0)
    for _ in range(rounds):
        for name in order.sample(list(timers), len(timers)):
            seen[name].append(timers[name]())
    return seen


def time_all_ways(call: Call, can_capture: bool, rounds: int) -> dict[str, float]:
    def busy() -> float:
        (run,) = latencygui.measure(call, (), device="cuda", iterations=3).runs
        return float(run["busy_ms"] or "nan")

    timer = Timer("call()", globals={"call": call}, num_threads=torch.get_num_threads())
    others: dict[str, Callable[[], float]] = {
        "our busy": busy,
        "do_bench": lambda: do_bench(call, warmup=5, rep=40, return_mode="median"),
        "inductor": lambda: benchmarker.benchmark_gpu(call),
        "Timer": lambda: timer.blocked_autorange(min_run_time=0.05).median * 1e3,
    }
    if can_capture:
        others["graph"] = lambda: do_bench_cudagraph(call, rep=5, return_mode="median")
    seen = {**interleaved(others, 2), **interleaved(stopwatches(call), rounds)}
    for name in ("ours", "control"):  # round by round, so that the host's drift cancels
        pairs = zip(seen[name], seen["shown code"], strict=True)
        seen[f"{name} less shown"] = [each - shown for each, shown in pairs]
    return {name: statistics.median(values) for name, values in seen.items()}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=100, help="for launch-bound work")
    parser.add_argument("--only", default="", help="the workloads with this in their title")
    arguments = parser.parse_args()
    rounds, missed = arguments.rounds, False
    with torch.no_grad(), tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        cases = {title: case for title, case in workloads().items() if arguments.only in title}
        table = {
            title: time_all_ways(call, "uncapturable" not in title, rounds if is_noisy else 10)
            for title, (call, is_noisy) in cases.items()
        }
        print(torch.cuda.get_device_name(), f"torch {torch.__version__}; ms")
        print("", "", *LATENCY, *BUSY, "stopwatch", "busy", "", sep=" | ")
        for title, (call, is_launch_bound) in cases.items():
            row = {**table[title], "kernels": kernel_ms(call, folder)}
            kernels, alone = row["kernels"], row["shown code"]
            room = 0.4 * kernels if is_launch_bound else max(0.003, 0.05 * kernels)
            met = (
                abs(row["ours less shown"]) <= max(0.002, 0.01 * alone),
                abs(row["our busy"] - kernels) <= room,
            )
            cells = (f"{row[key]:.4g}" if key in row else "–" for key in (*LATENCY, *BUSY))
            print("", title, *cells, *("met" if ok else "MISSED" for ok in met), "", sep=" | ")
            missed |= not all(met)
    return int(missed)


if __name__ == "__main__":
    sys.exit(main())
