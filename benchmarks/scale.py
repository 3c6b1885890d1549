"""Checks that the real window, engine and worker stay fast at any length of recording.

    python benchmarks/scale.py [live] [opened] [many-runs] [command]

Live runs time an empty workload. Opened recordings hold simulated GPU times, since those fill
every plot. Each part has a process of its own, so that its memory is its own. Needs POSIX.
"""

from __future__ import annotations

import functools
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

ROOT = Path(__file__).resolve().parent.parent
sys.path.insert(0, str(ROOT))

from latencygui.records.model import ModelInfo, ModelRequest  # noqa: E402
from latencygui.records.recording import Conditions, DeviceInfo, Recording, Run  # noqa: E402
from latencygui.records.samples import SAMPLE  # noqa: E402
from latencygui.records.settings import Settings  # noqa: E402
from latencygui.storage.recording_file import load_recording, save_recording  # noqa: E402

if TYPE_CHECKING:
    from benchmarks.scale_window import InstrumentedWindow

MILLION = 1_000_000
EMPTY = f"{ROOT / 'tests' / 'small_models.py'}:empty"
SPIKE_AT, SPIKE_MS = 612_345, 20.0
FRAME_MS, PAUSE_MS, BYTES, RATE = 33, 100, 100, 200_000
VISIBLE = 48  # of 255

Row = tuple[str, float, str, float]  # what, its figure, < or >, and the target


def watch(settings: Settings) -> InstrumentedWindow:
    from benchmarks.scale_window import InstrumentedWindow

    return InstrumentedWindow(settings)


def live() -> Iterator[Row]:
    seen = watch(Settings("cpu", idle_ms=5))
    seen.window.opener.open_request(ModelRequest(EMPTY), {})
    seen.until(lambda: seen.samples > 200)
    seen.plots.set_mode("all")
    seen.count_memory_from_here()
    seen.page.change("idle_ms", 0.0)
    frame_ms = float(FRAME_MS)
    for size, name in ((MILLION, "1 million"), (10 * MILLION, "10 million")):
        seen.until(lambda: seen.samples >= size)  # noqa: B023
        yield f"Live, {name}: bytes a sample", seen.steady_bytes_a_sample(), "<", BYTES
        seen.parked_frames.clear()
        seen.until(lambda: len(seen.parked_frames) >= 15)
        median_ms = statistics.median(ms for shown, ms in seen.parked_frames if shown >= size)
        yield f"Live, {name}: frame, ms", median_ms, "<", frame_ms
        frame_ms = 2 * median_ms
        pause_ms = seen.longest_pause_ms(seen.zoom_in_and_out)
        yield f"Live, {name}: longest pause zooming, ms", pause_ms, "<", PAUSE_MS
    long_run = seen.engine.status.recording.runs[-1]

    def toggle() -> None:  # A CPU has no use for the toggles, so this moves to the emulated queue.
        next_run(seen, lambda: seen.page.change("device", "cpu-queue"))
        for key in ("synchronize", "cuda_events", "empty_cache") * 2:
            next_run(seen, seen.page.settings.toggles[key].click)
            seen.wait(0.3)

    pause_ms = seen.longest_pause_ms(toggle)
    yield "Live, 10 million: longest pause toggling, ms", pause_ms, "<", PAUSE_MS
    peak = max(each for samples, each in seen.bytes_a_sample if samples >= MILLION)
    yield "Live, from 1 million on: bytes a sample at the peak", peak, "<", BYTES
    yield "Samples a second, in the window", rate(long_run), ">", RATE
    seen.close()


def next_run(seen: InstrumentedWindow, action: Callable[[], object]) -> None:
    runs = len(seen.window.status.reports)
    action()
    seen.until(
        lambda: len(seen.plots.timeline.runs) > runs and seen.plots.timeline.runs[-1].samples
    )


def rate(run: Run) -> float:
    """Returns samples a second by the wall clock, with every pause to paint, analyse and store."""
    return len(run.samples) / float(run.samples.view()["start_ms"][-1]) * 1e3


