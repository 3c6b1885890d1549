"""One process of observer.py: for each line on stdin it measures one turn and prints it."""

from __future__ import annotations

import json
import sys
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

SKIPPED = 2  # at the start of every turn, of either kind


def requests() -> Iterator[object]:
    yield "warm-up"
    yield from sys.stdin


def reply(ms: list[float], frames: int = 0) -> None:
    print(json.dumps({"ms": ms, "frames": frames}), flush=True)


def bare(name: str, shape: str, device: str, seconds: float) -> None:
    import torch
    import torchvision

    model = torchvision.models.get_model(name).to(device).eval()
    x = torch.randn([int(size) for size in shape.split("x")], device=device)
    synchronize = torch.cuda.synchronize if device == "cuda" else lambda: None
    with torch.no_grad():
        for _ in requests():
            readings: list[float] = []
            end = time.perf_counter() + seconds
            while time.perf_counter() < end or len(readings) <= SKIPPED:
                synchronize()
                t0 = time.perf_counter()
                y = model(x)  # noqa: F841 - kept until the next call, as people write it
                synchronize()
                readings.append((time.perf_counter() - t0) * 1e3)
            reply(readings[SKIPPED:])


def watched(name: str, shape: str, device: str, seconds: float, in_process: bool) -> None:
    sys.path.insert(0, str(Path(__file__).resolve().parent.parent))
    from PySide6.QtCore import QEvent, QEventLoop, QObject, QTimer

    from latencygui.api import thread_hosts
    from latencygui.engine.hosts.process import ProcessHost
    from latencygui.records.model import ModelRequest
    from latencygui.records.samples import stopwatch_ms
    from latencygui.records.settings import Limits, Settings
    from latencygui.stats.summary import counted_indices
    from latencygui.ui.shell.application import create_window
    from latencygui.ui.threads import start_qthread

    class FrameCounter(QObject):
        frames = 0

        def eventFilter(self, watched: QObject, event: QEvent) -> bool:
            self.frames += event.type() == QEvent.Type.Paint
            return False

    hosts: Any = thread_hosts(start_qthread) if in_process else ProcessHost
    window = create_window(
        hosts, Settings(device, inputs=(shape,)), Limits(seconds=seconds), None, in_process
    )
    window.show()
    counter, loop, timer = FrameCounter(), QEventLoop(), QTimer(interval=50)
    window.explorer.plots.viewport().installEventFilter(counter)
    timer.timeout.connect(loop.quit)
    timer.start()
    for number, _ in enumerate(requests(), start=1):
        counter.frames = 0
        if number == 1:
            window.engine.open(ModelRequest(f"torchvision:{name}"))
        else:
            window.engine.start()
        while len(window.status.reports) < number or window.status.phase != "idle":
            if window.status.failure:
                window.close()
                raise window.status.failure
            loop.exec()
        rows = window.status.recording.runs[-1].samples.view()
        reply(stopwatch_ms(rows, True)[counted_indices(rows, SKIPPED)].tolist(), counter.frames)
    window.close()


if __name__ == "__main__":
    kind, name, shape, device, seconds = sys.argv[1:]
    if kind in ("bare", "control"):
        bare(name, shape, device, float(seconds))
    else:
        watched(name, shape, device, float(seconds), kind == "in-process")
