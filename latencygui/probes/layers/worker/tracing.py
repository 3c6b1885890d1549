"""Calls the model under torch's profiler."""

import contextlib
import gc
import json
import tempfile
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import torch
from torch.profiler import ProfilerActivity

from latencygui.probes.layers.result import ProfilerTable
from latencygui.probes.layers.worker import attribution
from latencygui.probes.layers.worker.attribution import CALL, GATE, WAIT, Event
from latencygui.records.errors import Failure
from latencygui.worker.devices.base import Device
from latencygui.worker.runtimes.torch.module_hooks import mark
from latencygui.worker.timing.call_timer import CallTimer
from latencygui.worker.timing.caller import Caller

TRIAL_CYCLES = 10_000_000  # some milliseconds


class Gate:
    """Holds the device back with a spinning kernel while the host gets ahead."""

    def __init__(self, device: Device, ms: float) -> None:
        self._stream = device.stream()
        self._start, self._end = device.new_event(), device.new_event()
        self._cycles = TRIAL_CYCLES
        self.shut()
        torch.cuda._sleep(TRIAL_CYCLES)
        self.stamp_end()
        device.synchronize()
        self._cycles = int(TRIAL_CYCLES * ms / self.elapsed_ms())

    def shut(self) -> None:
        with mark(GATE):
            torch.cuda._sleep(self._cycles)
        self._start.record(self._stream)

    def stamp_end(self) -> None:
        self._end.record(self._stream)

    def elapsed_ms(self) -> float:
        """Returns the time from the gate's opening to `stamp_end`."""
        return float(self._start.elapsed_time(self._end))


@contextlib.contextmanager
def _no_garbage_collection() -> Iterator[None]:
    """Keeps the garbage of our hooks and events from being collected in some layer's time."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


@_no_garbage_collection()
def trace(
    caller: Caller, calls: int, memory: bool, gate: Gate | None
) -> tuple[list[Event], list[float]]:
    """Returns the profiler's events, and each call's time in ms on a clock that is not its own."""

    def wait() -> None:
        if gate:
            gate.stamp_end()
        if caller.device.is_cuda:
            with mark(WAIT):
                caller.device.synchronize()

    def begin_call() -> None:
        if gate:
            gate.shut()
        marks.append(mark(CALL))
        marks[-1].__enter__()

    def end_call() -> None:
        marks.pop().__exit__(None, None, None)
        if gate:
            gated_ms.append(gate.elapsed_ms())

    marks: list[Any] = []
    gated_ms: list[float] = []
    timer = CallTimer(caller)
    with _profiler(caller.device.is_cuda and not memory, memory) as profiler:
        stopwatch_ms = timer.time_calls(calls, begin_call, wait, end_call)
    with tempfile.TemporaryDirectory(prefix="latencygui-") as folder:
        path = Path(folder, "trace.json")
        profiler.export_chrome_trace(str(path))
        document = json.loads(path.read_text("utf-8", "replace"), strict=False)
    events = attribution.read_events(document["traceEvents"])
    if (recorded := len(attribution.traced_calls(events))) != calls:
        raise Failure(
            "model-failed",
            f"torch's profiler recorded {recorded} of {calls} calls. "
            "If the model starts a profiler of its own, take that out.",
        )
    return events, gated_ms or stopwatch_ms


def profiler_table(caller: Caller) -> ProfilerTable:
    """Sums the columns of `key_averages().table()`, for one call with no marks of ours."""
    profiler = _profiler(on_gpu := caller.device.is_cuda)
    (call_ms,) = CallTimer(caller).time_calls(before=profiler.start, after=profiler.stop)
    rows = profiler.key_averages()

    def column_ms(name: str) -> float:
        return round(sum(getattr(row, name) for row in rows) / 1e3, 6)

    return ProfilerTable(
        call_ms,
        rows=len(rows),
        cpu_total_ms=column_ms("cpu_time_total"),
        self_cpu_ms=column_ms("self_cpu_time_total"),
        cuda_total_ms=column_ms("device_time_total") if on_gpu else None,
        self_cuda_ms=column_ms("self_device_time_total") if on_gpu else None,
    )


def _profiler(kernels: bool, memory: bool = False) -> torch.profiler.profile:
    warnings.filterwarnings("ignore", ".*Profiler clears events")
    activities = (
        [ProfilerActivity.CPU, ProfilerActivity.CUDA] if kernels else [ProfilerActivity.CPU]
    )
    return torch.profiler.profile(activities=activities, profile_memory=memory)
