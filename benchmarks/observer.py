"""Does watching change the answer? The live window against a bare loop with no window.

    python benchmarks/observer.py gpu-bound|launch-bound|cpu|small-cpu [--rounds N] [--copies N]

Four kinds of process take short turns in random order: a bare loop, the same again as a
control, the window with its worker, and the window with --in-process. Identical processes
differ from each other, so there are several copies of each. Needs POSIX signals.
"""

from __future__ import annotations

import argparse
import json
import os
import random
import signal
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

# Model, input, device, seconds a turn, and the allowed change of the median and of p99.
WORKLOADS = {
    "gpu-bound": ("resnet50", "64x3x224x224", "cuda", 0.5, 0.01, None),
    "launch-bound": ("resnet18", "1x3x224x224", "cuda", 0.25, 0.03, 0.15),
    "cpu": ("resnet18", "1x3x224x224", "cpu", 0.5, 0.03, 0.15),
    "small-cpu": ("squeezenet1_1", "1x3x32x32", "cpu", 0.5, 0.03, 0.15),
}
KINDS = ("bare", "control", "window", "in-process")
Turns = list[list[np.ndarray]]  # by copy, then by turn


class Subject:
    def __init__(self, kind: str, workload: str, home: str) -> None:
        model, shape, device, seconds, *_ = WORKLOADS[workload]
        script = Path(__file__).with_name("observer_subject.py")
        self.process = subprocess.Popen(
            [sys.executable, str(script), kind, model, shape, device, str(seconds)],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
            env={"QT_QPA_PLATFORM": "offscreen", **os.environ, "LATENCYGUI_HOME": home},
        )
        self.frames = 0

    def read(self) -> np.ndarray:
        assert self.process.stdout is not None
        reply = json.loads(self.process.stdout.readline())
        self.process.send_signal(signal.SIGSTOP)  # so that there really is no window meanwhile
        self.frames += reply["frames"]
        return np.array(reply["ms"])

    def turn(self) -> np.ndarray:
        self.process.send_signal(signal.SIGCONT)
        print(file=self.process.stdin, flush=True)
        return self.read()

    def close(self) -> None:
        self.process.send_signal(signal.SIGCONT)
        self.process.communicate()


def figures(turns: Turns) -> np.ndarray:
    pooled = np.concatenate([turn for copy in turns for turn in copy])
    return np.array([np.median(pooled), pooled.mean(), np.percentile(pooled, 99)])


def control_noise(bare: Turns, random_source: random.Random) -> np.ndarray:
    """How far two groups of identical bare processes differ, 95% of the time."""

    def group() -> np.ndarray:
        copies = random_source.choices(bare, k=len(bare) // 2)
        return figures([random_source.choices(copy, k=len(copy)) for copy in copies])

    return np.percentile([np.abs(group() / group() - 1) for _ in range(500)], 95, axis=0)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workload", choices=WORKLOADS)
    parser.add_argument("--rounds", type=int, default=120)
    parser.add_argument("--copies", type=int, default=3)
    arguments = parser.parse_args()
    *described, seconds, median_target, p99_target = WORKLOADS[arguments.workload]
    order = random.Random(0)
    turns: dict[str, Turns] = {kind: [[] for _ in range(arguments.copies)] for kind in KINDS}
    with tempfile.TemporaryDirectory() as home:
        subjects = {k: [Subject(k, arguments.workload, home) for _ in turns[k]] for k in KINDS}
        everyone = [subject for copies in subjects.values() for subject in copies]
        try:
            for subject in everyone:
                subject.read()  # its warm-up
                subject.frames = 0
            for index in range(arguments.rounds):
                copy = index % arguments.copies
                for kind in order.sample(KINDS, len(KINDS)):
                    turns[kind][copy].append(subjects[kind][copy].turn())
        finally:
            for subject in everyone:
                subject.close()

    bare, noise = figures(turns["bare"]), control_noise(turns["bare"] + turns["control"], order)
    print(*described, f"{arguments.rounds} rounds of {seconds} s, {arguments.copies} copies")
    print(f"{'':14}{'median':>8}{'mean':>8}{'p99':>8}{'calls':>8}{'paints/s':>10}")
    print(f"{'bare, ms':14}" + "".join(f"{value:8.3f}" for value in bare))
    for kind in KINDS[1:]:
        ratios = "".join(f"{value:8.3f}" for value in figures(turns[kind]) / bare)
        calls = sum(len(turn) for copy in turns[kind] for turn in copy)
        rate = sum(subject.frames for subject in subjects[kind]) / arguments.rounds / seconds
        print(f"{kind:14}{ratios}{calls:8}{rate:10.1f}")
    print(f"{'noise, 95%':14}" + "".join(f"{value:8.3f}" for value in noise))
    change, missed = np.abs(figures(turns["window"]) / bare - 1), False
    for name, index, target in (("median", 0, median_target), ("p99", 2, p99_target)):
        if target is not None:
            verdict = "met" if change[index] <= target else "within the control's noise"
            if change[index] > max(target, noise[index]):
                verdict, missed = "MISSED", True
            print(f"window {name}: off by {change[index]:.1%}, target {target:.0%}: {verdict}")
    return int(missed)


if __name__ == "__main__":
    sys.exit(main())
