"""Installs latencygui as a user would, and uses it from outside the checkout. Linux, with Xvfb.

    python packaging/check_install.py [--torch REQUIREMENT]
    python packaging/check_install.py --keeps-torch

A wheel of the last commit, and that commit by `git+file://`, each go into a fresh environment,
which is deleted afterwards. Each takes a torch of its own, so it needs several GB and minutes.
--keeps-torch runs the README's pip commands and the doctor's cures beside stand-ins for a vendor's
torch and an old one. It needs no screen, and downloads no torch.
"""

import argparse
import contextlib
import json
import os
import re
import subprocess
import sys
import tempfile
import time
import zipfile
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


def check_install(source: str, torch: str) -> None:
    """Installs `source` into the empty working folder, and tries each way of using it."""
    here = Path.cwd()
    run(sys.executable, "-m", "venv", "an é environment")
    programs = here / "an é environment" / "bin"
    command = programs / "latencygui"
    run(programs / "python", "-m", "pip", "install", "--no-compile", torch, source)

    found = json.loads(run(command, "doctor", "--json"))
    versions = found["facts"]["worker"]["versions"]
    require(found["opens_window"] and found["devices"], f"the doctor is content with {versions}")
    measured = json.loads(run(command, "run", *MODEL, "--iterations", "30", "--json"))
    require(measured["runs"][0]["iterations"] == 30, "`run` measures")
    Path("loop.py").write_text("import time\nwhile True:\n    time.sleep(0.01)\n")
    watched = json.loads(run(command, "watch", "--iterations", "30", "--json", "loop.py"))
    require(watched["loop"]["line"] == 2 and watched["pass_ms"] >= 10, "`watch` finds the pass")
    via = ("--via", f"env XDG_CACHE_HOME={here}", "--python", programs / "python")
    measured = json.loads(run(command, "run", *MODEL, *via, "--iterations", "30", "--json"))
    require(measured["environment"]["via"], "`--via` sends its own source")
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
    options = ["--iterations", "30", "--save", str(saved)]
    words = [str(programs / "latencygui-window"), *MODEL, *options]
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


def stand_in_torch(version: str) -> str:
    """Writes a wheel that holds only a version, and returns its name."""
    name, about = f"torch-{version}-py3-none-any.whl", f"torch-{version}.dist-info"
    with zipfile.ZipFile(name, "w") as wheel:
        wheel.writestr("torch/__init__.py", "from . import version\nfrom .version import *")
        text = f"__all__ = ['__version__']\n__version__ = '{version}'\ncuda = hip = None"
        wheel.writestr("torch/version.py", text)
        wheel.writestr(
            f"{about}/METADATA", f"Metadata-Version: 2.1\nName: torch\nVersion: {version}"
        )
        wheel.writestr(f"{about}/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true")
        wheel.writestr(f"{about}/RECORD", "")
    return name


def check_torch_is_kept(version: str) -> None:
    """Checks, in the empty working folder, that no command of ours replaces this torch."""
    programs = Path.cwd() / "environment" / "bin"
    run(sys.executable, "-m", "venv", programs.parent)
    run(programs / "pip", "install", stand_in_torch(version))
    variables = {**os.environ, "PATH": f"{programs}{os.pathsep}{os.environ['PATH']}"}

    def keeps_torch(line: str, may_fail: bool) -> None:
        done = subprocess.run(line, shell=True, cwd=ROOT, env=variables, capture_output=True)
        is_kept = f"torch=={version}" in run(programs / "pip", "list", "--format=freeze").split()
        claim = f"torch {version} stays after `{line}` (status {done.returncode})"
        require(is_kept and (may_fail or not done.returncode), claim)

    readme = (ROOT / "README.md").read_text("utf-8")
    for line in dict.fromkeys(re.findall(r"pip install [^`#\n]+", readme)):
        keeps_torch(line, may_fail=False)
    checks = json.loads(run(programs / "latencygui", "doctor", "--json"))["checks"]
    for cure in (check["cure"] for check in checks if "-m pip install" in check["cure"]):
        keeps_torch(cure.rpartition("Run: ")[2], may_fail=True)  # Maybe no torchvision fits it.


@contextlib.contextmanager
def empty_working_folder() -> Iterator[None]:
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        os.environ.update(LATENCYGUI_HOME=f"{folder}/state", XDG_DATA_HOME=f"{folder}/data")
        yield
        os.chdir(ROOT)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--torch", default="torch", metavar="REQUIREMENT")
    parser.add_argument("--keeps-torch", action="store_true")
    arguments = parser.parse_args()
    os.environ.pop("PYTHONPATH", None)
    if arguments.keeps_torch:
        for version in ("2.6.0a0+abc", "2.4.1"):
            with empty_working_folder():
                check_torch_is_kept(version)
        return
    commit = run("git", "-C", ROOT, "rev-parse", "HEAD").strip()
    address = f"git+{ROOT.as_uri()}@{commit}"
    with virtual_screen(), tempfile.TemporaryDirectory() as wheels:
        run(sys.executable, "-m", "pip", "wheel", "--no-deps", "--wheel-dir", wheels, address)
        for source in (str(next(Path(wheels).glob("*.whl"))), address):
            print(source, flush=True)
            with empty_working_folder():
                check_install(source, arguments.torch)


if __name__ == "__main__":
    main()