def opened(path: str) -> Iterator[Row]:
    seen = watch(Settings())
    seen.count_memory_from_here()
    seconds = open_file(seen, path)
    name = f"Opened, {seen.samples // MILLION} million"
    yield f"{name}: to its first painted figures, s", seconds, "<", seen.samples / MILLION
    yield f"{name}: spike's contrast, of 255", seen.contrast_at(SPIKE_AT, SPIKE_MS), ">", VISIBLE
    beside = seen.contrast_at(seen.samples * 3 // 4, SPIKE_MS)
    yield f"{name}: the same with no spike", beside, "<", 1
    yield f"{name}: frame, ms", panning_frame_ms(seen), "<", FRAME_MS
    pause_ms = seen.longest_pause_ms(seen.zoom_in_and_out)
    yield f"{name}: longest pause zooming, ms", pause_ms, "<", PAUSE_MS
    yield f"{name}: bytes a sample", seen.steady_bytes_a_sample(), "<", BYTES
    if seen.samples == MILLION:
        yield from export(seen, Path(path).with_suffix(".csv"))
    yield f"{name}: bytes a sample at the peak", seen.peak_bytes_a_sample(), "<", BYTES
    seen.close()


def open_file(seen: InstrumentedWindow, path: str) -> float:
    before, began = seen.window.status.recording, time.perf_counter()
    seen.window.opener.open(path)
    seen.until(lambda: seen.window.status.recording is not before and seen.window.status.reports)
    paints = seen.paints
    seen.plots.viewport().update()
    seen.until(lambda: seen.paints > paints)
    return time.perf_counter() - began


def panning_frame_ms(seen: InstrumentedWindow) -> float:
    ends = [seen.samples * (101 + step) // 100 for step in range(40)]
    pans = (functools.partial(seen.plots.zoom_to, 0, end) for end in ends)
    return statistics.median(map(seen.frame_ms, pans))


def export(seen: InstrumentedWindow, path: Path) -> Iterator[Row]:
    exporter, ended, steps = seen.window.exporter, list[float](), set[int]()
    exporter.finished.connect(lambda _: ended.append(time.perf_counter()))
    exporter.progress.bar.valueChanged.connect(steps.add)

    def export_while_zooming() -> None:
        exporter.export_table(path, "iterations", None, False)
        seen.zoom_in_and_out()
        seen.until(lambda: ended)

    began = time.perf_counter()
    pause_ms = seen.longest_pause_ms(export_while_zooming)
    yield "CSV of 1 million, while zooming: s", ended[0] - began, "<", 10
    yield "CSV of 1 million: longest pause, ms", pause_ms, "<", PAUSE_MS
    yield "CSV of 1 million: steps of its progress bar", len(steps), ">", 20
    older = path.stat()
    exporter.export_table(path, "iterations", None, True)
    seen.until(lambda: exporter.progress.isVisible() and 10 < exporter.progress.bar.value() < 100)
    began = time.perf_counter()
    exporter.progress.cancel.click()
    seen.until(lambda: len(ended) == 2)
    yield "CSV of 1 million: Cancel takes, ms", (ended[1] - began) * 1e3, "<", PAUSE_MS
    with path.open("rb") as file:
        rows = sum(1 for _ in file) - 1 if path.stat().st_mtime_ns == older.st_mtime_ns else 0
    yield "CSV of 1 million: rows lost from the older file", abs(MILLION - rows), "<", 1


def many_runs(path: str) -> Iterator[Row]:
    seen = watch(Settings("cpu-queue"))
    yield "1,000 runs, opened: to its first painted figures, s", open_file(seen, path), "<", 1
    yield "1,000 runs, opened: frame, ms", panning_frame_ms(seen), "<", FRAME_MS
    pause_ms = seen.longest_pause_ms(seen.zoom_in_and_out)
    yield "1,000 runs, opened: longest pause zooming, ms", pause_ms, "<", PAUSE_MS
    seen.window.opener.open_request(ModelRequest(EMPTY), {})
    seen.until(lambda: seen.window.status.phase == "measuring")
    seen.plots.set_mode("all")

    def toggle_until(runs: int) -> None:
        while (count := len(seen.window.status.reports)) < runs:
            seen.page.settings.toggles["synchronize"].click()
            seen.until(lambda: len(seen.window.status.reports) > count)

    toggle_until(970)
    pause_ms = seen.longest_pause_ms(lambda: toggle_until(1000))
    yield "1,000 runs, live: longest pause toggling, ms", pause_ms, "<", PAUSE_MS
    seen.close()


def command(path: str) -> Iterator[Row]:
    words = ["-m", "latencygui", "run", EMPTY, "--device", "cpu", "--seconds", "8", "--save", path]
    subprocess.run([sys.executable, *words], check=True, stdout=subprocess.DEVNULL, cwd=ROOT)
    yield "Samples a second, in `run --save`", rate(load_recording(Path(path)).runs[0]), ">", RATE


def simulate(path: str, runs: str, calls: str) -> Iterator[Row]:
    random, model = np.random.default_rng(0), ModelInfo("simulated", "simulated")
    recording = Recording(model=model)
    for number in range(1, int(runs) + 1):
        rows = np.zeros(int(calls), SAMPLE)
        rows["event_ms"] = 2 * np.exp(random.normal(0, 0.05, len(rows)))
        rows["event_ms"][SPIKE_AT : SPIKE_AT + 1] = SPIKE_MS
        rows["call_ms"], rows["after_ms"] = 0.3 * rows["event_ms"], 0.001
        rows["wait_ms"] = 0.7 * rows["event_ms"] + 0.012
        rows["start_ms"] = np.cumsum(rows["event_ms"], dtype=np.float64)
        settings = Settings("cuda:0", empty_cache=number % 2 == 0)
        device = DeviceInfo("cuda:0", "a simulated GPU", queues_work=True)
        recording.runs.append(Run(number, Conditions(settings, device, model), outcome="finished"))
        recording.runs[-1].samples.extend(rows)
    save_recording(recording, Path(path))
    yield from ()


def in_own_process(home: str, part: Callable[..., Iterator[Row]], *arguments: object) -> list[Row]:
    words = [sys.executable, __file__, "--part", part.__name__, *map(str, arguments)]
    environment = {"QT_QPA_PLATFORM": "offscreen", **os.environ, "LATENCYGUI_HOME": home}
    printed = subprocess.run(words, check=True, stdout=subprocess.PIPE, env=environment).stdout
    return list(json.loads(printed))


def measure(parts: list[str], home: str) -> Iterator[Row]:
    run, path = functools.partial(in_own_process, home), f"{home}/simulated.latency"
    if "live" in parts:
        yield from run(live)
    if "opened" in parts:
        frame_ms = float(FRAME_MS)
        for calls in (MILLION, 10 * MILLION):
            run(simulate, path, 1, calls)
            for name, figure, side, target in run(opened, path):
                if name.endswith("frame, ms"):
                    target, frame_ms = frame_ms, 2 * figure
                yield name, figure, side, target
    if "many-runs" in parts:
        run(simulate, path, 1000, 1000)
        yield from run(many_runs, path)
    if "command" in parts:
        yield from run(command, path)


def main(parts: list[str]) -> int:
    known = ["live", "opened", "many-runs", "command"]
    if not set(parts) <= set(known):
        sys.exit(__doc__)
    missed = False
    with tempfile.TemporaryDirectory() as home:
        for name, figure, side, target in measure(parts or known, home):
            holds = figure < target if side == "<" else figure > target
            missed |= not holds
            cells = (f"{x:,.0f}" if x >= 100 else f"{x:.3g}" for x in (figure, target))
            print(f"{name:58}{next(cells):>9}  {side} {next(cells):9}{'' if holds else 'MISSED'}")
    return int(missed)


if __name__ == "__main__":
    if sys.argv[1:2] == ["--part"]:
        print(json.dumps(list(globals()[sys.argv[2]](*sys.argv[3:]))))
    else:
        sys.exit(main(sys.argv[1:]))
