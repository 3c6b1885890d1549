"""Times Tune's winner against plain torch.compile and hand-written recipes, on a GPU.

    python benchmarks/tune.py [--budget SECONDS] [MODEL...]

Each model has a judge: a process that builds the rivals, waits while the real command searches,
and then times the winner's code beside them in interleaved rounds. The judges compile at the
same time, into a cache that the searches cannot see.
"""

import argparse
import copy
import json
import os
import random
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

sys.path.insert(0, str(Path(__file__).resolve().parent.parent))

import torch

from latencygui.records.model import ModelRequest
from latencygui.records.speedups import compiles
from latencygui.stats.ratio import paired_ratio
from latencygui.worker.runtimes import torch as models

ROOT = Path(__file__).resolve().parent.parent
SUBJECTS = {
    "resnet50": "torchvision:resnet50",
    "rollout": "demo:rollout",
    "vit": f"{ROOT}/benchmarks/tune_subjects.py:vit",
    "mobilenet": f"{ROOT}/benchmarks/tune_subjects.py:mobilenet",
}
TOLERANCE, ROUNDS, CALLS = 1e-2, 25, 12
Call = Callable[[], torch.Tensor]


def rivals(model: torch.nn.Module, x: torch.Tensor) -> dict[str, Call]:
    """Builds them as people do: the input is converted beforehand, and no output is copied."""
    last = torch.channels_last
    half = copy.deepcopy(model).half().to(memory_format=last)  # type: ignore[call-overload]
    half_x = x.half().contiguous(memory_format=last)
    plain = torch.compile(model, dynamic=False)
    reduced = torch.compile(half, mode="reduce-overhead", dynamic=False)
    return {
        "eager": lambda: model(x),
        "plain compile": lambda: plain(x),
        "graph": replayed(lambda: model(x)),
        "fp16 + channels_last": lambda: half(half_x),
        "both": replayed(lambda: half(half_x)),
        "with compile": lambda: reduced(half_x),
    }


def replayed(call: Call) -> Call:
    for _ in range(3):
        call()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        output = call()

    def replay(kept_alive: Call = call) -> torch.Tensor:
        graph.replay()
        return output

    return replay


def median_ms(call: Call) -> float:
    times = []
    for _ in range(CALLS):
        torch.cuda.synchronize()
        began = time.perf_counter()
        call()
        torch.cuda.synchronize()
        times.append((time.perf_counter() - began) * 1e3)
    return statistics.median(times[1:])


def judge(source: str) -> None:
    """Prints a line when it is ready, reads the winners' code, and prints its readings."""
    torch.set_grad_enabled(False)
    loaded = models.load(ModelRequest(source), lambda stage: None)
    prepared = loaded.prepare(torch.device("cuda"), None, (), 0)
    model: Any = prepared.call
    (x,), _ = prepared.variants[0]
    sides = rivals(model, x)
    for call in sides.values():
        median_ms(call)
    print("ready", flush=True)
    order = json.loads(input())
    os.environ["TORCHINDUCTOR_CACHE_DIR"] = order["cache"]
    torch._dynamo.config.automatic_dynamic_shapes = False
    for name, code in order["codes"].items():
        sides[name] = pasted(code, copy.deepcopy(model), x)
    expected = model(x)
    errors = {
        name: float((call() - expected).abs().max() / expected.abs().max())
        for name, call in sides.items()
    }
    times: dict[str, list[float]] = {name: [] for name in sides}
    for _ in range(ROUNDS):
        for name in random.sample(list(sides), len(sides)):
            times[name].append(median_ms(sides[name]))
    print(json.dumps({"times": times, "errors": errors}), flush=True)


def pasted(code: str, model: torch.nn.Module, x: torch.Tensor) -> Call:
    variables: dict[str, Any] = {"torch": torch, "model": model}
    exec(code, variables)
    faster = variables["model"]
    if torch.backends.cudnn.benchmark:  # this thread has the rivals' untuned plans
        with ThreadPoolExecutor(1) as thread:
            thread.submit(torch.no_grad()(faster), x).result()
    median_ms(lambda: faster(x))
    torch.backends.cudnn.benchmark = False
    return lambda: faster(x)


