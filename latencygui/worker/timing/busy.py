"""Measures how long the GPU works on a call when it never has to wait for Python.

A gate, a kernel that spins for a while, is queued first. The whole call piles up behind it and
then runs back to back between two events.
"""

import statistics

import torch

from latencygui.worker.timing.call_timer import CallTimer
from latencygui.worker.timing.caller import Caller

CALIBRATION_CYCLES = 1_000_000


def busy_ms(caller: Caller, readings: int) -> float | None:
    """Returns the median busy time, or None if the gate keeps opening before the call returns."""
    device, timer = caller.device, CallTimer(caller)
    start, end, stream = device.new_event(), device.new_event(), device.stream()

    was_shut = False

    def shut_gate(cycles: float) -> None:
        torch.cuda._sleep(int(cycles))
        start.record(stream)

    def read_ms() -> float:
        nonlocal was_shut
        end.record(stream)
        was_shut = not start.query()
        device.synchronize()
        return float(start.elapsed_time(end))

    def gated_call(cycles: float) -> tuple[float, float]:
        """Returns the events' reading, and the host's time."""
        reading_ms: list[float] = []
        (host_ms,) = timer.time_calls(
            before=lambda: shut_gate(cycles),
            wait=lambda: None,
            after=lambda: reading_ms.append(read_ms()),
        )
        return reading_ms[0], host_ms

    for _ in range(2):  # the first loads the kernel
        shut_gate(CALIBRATION_CYCLES)
        torch.cuda._sleep(CALIBRATION_CYCLES)
        cycles_per_ms = CALIBRATION_CYCLES / read_ms()
    empty_ms = []
    for _ in range(5):
        shut_gate(cycles_per_ms / 4)
        empty_ms.append(read_ms())
    gate_ms = 1.5 * gated_call(0)[1] + 0.3
    kept: list[float] = []
    misses = 0
    while len(kept) < readings:
        reading, _ = gated_call(gate_ms * cycles_per_ms)
        if was_shut:
            kept.append(reading)
        elif (misses := misses + 1) > 2 + len(kept):
            return None
        else:
            gate_ms *= 1.6
    return max(0.0, statistics.median(kept) - statistics.median(empty_ms))
