"""How long the GPU works on a call when it never has to wait for Python.

A gate, a kernel that spins for a while, is queued first. The whole call piles up behind it and
then runs back to back between two events.
"""

from __future__ import annotations

import statistics
import time
from collections.abc import Callable

import torch

from latencygui.worker.devices.base import Device

CALIBRATION_CYCLES = 1_000_000


def busy_ms(call: Callable[[], None], device: Device, readings: int) -> float | None:
    """None if the gate keeps opening before the call has returned."""
    start, end, stream = device.new_event(), device.new_event(), device.stream()

    def gated(work: Callable[[], None], cycles: float) -> tuple[float, float, bool]:
        """The events' reading, the host's time, and whether the gate was still shut."""
        torch.cuda._sleep(int(cycles))
        start.record(stream)
        began = time.perf_counter()
        work()
        host_ms = (time.perf_counter() - began) * 1e3
        end.record(stream)
        held = not start.query()
        device.synchronize()
        return start.elapsed_time(end), host_ms, held

    for _ in range(2):  # the first loads the kernel
        spin_ms, _, _ = gated(lambda: torch.cuda._sleep(CALIBRATION_CYCLES), CALIBRATION_CYCLES)
    cycles_per_ms = CALIBRATION_CYCLES / spin_ms
    events_ms = statistics.median(gated(lambda: None, cycles_per_ms / 4)[0] for _ in range(5))
    gate_ms = 1.5 * gated(call, 0)[1] + 0.3
    kept: list[float] = []
    misses = 0
    while len(kept) < readings:
        reading, _, held = gated(call, gate_ms * cycles_per_ms)
        if held:
            kept.append(reading)
        elif (misses := misses + 1) > 2 + len(kept):
            return None
        else:
            gate_ms *= 1.6
    return max(0.0, statistics.median(kept) - events_ms)
