"""What does each profiler cost a script, and which line does it blame?

    python benchmarks/watch.py launch-bound|python-loop|mask [--device D] [--rounds N] [--copies N]

The same script runs bare, bare again as a control, in the live window, under line_profiler and
under py-spy. They take short turns in random order, and the script times itself. Identical
processes differ, so there are several of each. Needs POSIX pipes, and both profilers.
--kinds picks among these, and the watch with no-events or no-window.
"""

import argparse
import contextlib
import os
import random
import signal
import subprocess
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

import numpy as np
from line_profiler import load_stats

from latencygui.storage.recording_file import load_recording

SUBJECT = Path(__file__).resolve().with_name("watched") / "subject.py"
KINDS = ("bare", "control", "watch", "line_profiler", "py-spy")
PARTS = ("no-events", "no-window")  # of the watch, to see where its cost lies
TARGETS = {"launch-bound": 1.03, "python-loop": 1.15, "mask": 1.03}
WARM_ROUNDS = 3


def line_with(text: str) -> int:
    lines = SUBJECT.read_text("utf-8").splitlines()
    return next(number for number, line in enumerate(lines, 1) if line.endswith(text))


class Side:
    def __init__(self, kind: str, workload: str, device: str, folder: Path) -> None:
        self.kind, self.folder, self.output = kind, folder, folder / "profile"
        self.over_unmarked: list[float] = []
        for name in ("go", "done"):
            os.mkfifo(folder / name)
        python, loop = [sys.executable], str(line_with(f"the pass of {workload}"))
        watch = ["-m", "latencygui", "watch", "--loop", loop, "--save", self.output]
        spy = ["py-spy", "record", "--format", "raw", "--idle", "--output", self.output, "--"]
        prefix = {
            "watch": [*python, *watch, "--window"],
            "no-events": [*python, *watch, "--window", "--no-events"],
            "no-window": [*python, *watch],
            "line_profiler": [*python, "-m", "kernprof", "-l", "-o", self.output],
            "py-spy": [*spy, *python],
        }.get(kind, python)
        self.process = subprocess.Popen(
            [*prefix, SUBJECT, workload, device, folder],
            stdout=subprocess.DEVNULL,
            env={"QT_QPA_PLATFORM": "offscreen", **os.environ, "LATENCYGUI_HOME": str(folder)},
        )

    def connect(self) -> None:
        self.go, self.done = (self.folder / "go").open("w"), (self.folder / "done").open()

    def turn(self) -> float:
        print(file=self.go, flush=True)
        own_ms, unmarked_ms = map(float, self.done.readline().split())
        self.over_unmarked.append(own_ms / unmarked_ms)
        return own_ms

    def end(self) -> None:
        self.go.close()
        self.done.read()
        if self.kind in ("watch", "no-events"):
            time.sleep(1)
            self.process.send_signal(signal.SIGINT)  # The window would stay open.
        self.process.wait()

    def blame(self, lines: range) -> Counter[int]:
        """Returns the profiler's figure for each line of the pass."""
        found: Counter[int] = Counter()
        if self.kind == "watch":
            statements = load_recording(self.output).results[-1].data["statements"]
            found.update({s["line"]: s["cost_ms"] for s in statements if s["parent"] is None})
        elif self.kind == "line_profiler":
            for timings in load_stats(self.output).timings.values():
                found.update({line: took for line, _, took in timings})
        elif self.kind == "py-spy":
            for stack in self.output.read_text("utf-8").splitlines():
                for line in (each for each in lines if f"subject.py:{each})" in stack):
                    found[line] += int(stack.rpartition(" ")[2])
        return Counter({line: found[line] for line in lines})


def main() -> int:
    parser = argparse.ArgumentParser()
    parser.add_argument("workload", choices=TARGETS)
    parser.add_argument("--device", default="cuda")
    parser.add_argument("--rounds", type=int, default=30)
    parser.add_argument("--copies", type=int, default=3)
    parser.add_argument("--kinds", nargs="+", choices=KINDS + PARTS, default=KINDS)
    options = parser.parse_args()
    kinds = tuple(dict.fromkeys(("bare", "watch", *options.kinds)))
    with contextlib.ExitStack() as stack:
        sides = []
        for kind in kinds * options.copies:
            folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
            sides.append(Side(kind, options.workload, options.device, folder))
            stack.callback(sides[-1].process.kill)
        times_ms: dict[str, list[float]] = {kind: [] for kind in kinds}
        for side in sides:
            side.connect()
        for _ in range(WARM_ROUNDS + options.rounds):
            for side in random.sample(sides, len(sides)):
                times_ms[side.kind].append(side.turn())
        for side in sides:
            side.end()
        rounds = {
            kind: np.median(np.reshape(each, (-1, options.copies))[WARM_ROUNDS:], axis=1)
            for kind, each in times_ms.items()
        }
        ratios = {kind: float(np.median(each / rounds["bare"])) for kind, each in rounds.items()}
        print(f"{options.workload} on {options.device}: bare {np.median(rounds['bare']):.3f} ms")
        is_right = True
        for side in sides[1 : len(kinds)]:
            text = f"{side.kind:14} {ratios[side.kind]:.3f} times"
            within = [each.over_unmarked[WARM_ROUNDS:] for each in sides if each.kind == side.kind]
            text += f"; {np.median(within):.3f} times an unmarked copy in its own process"
            if options.workload == "mask" and side.kind != "control":
                cause = line_with("# the cause")
                blame = side.blame(range(cause - 1, cause + 2))
                share = blame[cause] / blame.total()
                text += f"; gives the model's line {share:.1%}"
                is_right &= share > 0.9 or side.kind != "watch"
            print(text)
    is_met = is_right and ratios["watch"] <= TARGETS[options.workload]
    print(f"Target, at most {TARGETS[options.workload]} times: {'met' if is_met else 'MISSED'}")
    return 0 if is_met else 1


if __name__ == "__main__":
    sys.exit(main())
