"""Watches the GPU and the other programs from outside the timed loop."""

from __future__ import annotations

import contextlib
import dataclasses
import importlib
import time
from collections.abc import Callable
from typing import Any

from latencygui.records.observations import Machine
from latencygui.records.recording import DeviceInfo

try:
    import psutil
except ImportError:  # Another machine may lack it.
    psutil = None

LOOK_EVERY_S = 0.5
COMPUTING_PERCENT = 5
DRAWING_PERCENT = 30  # a desktop that shows our plot stays under it, and a game does not
# NVML's bits for the reasons that mean trouble; the others mean idle, or set by the owner.
THROTTLE_REASONS = {
    0x40: "it is too hot",
    0x20: "it is too hot",
    0x80: "its power supply told it to slow down",
    0x04: "it is at its power limit",
    0x08: "its hardware is slowing it down",
}


class MachineWatch:
    def __init__(self, device: DeviceInfo, worker_pid: int) -> None:
        self.seen = Machine()
        self._gpu = _Gpu.find(device.uuid) if device.uuid else None
        self._cpu = None
        if psutil and device.kind.startswith("cpu"):
            with contextlib.suppress(psutil.Error, OSError):
                self._cpu = _OtherPrograms(worker_pid)
        self._look_at = time.monotonic() + LOOK_EVERY_S

    def look(self) -> None:
        if time.monotonic() < self._look_at:
            return
        self._look_at = time.monotonic() + LOOK_EVERY_S
        if self._gpu:
            self.seen = self._gpu.look(self.seen)
        if self._cpu:
            with contextlib.suppress(psutil.Error, OSError):  # the worker may just have died
                self.seen = Machine(self.seen.looks + 1, other_cores=self._cpu.busy_cores())


class _OtherPrograms:
    def __init__(self, worker_pid: int) -> None:
        self._worker = psutil.Process(worker_pid)
        self._began_s, self._before_s = time.monotonic(), self._busy_s()

    def busy_cores(self) -> float:
        return max(0.0, (self._busy_s() - self._before_s) / (time.monotonic() - self._began_s))

    def _busy_s(self) -> float:
        cores = psutil.cpu_times(percpu=True)
        mask = getattr(self._worker, "cpu_affinity", lambda: range(len(cores)))()
        everyone = sum(cores[i].user + cores[i].system for i in mask if i < len(cores))
        ours = {self._worker, psutil.Process()}
        return float(everyone - sum(sum(process.cpu_times()[:2]) for process in ours))


class _Gpu:
    def __init__(self, nvml: Any, handle: Any) -> None:
        self._nvml, self._handle = nvml, handle
        self._since_us = int(time.time() * 1e6)

    @classmethod
    def find(cls, uuid: str) -> _Gpu | None:
        try:
            nvml = importlib.import_module("pynvml")
            nvml.nvmlInit()
            return cls(nvml, nvml.nvmlDeviceGetHandleByUUID(uuid))
        except Exception:  # no package, no driver or no such card: there is then nothing to say
            return None

    def look(self, seen: Machine) -> Machine:
        nvml, handle = self._nvml, self._handle
        try:
            clock = nvml.nvmlDeviceGetClockInfo(handle, nvml.NVML_CLOCK_SM)
            top = nvml.nvmlDeviceGetMaxClockInfo(handle, nvml.NVML_CLOCK_SM)
        except nvml.NVMLError:
            return seen
        bits = self._ask(nvml.nvmlDeviceGetCurrentClocksEventReasons) or 0  # from driver 535 on
        reason = next((text for bit, text in THROTTLE_REASONS.items() if bits & bit), "")
        return dataclasses.replace(
            seen,
            looks=seen.looks + 1,
            throttled=seen.throttled + bool(reason),
            throttle_reason=reason or seen.throttle_reason,
            clock_mhz=((seen.clock_mhz or 0) * seen.looks + clock) / (seen.looks + 1),
            top_clock_mhz=top,
            shared=seen.shared + (self._busy_processes() > 1),
        )

    def _busy_processes(self) -> int:
        """Counts the GPU's users. In a container NVML's process numbers are not ours to name."""
        nvml, since_us = self._nvml, max(self._since_us, int((time.time() - 1.5) * 1e6))
        # smUtil counts drawing as well as computing, and some drivers leave garbage in it.
        drawing = {each.pid for each in self._ask(nvml.nvmlDeviceGetGraphicsRunningProcesses) or ()}
        busy = set()
        for sample in self._ask(nvml.nvmlDeviceGetProcessUtilization, since_us) or ():
            least = DRAWING_PERCENT if sample.pid in drawing else COMPUTING_PERCENT
            if least <= sample.smUtil <= 100:
                busy.add(sample.pid)
        return len(busy)

    def _ask(self, query: Callable[..., Any], *arguments: int) -> Any:
        """Returns NVML's answer about this GPU, or None where it has none."""
        with contextlib.suppress(self._nvml.NVMLError):
            return query(self._handle, *arguments)
