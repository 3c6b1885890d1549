"""Runs the short separate pass: checks that cost time or synchronize, and so are never samples."""

import contextlib
import linecache
import math
import statistics
import sys
import time
import warnings
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import torch

from latencygui.records.folders import PACKAGE
from latencygui.records.observations import Inspection, SyncSite, Tuning
from latencygui.records.recording import Conditions
from latencygui.records.speedups import compiles
from latencygui.worker.devices.modes import in_current_modes
from latencygui.worker.timing.busy import busy_ms
from latencygui.worker.timing.call_timer import CallTimer
from latencygui.worker.timing.caller import Caller

PART_S = 0.12  # for each part of the pass, though never fewer than FEWEST calls
FEWEST, MOST, MOST_GATED = 3, 200, 15
SLOW_CALL_MS = 300  # beyond this the pass makes as few calls as it can
TUNING_ROUNDS = 6
GATED_CALL_COST = 2.5  # in calls, at most: the gate holds for 1.5 times the host's part


def needs_inspection(conditions: Conditions) -> bool:
    if conditions.workload.changed_inputs and not conditions.stopwatch_is_true:
        return True  # time over calls would include putting the inputs back
    return conditions.device.kind == "cuda" or conditions.settings.idle_ms > 0


def usual_duration_s(cost_ms: float) -> float:
    """Estimates how long the pass needs to get as far as the busy time, for calls of that cost."""
    return 2 * PART_S + (FEWEST + 2 + GATED_CALL_COST) * cost_ms / 1e3


def inspect(
    caller: Caller, budget_s: float = math.inf, first_call_ms: float | None = None
) -> Inspection:
    """Runs the pass on a drained queue, and leaves out any part that would overrun the budget.

    cudnn.benchmark is weighed only if `first_call_ms` is given, as tuning again takes that long.
    """
    conditions, shapes = caller.conditions, len(caller.variants)
    deadline = time.perf_counter() + budget_s
    synchronized, events = _time_calls(caller, max(deadline, time.perf_counter() + PART_S))
    usual_ms, event_ms = statistics.median(synchronized), events and statistics.median(events)
    found = Inspection(tuple(synchronized), event_ms or None)
    # Another runtime works on a stream of its own, which the gate cannot hold.
    if conditions.device.kind != "cuda" or not conditions.model.runs_in_torch:
        return found

    def calls_left() -> float:
        return (deadline - time.perf_counter()) * 1e3 / usual_ms

    sites = find_sync_sites(caller) if calls_left() >= 1 else ()
    affordable = min((calls_left() - 1) / GATED_CALL_COST, MOST_GATED * shapes)
    readings = max(1, int(min(len(synchronized), MOST_GATED, affordable)) // shapes) * shapes
    is_cut_short = not sites and affordable < readings
    busy = None if sites or is_cut_short else busy_ms(caller, readings)
    # A graph or a compiled model keeps the algorithms that it was made with.
    names, tuning = conditions.settings.speedups, None
    is_fixed = "cuda-graph" in names or compiles(names)
    if first_call_ms and conditions.is_on("cudnn_benchmark") and not is_fixed:
        calls = max(1, min(10, int(20 / usual_ms)))  # in each turn
        needed = first_call_ms / usual_ms + 2 + 2 * TUNING_ROUNDS * calls
        if usual_ms < SLOW_CALL_MS and needed <= calls_left():
            tuning = _compare_tuning(caller, calls)
    return Inspection(found.synchronized_ms, found.event_ms, busy, sites, tuning, is_cut_short)


def _time_calls(caller: Caller, deadline: float) -> tuple[list[float], list[float]]:
    device, timer = caller.device, CallTimer(caller)
    start, end, stream = device.new_event(), device.new_event(), device.stream()
    synchronized: list[float] = []
    events: list[float] = []

    def stamp_start() -> None:
        if start:
            start.record(stream)

    def stamp_and_wait() -> None:
        if end:
            end.record(stream)
        device.synchronize()

    until = time.perf_counter() + PART_S
    while True:
        (ms,) = timer.time_calls(before=stamp_start, wait=stamp_and_wait)
        synchronized.append(ms)
        if start:
            events.append(start.elapsed_time(end))
        calls, now = len(synchronized), time.perf_counter()
        is_enough = calls >= MOST or (calls >= FEWEST and now > until) or ms > SLOW_CALL_MS
        # Whole cycles of shapes, or the pass would time other work than the run does.
        shapes = len(caller.variants)
        if calls % shapes == 0 and (is_enough or now + shapes * ms / 1e3 > deadline):
            return synchronized, events


def find_sync_sites(caller: Caller) -> tuple[SyncSite, ...]:
    """Finds the lines that wait for the GPU, but for synchronize() and empty_cache()."""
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
            frame = None if frame.f_code is CallTimer.time_calls.__code__ else frame.f_back
        found[(frame.f_code.co_filename, frame.f_lineno) if frame else ("", 0)] += 1

    timer, set_mode = CallTimer(caller), torch.cuda.set_sync_debug_mode
    mode = torch.cuda.get_sync_debug_mode()
    with warnings.catch_warnings():
        warnings.simplefilter("always")
        warnings.showwarning = note
        try:
            timer.time_calls(before=lambda: set_mode("warn"), wait=lambda: set_mode(mode))
        finally:
            set_mode(mode)
    caller.device.synchronize()
    return tuple(
        SyncSite(file, line, linecache.getline(file, line).strip(), count)
        for (file, line), count in found.most_common(20)
    )


def _compare_tuning(caller: Caller, calls: int) -> Tuning:
    """Times cudnn.benchmark on and off, each on a fresh thread, as cuDNN's plans are per thread."""

    @in_current_modes
    def median_ms(count: int) -> float:
        caller.device.enter()
        # A new series for each call, so that only the first shape is tuned.
        return statistics.median(CallTimer(caller).time_calls()[0] for _ in range(count))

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