def run(*words: Any) -> Any:
    done = subprocess.run([sys.executable, *map(str, words)], cwd=ROOT, stdout=subprocess.PIPE)
    return json.loads(done.stdout)


def contest(name: str, referee: subprocess.Popen[str], budget_s: float, folder: Path) -> bool:
    assert referee.stdin and referee.stdout
    found = run("-m", "latencygui", "tune", SUBJECTS[name], "--budget", budget_s, "--json")
    rows = found["candidates"]
    print(f"\n{name}: loaded in {found['load_s']:.1f} s, done in {found['elapsed_s']:.0f} s")
    for row in rows:
        figures = (row[key] for key in ("found_after_s", "speedup", "latency_ms", "output_error"))
        print("  ", row["id"], *(f"{each:.3g}" for each in figures if each), row["reason"] or "")
    (best,) = (row for row in rows if row["id"] == found["best"])
    simple = [row for row in rows if row["accepted"] and not compiles(row["id"].split("+"))]
    early = [row for row in simple if row["found_after_s"] <= 20] or simple[:1]
    quick = min(early, key=lambda row: row["latency_ms"])
    (folder / "snippet.py").write_text(best["snippet"])
    feedback = ["feedback"] if name == "rollout" else []
    alone = run(ROOT / "tests/probes/tune/snippet_alone.py", folder / "snippet.py", *feedback)
    codes = {"winner": best["code"], "by 20 s": quick["code"]}
    order = {"codes": codes, "cache": os.environ["TORCHINDUCTOR_CACHE_DIR"]}
    judged = json.loads(referee.communicate(json.dumps(order) + "\n")[0])
    times, errors = judged["times"], judged["errors"]
    ms = {side: statistics.median(values) for side, values in times.items()}
    print("  judged:", "; ".join(f"{side} {ms[side]:.3f} ms ({errors[side]:.1e})" for side in ms))
    print(f"  winner {best['id']}: reported {best['latency_ms']:.3f} ms, alone {alone}")
    by_hand = [
        ms[side] for side in ("graph", "fp16 + channels_last", "both") if errors[side] < TOLERANCE
    ]
    compiled = [ms["with compile"]] if errors["with compile"] < TOLERANCE else []
    fastest_simple_ms = min(row["latency_ms"] for row in simple)
    targets = {
        "error under 1e-2": max(errors["winner"], alone["error"]) < TOLERANCE,
        "never slower than plain compile": paired_ratio(
            times["winner"], times["plain compile"]
        ).verdict
        != "slower",
        "within 10% of the best by hand": ms["winner"] <= 1.1 * min(by_hand + compiled),
        "the best without compiling by 20 s": quick["found_after_s"] <= 20
        and ms["by 20 s"] <= 1.1 * min(by_hand)
        and quick["latency_ms"] <= 1.05 * fastest_simple_ms,
        "alone within 15%": abs(alone["latency_ms"] / best["latency_ms"] - 1) <= 0.15,
    }
    print(" ", "; ".join(f"{text}: {'met' if ok else 'MISSED'}" for text, ok in targets.items()))
    return all(targets.values())


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=list(SUBJECTS), metavar="MODEL")
    parser.add_argument("--budget", type=float, default=180)
    parser.add_argument("--judge", help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.judge:
        judge(SUBJECTS[arguments.judge])
        return 0
    print(torch.cuda.get_device_name(), f"torch {torch.__version__}")
    with tempfile.TemporaryDirectory() as folder:
        os.environ["TORCHINDUCTOR_CACHE_DIR"] = f"{folder}/rivals"
        words, pipe = [sys.executable, __file__, "--judge"], subprocess.PIPE
        judges = {
            name: subprocess.Popen([*words, name], stdin=pipe, stdout=pipe, text=True)
            for name in arguments.names
        }
        for each in judges.values():
            assert each.stdout and each.stdout.readline() == "ready\n"
        os.environ["TORCHINDUCTOR_CACHE_DIR"] = f"{folder}/searches"
        met = [contest(*each, arguments.budget, Path(folder)) for each in judges.items()]
    return int(not all(met))


if __name__ == "__main__":
    sys.exit(main())
