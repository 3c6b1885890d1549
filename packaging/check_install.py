"""Installs latencygui as a user would, and uses it from outside the checkout. Linux, with Xvfb.

    python packaging/check_install.py [--torch REQUIREMENT]

A wheel of the last commit, and that commit by `git+file://`, each go into a fresh environment,
which is deleted afterwards. Each takes a torch of its own, so it needs several GB and minutes.
"""

from __future__ import annotations

import argparse
import contextlib
import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
MODEL = ("demo:rollout", "--device", "cpu", "--input", "1x4x16x16")
WINDOW_LIMIT_S = 180
INTERRUPTED = 130  # the status of a window that closed in good order on a signal
RESOURCES = """
import sys
from latencygui.records.folders import PACKAGE, resource
from latencygui.storage.recording_file import load_recording
assert PACKAGE.is_relative_to(sys.prefix), PACKAGE
lessons = [load_recording(path) for path in resource("").glob("lesson-*.latency")]
print(len(lessons))
"""


def run(*words: str | Path) -> str:
    done = subprocess.run(words, capture_output=True, text=True)
    if done.returncode:
        sys.exit(f"FAILED: {' '.join(map(str, words))}\n{done.stdout}{done.stderr}")
    return done.stdout


def require(holds: object, claim: str) -> None:
    if not holds:
        sys.exit(f"FAILED: {claim}")
    print(f"  {claim}", flush=True)


@contextlib.contextmanager
def virtual_screen() -> Iterator[None]:
    words = ["Xvfb", "-displayfd", "1", "-nolisten", "tcp", "-noreset"]
    with subprocess.Popen(words, stdout=subprocess.PIPE, text=True) as server:
        assert server.stdout
        os.environ.update(DISPLAY=f":{server.stdout.readline().strip()}", QT_QPA_PLATFORM="xcb")
        try:
            yield
        finally:
            server.terminate()


def check(source: str, torch: str) -> None:
    """In the working folder, which is empty."""
    here = Path.cwd()
    os.environ.update(LATENCYGUI_HOME=str(here / "state"), XDG_DATA_HOME=str(here / "data"))
    run(sys.executable, "-m", "venv", "an é environment")
    programs = here / "an é environment" / "bin"
    command = programs / "latencygui"
    run(programs / "python", "-m", "pip", "install", "--no-compile", torch, source)

    found = json.loads(run(command, "doctor", "--json"))
    versions = found["facts"]["worker"]["versions"]
    require(found["opens_window"] and found["devices"], f"the doctor is content with {versions}")
    measured = json.loads(run(command, "run", *MODEL, "--iterations", "30", "--json"))
    require(measured["runs"][0]["iterations"] == 30, "`run` measures")
    require(measure_in_window(programs, here / "window.latency"), "the window opens and measures")
    run(command, "report", "window.latency", "--html", "report.html")
    style = (ROOT / "resources" / "report.css").read_text("utf-8").strip().splitlines()[0]
    require(style in Path("report.html").read_text("utf-8"), "the HTML report has its style sheet")
    lessons = len(list((ROOT / "resources").glob("lesson-*.latency")))
    require(int(run(programs / "python", "-c", RESOURCES)) == lessons, f"{lessons} lessons open")
    run(command, "launcher")
    [entry] = (here / "data" / "applications").glob("*.desktop")
    require(
        f'Exec="{programs}/latencygui-window"' in entry.read_text("utf-8"), "the launcher is in"
    )


def measure_in_window(programs: Path, saved: Path) -> bool:
    words = [
        str(programs / "latencygui-window"),
        *MODEL,
        "--iterations",
        "30",
        "--save",
        str(saved),
    ]
    report = [str(programs / "latencygui"), "report", str(saved), "--json"]
    deadline, is_done = time.monotonic() + WINDOW_LIMIT_S, False
    with subprocess.Popen(words) as window:
        try:
            while not is_done and window.poll() is None and time.monotonic() < deadline:
                time.sleep(2)
                runs = json.loads(subprocess.run(report, capture_output=True).stdout).get("runs")
                is_done = bool(runs) and runs[0]["iterations"] == 30
            run("xdotool", "search", "--onlyvisible", "--name", "latencygui")
        finally:
            window.terminate()
    return is_done and window.returncode == INTERRUPTED


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--torch", default="torch", metavar="REQUIREMENT")
    torch = parser.parse_args().torch
    os.environ.pop("PYTHONPATH", None)
    commit = run("git", "-C", ROOT, "rev-parse", "HEAD").strip()
    address = f"git+{ROOT.as_uri()}@{commit}"
    with virtual_screen(), tempfile.TemporaryDirectory() as wheels:
        run(sys.executable, "-m", "pip", "wheel", "--no-deps", "--wheel-dir", wheels, address)
        for source in (str(next(Path(wheels).glob("*.whl"))), address):
            print(source, flush=True)
            with tempfile.TemporaryDirectory() as folder:
                os.chdir(folder)
                check(source, torch)
                os.chdir(ROOT)


if __name__ == "__main__":
    main()
