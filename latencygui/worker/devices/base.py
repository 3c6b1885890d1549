"""Defines what the timed loop needs from a device, and gives that for the CPU."""

import platform
import sys
from collections.abc import Callable
from typing import Any

import torch

from latencygui.records.page_faults import Usage
from latencygui.records.recording import DeviceInfo
from latencygui.worker.machine import cpu_name, process_bytes

_HAS_GLIBC = sys.platform == "linux" and platform.libc_ver()[0] == "glibc"
if _HAS_GLIBC:
    import resource


class Device:
    """Stands for one device. A subclass must have `discover`; the other defaults suit a CPU."""

    torch_device = torch.device("cpu")

    def __init__(self, info: DeviceInfo) -> None:
        self.info = info

    @classmethod
    def discover(cls) -> list[DeviceInfo]:
        """Lists this machine's devices of this kind.

        Unless `new_event` gives events, each must have "cuda_events" in its `inert`.
        """
        raise NotImplementedError

    @property
    def is_cuda(self) -> bool:
        return self.torch_device.type == "cuda"

    def enter(self) -> None:
        """Becomes the calling thread's current device."""

    def default_threads(self, torch_default: int) -> int:
        return torch_default

    def close(self) -> None:
        """Gives up threads and other resources."""

    def synchronize(self) -> None:
        """Waits for all queued work, on every stream."""

    def empty_cache(self) -> None:
        """Gives cached memory back."""

    def is_idle(self) -> bool:
        """Tells whether a synchronize would now leave an unsynchronized loop as it is."""
        return not self.info.queues_work

    def memory_bytes(self) -> int | None:
        return process_bytes()

    def usage(self, calls: int) -> Usage | None:
        """Returns the process's counts after `calls` calls, where glibc holds the tensors."""
        return None

    def new_event(self) -> Any:
        """Returns an object like `torch.cuda.Event`, or None where the device cannot stamp time."""
        return None

    def stream(self) -> Any:
        """Returns what to pass to an event's `record`."""
        return None

    def launcher(self, function: Callable[..., Any], is_call: bool = True) -> Callable[..., Any]:
        """Returns `function` as it is called on this device. Real devices leave it alone."""
        return function

    def result(self, output: Any) -> Any:
        """Returns the value of what a launcher returned."""
        return output


class Cpu(Device):
    @classmethod
    def discover(cls) -> list[DeviceInfo]:
        inert = {
            "synchronize": "A CPU has no queue to wait for.",
            "cuda_events": "On a CPU the stopwatch is true.",
            "cudnn_benchmark": "cuDNN runs only on NVIDIA GPUs.",
            "empty_cache": "torch caches no memory on a CPU.",
        }
        return [DeviceInfo("cpu", cpu_name(), inert=inert)]

    def usage(self, calls: int) -> Usage | None:
        if not _HAS_GLIBC:
            return None
        used = resource.getrusage(resource.RUSAGE_SELF)
        return Usage(calls, used.ru_minflt, used.ru_stime * 1e3, used.ru_utime * 1e3)
