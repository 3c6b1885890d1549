"""Lists and opens devices. Each kind is one small class in `KINDS`.

A new kind also goes in `DEVICE_PATTERN` and the message of `Settings.check` (records/settings.py),
and in the help of --device (cli/arguments.py). If it queues work, see `Evidence.synchronize_code`.
"""

import torch

from latencygui.records.errors import Failure
from latencygui.records.recording import DeviceInfo
from latencygui.worker.devices.accelerator import Accelerator
from latencygui.worker.devices.base import Cpu, Device
from latencygui.worker.devices.cpu_queue import CpuQueue
from latencygui.worker.devices.cuda import Cuda

# Best first. The emulation comes after the CPU, so it is never chosen for the user.
KINDS: tuple[type[Device], ...] = (Cuda, Accelerator, Cpu, CpuQueue)


def list_devices() -> list[DeviceInfo]:
    return [info for kind in KINDS for info in kind.discover()]


def open_device(wanted: str | None) -> Device:
    for kind in KINDS:
        for info in kind.discover():
            if wanted in (None, info.id, info.kind):
                return kind(info)
    cause = ""
    if wanted and wanted.startswith("cuda") and not torch.cuda.is_available():
        cause = (
            " torch finds no NVIDIA GPU with a working driver."
            if torch.version.cuda
            else f" torch {torch.__version__} was built without CUDA."
        )
    choices = ", ".join(info.id for info in list_devices())
    raise Failure("usage", f"This machine has no device {wanted}.{cause} Choose from: {choices}.")
