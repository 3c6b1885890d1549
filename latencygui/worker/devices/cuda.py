"""An NVIDIA GPU."""

from __future__ import annotations

from typing import Any

import torch

from latencygui.records.recording import DeviceInfo
from latencygui.worker.devices.base import Device


class Cuda(Device):
    def __init__(self, info: DeviceInfo) -> None:
        super().__init__(info)
        self.torch_device = torch.device(info.id)
        self._index = self.torch_device.index

    @classmethod
    def discover(cls) -> list[DeviceInfo]:
        count = torch.cuda.device_count() if torch.cuda.is_available() else 0
        return [
            DeviceInfo(f"cuda:{index}", torch.cuda.get_device_name(index), queues_work=True)
            for index in range(count)
        ]

    def enter(self) -> None:
        torch.cuda.set_device(self._index)

    def synchronize(self) -> None:
        torch.cuda.synchronize(self._index)

    def empty_cache(self) -> None:
        torch.cuda.empty_cache()

    def new_event(self) -> Any:
        return torch.cuda.Event(enable_timing=True)

    def stream(self) -> Any:
        return torch.cuda.current_stream(self._index)
