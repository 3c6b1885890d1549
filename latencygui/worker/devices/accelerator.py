"""Runs on Apple and Intel GPUs. This is untried on real hardware."""

import dataclasses
from typing import Any

import torch

from latencygui.records.recording import DeviceInfo
from latencygui.worker.devices.base import Device

_NO_CUDNN = {"cudnn_benchmark": "cuDNN runs only on NVIDIA GPUs."}


class Accelerator(Device):
    def __init__(self, info: DeviceInfo) -> None:
        super().__init__(info)
        self.torch_device = torch.device(info.id)
        self._index = self.torch_device.index or 0
        if "cuda_events" not in info.inert and not self._events_work():
            reason = "This build of torch cannot time events on this device."
            self.info = dataclasses.replace(info, inert={**info.inert, "cuda_events": reason})

    @classmethod
    def discover(cls) -> list[DeviceInfo]:
        if torch.backends.mps.is_available():
            # A probe cannot be used here, since the known fault is a hang.
            inert = {**_NO_CUDNN, "cuda_events": "Event timing is known to hang on MPS."}
            return [DeviceInfo("mps", "Apple GPU", queues_work=True, inert=inert)]
        count = torch.xpu.device_count() if torch.xpu.is_available() else 0
        return [
            DeviceInfo(f"xpu:{i}", torch.xpu.get_device_name(i), queues_work=True, inert=_NO_CUDNN)
            for i in range(count)
        ]

    def enter(self) -> None:
        if self.info.kind == "xpu":
            torch.xpu.set_device(self._index)

    def synchronize(self) -> None:
        # Not through torch.accelerator, which in torch 2.6.0 does not wait for MPS.
        if self.info.kind == "mps":
            torch.mps.synchronize()
        else:
            torch.xpu.synchronize(self._index)

    def empty_cache(self) -> None:
        getattr(torch, self.info.kind).empty_cache()

    def memory_bytes(self) -> int:
        if self.info.kind == "mps":
            return torch.mps.current_allocated_memory()
        return torch.xpu.memory_allocated(self._index)

    def new_event(self) -> Any:
        if "cuda_events" in self.info.inert:
            return None
        return torch.Event(self.torch_device, enable_timing=True)

    def stream(self) -> Any:
        if "cuda_events" in self.info.inert:
            return None
        return torch.accelerator.current_stream(self._index)

    def _events_work(self) -> bool:
        try:
            start, end = self.new_event(), self.new_event()
            start.record(self.stream())
            end.record(self.stream())
            self.synchronize()
            return bool(start.elapsed_time(end) >= 0)
        except RuntimeError:
            return False
