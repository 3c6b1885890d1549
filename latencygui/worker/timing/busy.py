"""Measures how long the GPU works on a call when it never has to wait for Python.

A gate, a kernel that spins for a while, is queued first. The whole call piles up behind it and
then runs back to back between two events.
"""

import statistics
from collections.abc import Callable
from typing import Any

import torch

from latencygui.worker.timing.call_timer import CallTimer
from latencygui.worker.timing.caller import Caller

CALIBRATION_CYCLES = 1_000_000


def busy_ms(caller: Caller, readings: int) -> float | None:
    """Returns the median busy time, or None if the gate keeps opening before the call returns."""
    device, timer = caller.device, CallTimer(caller)
    start, end, stream = device.new_event(), device.new_event(), device.stream()

    def gated(work: Callable[[], Any], cycles: float) -> tuple[float, Any, bool]:
        """Returns the events' reading, the work's result, and whether the gate was still shut."""
        torch.cuda._sleep(int(cycles))
        start.record(stream)
        result = work()
        end.record(stream)
        held = not start.query()
        device.synchronize()
        return start.elapsed_time(end), result, held

    def gated_call(cycles: float) -> tuple[float, float, bool]:
        timer.next_inputs()
        found = gated(lambda: timer.time(wait=lambda: None), cycles)
        timer.end_call()
        return found

    for _ in range(2):  # the first loads the kernel
        spin_ms, _, _ = gated(lambda: torch.cuda._sleep(CALIBRATION_CYCLES), CALIBRATION_CYCLES)
    cycles_per_ms = CALIBRATION_CYCLES / spin_ms
    events_ms = statistics.median(gated(lambda: None, cycles_per_ms / 4)[0] for _ in range(5))
    gate_ms = 1.5 * gated_call(0)[1] + 0.3
    kept: list[float] = []
    misses = 0
    while len(kept) < readings:
        reading, _, held = gated_call(gate_ms * cycles_per_ms)
        if held:
            kept.append(reading)
        elif (misses := misses + 1) > 2 + len(kept):
            return None
        else:
            gate_ms *= 1.6
    return max(0.0, statistics.median(kept) - events_ms)
