"""Holds ResNet-18 in turns, and Tune's winner, to plain scripts for torch and ONNX Runtime.

python benchmarks/runtimes.py [--threads N] [--repeats 3] [--seconds 4] [--budget 180]

It first runs `tune --out`, and moves the folder. Each repeat then runs the real `compare` on the
CPU and that folder, where latencygui cannot be imported, between two runs of a plain script for
each side. It exits with 1 if a side is more than 10% from its script, or if the folder is more
than 5% slower than the better script. With --budget 0 it leaves Tune out.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

import torch
import torchvision

TOLERANCE, WINNER_TOLERANCE = 0.1, 0.05

# Each defines `call`, as someone would who has only that runtime and keeps its defaults.
SET_UPS = {
    "torch": """\
import torch, torchvision
torch.set_num_threads(threads)
torch.set_grad_enabled(False)
model, x = torchvision.models.resnet18().eval(), torch.randn(1, 3, 224, 224)
call = lambda: model(x)
""",
    "onnxruntime": """\
import numpy, onnxruntime
options = onnxruntime.SessionOptions()
options.intra_op_num_threads = threads
session = onnxruntime.InferenceSession(path, options, providers=["CPUExecutionProvider"])
inputs = {"x": numpy.random.randn(1, 3, 224, 224).astype("float32")}
call = lambda: session.run(None, inputs)
""",
}
# The folder's script leaves its model and its input behind, for the same loop as the others have.
FOLDER = """\
import runpy, sys, torch
sys.modules["latencygui"] = None
found = runpy.run_path(path, run_name="__main__")
torch.set_grad_enabled(False)
model, args = found["model"], found.get("args") or (found["x"],)
call = lambda: model(*args)
"""
LOOP = """\
import statistics, time
for _ in range(10):
    y = call()
times, until = [], time.perf_counter() + seconds
while (began := time.perf_counter()) < until:
    y = call()
    times.append(time.perf_counter() - began)
print(statistics.median(times) * 1e3)
"""


def python(*words: object) -> str:
    command = [sys.executable, *map(str, words)]
    return subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout


def alone_ms(path: Path, threads: int, seconds: float) -> list[float]:
    values = f"path, threads, seconds = {str(path)!r}, {threads}, {seconds}\n"
    return [float(python("-c", values + set_up + LOOP)) for set_up in SET_UPS.values()]


def in_turns_ms(path: Path, threads: int, seconds: float) -> list[float]:
    options = ("--device", "cpu", "--threads", threads, "--seconds", seconds, "--no-details")
    output = python("-m", "latencygui", "compare", "torchvision:resnet18", path, *options, "--json")
    return [side["latency_ms"] for side in json.loads(output)["sides"]]


def tuned_folder(parent: Path, threads: int, budget_s: float) -> tuple[Path, str]:
    """Returns the winner's script, and words on the winner."""
    options = ("--device", "cpu", "--threads", threads, "--budget", budget_s, "--json")
    output = python(
        "-m", "latencygui", "tune", "torchvision:resnet18", "--out", parent / "out", *options
    )
    found = json.loads(output)
    for row in found["candidates"]:
        print(f"  {row['id']}: {row['reason'] or format(row['speedup'], '.2f') + ' times'}")
    if found["best"] is None:
        sys.exit("Tune found no winner.")
    (best,) = (row for row in found["candidates"] if row["id"] == found["best"])
    words = f"{best['id']}, reported as {best['latency_ms']:.2f} ms"
    return (parent / "out").rename(parent / "moved") / "run.py", words


def folder_ms(script: Path, seconds: float) -> float:
    values = f"path, seconds = {str(script)!r}, {seconds}\n"
    return float(python("-I", "-c", values + FOLDER + LOOP).split()[-1])


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--threads", type=int, default=torch.get_num_threads())
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--seconds", type=float, default=4.0)
    parser.add_argument("--budget", type=float, default=180.0)
    arguments = parser.parse_args()
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "resnet18.onnx")
        model, x = torchvision.models.resnet18().eval(), torch.randn(1, 3, 224, 224)
        torch.onnx.export(model, (x,), path, input_names=["x"], dynamo=True, verbose=False)
        settings = (path, arguments.threads, arguments.seconds)
        tuning = (Path(folder), arguments.threads, arguments.budget)
        script, winner = tuned_folder(*tuning) if arguments.budget else (None, "")
        alone, turns, tuned = [alone_ms(*settings)], [], []
        for _ in range(arguments.repeats):
            turns.append(in_turns_ms(*settings))
            tuned += [folder_ms(script, arguments.seconds)] if script else []
            alone.append(alone_ms(*settings))
    gaps = []
    for side, name in enumerate(SET_UPS):
        by_itself, in_turns = ([each[side] for each in runs] for runs in (alone, turns))
        gaps.append(statistics.median(in_turns) / statistics.median(by_itself) - 1)
        print(
            f"{name}: alone {_summary(by_itself)}, in turns {_summary(in_turns)}: {gaps[-1]:+.1%}"
        )
    behind = 0.0
    if tuned:
        by_hand = min(map(statistics.median, zip(*alone, strict=True)))
        behind = statistics.median(tuned) / by_hand - 1
        print(f"Tune's winner is {winner}.")
        print(f"Its folder alone: {_summary(tuned)}, {behind:+.1%} from the better script")
    return int(max(map(abs, gaps)) > TOLERANCE or behind > WINNER_TOLERANCE)


def _summary(times: list[float]) -> str:
    return f"{statistics.median(times):.2f} ms ({min(times):.2f} to {max(times):.2f})"


if __name__ == "__main__":
    sys.exit(main())
