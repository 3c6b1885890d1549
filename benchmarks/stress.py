"""Uses the real window at random while it measures, and kills its workers. It needs Linux.

    python benchmarks/stress.py [--seed N] [--steps 1000] [--kills 50] [--device cuda] [--windows N]
                                [--linked]

The model logs its own calls, and every sample is held against that log. The seed fixes the
order of the actions, but not where in a call each of them falls. Exits with 1 if a check fails.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from collections import Counter
from dataclasses import dataclass, field, replace
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
sys.path.insert(0, str(ROOT))

from benchmarks.stressing.checks import CHECKS  # noqa: E402
from latencygui.records.plain import from_plain  # noqa: E402


@dataclass(frozen=True)
class WindowResult:
    actions: dict[str, int] = field(default_factory=dict)
    totals: dict[str, int] = field(default_factory=dict)
    longest_step_s: float = 0.0
    rests: tuple[dict[str, int], ...] = ()  # what the window held each time it was at rest
    problems: tuple[tuple[str, str], ...] = ()  # the check, and what it found


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--steps", type=int, default=1000)
    parser.add_argument("--kills", type=int, default=50)
    parser.add_argument("--device", choices=("cpu-queue", "cuda"), default="cpu-queue")
    parser.add_argument("--windows", type=int, default=1, help="processes that share the steps")
    parser.add_argument("--linked", action="store_true", help="measure through a relay, as --via")
    parser.add_argument("--one-window-in", type=Path, help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if folder := arguments.one_window_in:
        from benchmarks.stressing.trial import Trial

        trial = Trial(arguments.device, folder, arguments.seed, arguments.linked)
        (folder / "result").write_text(json.dumps(trial.run(arguments.steps, arguments.kills)))
        return 0
    if arguments.windows < 1 or not 0 <= arguments.kills <= arguments.steps:
        parser.error("give at least one window, and no more kills than steps")
    began = time.monotonic()
    with tempfile.TemporaryDirectory(prefix="latencygui stress é ") as name:
        results = run_windows(arguments, Path(name))
    print(f"{arguments.device}, seed {arguments.seed}, {time.monotonic() - began:.0f} s")
    return report(results)


def run_windows(arguments: argparse.Namespace, root: Path) -> list[WindowResult]:
    """Runs the windows at once. They share one state folder, as one user's windows do."""
    defaults = {"QT_QPA_PLATFORM": "offscreen", "OMP_NUM_THREADS": "1"}
    environment = {**defaults, **os.environ, "LATENCYGUI_HOME": str(root / "state")}
    # The model imports its log from this checkout, which need not be installed.
    environment["PYTHONPATH"] = os.pathsep.join(filter(None, [str(ROOT), os.getenv("PYTHONPATH")]))
    count, started = arguments.windows, []
    for index in range(count):
        (folder := root / f"window {index + 1}").mkdir()
        share = {
            "--seed": arguments.seed * 1000 + index,
            "--steps": len(range(index, arguments.steps, count)),
            "--kills": len(range(index, arguments.kills, count)),
            "--device": arguments.device,
            "--one-window-in": folder,
        }
        words = [sys.executable, __file__, *(f"{key}={value}" for key, value in share.items())]
        words += ["--linked"] if arguments.linked else []
        started.append((subprocess.Popen(words, env=environment), folder / "result"))
    results = []
    for process, path in started:
        code = process.wait()
        result = from_plain(WindowResult, json.loads(path.read_text()) if path.exists() else {})
        if code or not path.exists():
            problem = ("error", f"the window ended with status {code}")
            result = replace(result, problems=(*result.problems, problem))
        results.append(result)
    return results


def report(results: list[WindowResult]) -> int:
    actions = sum((Counter(result.actions) for result in results), Counter[str]())
    checked = sum((Counter(result.totals) for result in results), Counter[str]())
    for title, total in ((f"{actions.total()} steps", actions), ("checked", checked)):
        print(f"{title}: " + ", ".join(f"{count:,} {name}" for name, count in total.items()))
    for number, result in enumerate(results, 1):
        if rests := result.rests:
            held = (f"{name} {'/'.join(str(rest[name]) for rest in rests)}" for name in rests[0])
            longest = f"longest step {result.longest_step_s:.1f} s"
            print(f"window {number} at rest: {', '.join(held)} MB; {longest}")
    problems = [problem for result in results for problem in result.problems]
    broke_off = any(name in ("hang", "error") for name, _ in problems)
    for check in CHECKS:
        found = [text for name, text in problems if name == check]
        verdict = f"FAILED ({len(found)})" if found else "unfinished" if broke_off else "ok"
        print(f"{check:11}{verdict}")
        for text in found[:5]:
            print(f"    {text}")
    return 1 if problems else 0


if __name__ == "__main__":
    sys.exit(main())
