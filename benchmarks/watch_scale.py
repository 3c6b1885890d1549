"""Does the watch stay small, and the window responsive, with a million passes or 200 files?

python -m benchmarks.watch_scale
"""

import contextlib
import os
import sys
import tempfile
import time
from pathlib import Path

import psutil
from PySide6.QtWidgets import QApplication

from benchmarks.scale_window import InstrumentedWindow
from latencygui.probes.watch.spec import WatchOptions
from latencygui.records.script import Script
from latencygui.records.settings import Settings

PASSES, FILES, FUNCTIONS = 1_000_000, 200, 20
LONGEST_PAUSE_MS, MOST_GROWTH_MB = 250, 300
MILLION = f"""\
for number in range({PASSES}):
    numbers = range(200)
    total = sum(numbers)
    largest = max(numbers)
    mean = total / 200
"""
FUNCTION = """\
def step_{0}(x):
    for part in range(2):
        if x % 2:
            x += sum(range(2000))
        else:
            x -= part
    with contextlib.nullcontext():
        return x
"""


def write_project(folder: Path) -> Path:
    for number in range(FILES):
        text = "\n".join(map(FUNCTION.format, range(FUNCTIONS)))
        (folder / f"part_{number}.py").write_text(f"import contextlib\n{text}")
    names = [f"part_{number}" for number in range(FILES)]
    calls = "".join(f"    {name}.step_0(1) + {name}.step_1(1)\n" for name in names)
    (folder / "project.py").write_text(f"import {', '.join(names)}\nfor _ in range(300):\n{calls}")
    return folder / "project.py"


def watch(script: Path, loop: str | None) -> bool:
    view, own = InstrumentedWindow(Settings()), psutil.Process()
    before_mb, began = own.memory_info().rss / 1e6, time.monotonic()
    peaks_mb: dict[str, float] = {}
    view.window.tabs.watch_script(Script(str(script), ()), is_foreign=True)
    view.engine.probe("watch", WatchOptions(Script(str(script), ()), loop), None)
    view.until(lambda: view.engine.status.probe)
    pause_ms = 0.0
    while view.engine.status.probe:
        pause_ms = max(pause_ms, view.longest_pause_ms(lambda: view.wait(0.2)))
        for process in (own, *own.children(recursive=True)):
            with contextlib.suppress(psutil.Error):
                size_mb = process.memory_info().rss / 1e6
                is_script = "--run" in process.cmdline()
                name = "window" if process is own else "script" if is_script else "worker"
                peaks_mb[name] = max(peaks_mb.get(name, 0), size_mb)
    found = view.engine.status.recording.results[-1].data
    peaks_mb["window"] -= before_mb
    print(
        f"{script.name}: {found['loop']['passes']:,} passes of {found['pass_ms']:.3f} ms and "
        f"{len(found['statements']):,} statements in {time.monotonic() - began:.0f} s. Longest "
        f"pause {pause_ms:.0f} ms. The window grew by {peaks_mb['window']:.0f} MB; the worker took "
        f"{peaks_mb['worker']:.0f} MB and the script {peaks_mb['script']:.0f} MB.",
        *found["notes"],
        sep="\n  ",
    )
    view.window.close()
    return pause_ms <= LONGEST_PAUSE_MS and max(peaks_mb.values()) <= MOST_GROWTH_MB


def main() -> int:
    os.environ.setdefault("QT_QPA_PLATFORM", "offscreen")
    _application = QApplication([])
    with tempfile.TemporaryDirectory() as name:
        os.environ["LATENCYGUI_HOME"], folder = name, Path(name)
        (folder / "million.py").write_text(MILLION)
        are_met = [watch(folder / "million.py", "1"), watch(write_project(folder), None)]
    verdict = "met" if all(are_met) else "MISSED"
    print(f"Targets, no pause over {LONGEST_PAUSE_MS} ms and {MOST_GROWTH_MB} MB each: {verdict}")
    return 0 if all(are_met) else 1


if __name__ == "__main__":
    sys.exit(main())
