"""The short separate pass: checks that cost time or synchronize, and so are never samples."""

from __future__ import annotations

import contextlib
import itertools
import linecache
import statistics
import sys
import time
import warnings
from collections import Counter
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import torch

from latencygui.records.folders import PACKAGE
from latencygui.records.observations import Inspection, SyncSite, Tuning
from latencygui.records.recording import Conditions
from latencygui.records.speedups import compiles
from latencygui.worker.devices.base import Device
from latencygui.worker.models import Prepared
from latencygui.worker.probes.busy import busy_ms

PART_S = 0.12  # for each part of the pass, though never fewer than FEWEST calls
FEWEST, MOST, MOST_GATED = 3, 200, 15
SLOW_CALL_MS = 300  # beyond this the pass makes as few calls as it can
TUNING_ROUNDS = 6


def needs_inspection(conditions: Conditions) -> bool:
    return conditions.device.kind == "cuda" or conditions.settings.idle_ms > 0


def inspect(conditions: Conditions, prepared: Prepared, device: Device) -> Inspection:
    """Call with the queue drained."""
    variants = itertools.cycle(prepared.variants)
    shapes = len(prepared.variants)
    launch = device.launcher(prepared.call)

    def call() -> None:
        args, kwargs = next(variants)
        launch(*args, **kwargs)

    synchronized, events = _time_calls(call, device, shapes)
    if conditions.device.kind != "cuda":
        return Inspection(tuple(synchronized), statistics.median(events) if events else None)
    sites = find_sync_sites(call, device)
    usual_ms, tuning = statistics.median(synchronized), None
    # A graph or a compiled model keeps the algorithms that it was made with.
    names = conditions.settings.speedups
    is_fixed = "cuda-graph" in names or compiles(names)
    if conditions.is_on("cudnn_benchmark") and usual_ms < SLOW_CALL_MS and not is_fixed:
        tuning = _compare_tuning(prepared, device, usual_ms)
    readings = max(1, min(len(synchronized), MOST_GATED) // shapes) * shapes
    busy = None if sites else busy_ms(call, device, readings)
    return Inspection(tuple(synchronized), statistics.median(events), busy, sites, tuning)


def _time_calls(
    call: Callable[[], None], device: Device, shapes: int
) -> tuple[list[float], list[float]]:
    start, end, stream = device.new_event(), device.new_event(), device.stream()
    synchronized: list[float] = []
    events: list[float] = []
    until = time.perf_counter() + PART_S
    while True:
        if start:
            start.record(stream)
        began = time.perf_counter()
        call()
        if end:
            end.record(stream)
        device.synchronize()
        synchronized.append((time.perf_counter() - began) * 1e3)
        if start:
            events.append(start.elapsed_time(end))
        calls = len(synchronized)
        is_enough = calls >= MOST or (calls >= FEWEST and time.perf_counter() > until)
        # Whole cycles of shapes, or the pass would time other work than the run does.
        if calls % shapes == 0 and (is_enough or synchronized[-1] > SLOW_CALL_MS):
            return synchronized, events


def find_sync_sites(call: Callable[[], None], device: Device) -> tuple[SyncSite, ...]:
    """torch's debug mode is silent on synchronize() and empty_cache(), so this may miss some."""
    found: Counter[tuple[str, int]] = Counter()
    not_the_users = (Path(torch.__file__).parent, PACKAGE, Path(warnings.__file__))

    def note(message: Warning | str, *_: Any, **__: Any) -> None:
        if "called a synchronizing" not in str(message):
            return
        frame = sys._getframe().f_back
        while frame and (
            "warnings" in frame.f_globals.get("__name__", "")
            or any(Path(frame.f_code.co_filename).is_relative_to(p) for p in not_the_users)
        ):
            # Further out than our own call lies only whoever started us.
            frame = None if frame.f_code is call.__code__ else frame.f_back
        found[(frame.f_code.co_filename, frame.f_lineno) if frame else ("", 0)] += 1

    before = torch.cuda.get_sync_debug_mode()
    with warnings.catch_warnings():
        warnings.simplefilter("always")
        warnings.showwarning = note
        torch.cuda.set_sync_debug_mode("warn")
        try:
            call()
        finally:
            torch.cuda.set_sync_debug_mode(before)
    device.synchronize()
    return tuple(
        SyncSite(file, line, linecache.getline(file, line).strip(), count)
        for (file, line), count in found.most_common(20)
    )


def _compare_tuning(prepared: Prepared, device: Device, usual_ms: float) -> Tuning:
    """cuDNN keeps its plans per thread, so each setting gets a thread that has none."""
    args, kwargs = prepared.variants[0]
    grad, calls = torch.is_grad_enabled(), max(1, min(10, int(20 / usual_ms)))

    def median_ms(count: int) -> float:
        device.enter()
        readings = []
        with torch.set_grad_enabled(grad):
            for _ in range(count):
                began = time.perf_counter()
                prepared.call(*args, **kwargs)
                device.synchronize()
                readings.append((time.perf_counter() - began) * 1e3)
        return statistics.median(readings)

    with contextlib.ExitStack() as stack:
        threads = {on: stack.enter_context(ThreadPoolExecutor(1)) for on in (False, True)}
        stack.callback(setattr, torch.backends.cudnn, "benchmark", True)

        def turn(on: bool, count: int) -> float:
            torch.backends.cudnn.benchmark = on
            return threads[on].submit(median_ms, count).result()

        untuned_ms = turn(False, 1)
        per_shape_ms = turn(True, 1) - untuned_ms
        turn(False, 1)  # tuning empties the allocator's cache
        gains = []
        for index in range(TUNING_ROUNDS):
            readings = {on: turn(on, calls) for on in (index % 2 == 0, index % 2 == 1)}
            gains.append(readings[False] - readings[True])
    return Tuning(per_shape_ms, tuple(gains))
