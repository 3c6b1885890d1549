"""Runs on an NVIDIA GPU."""

import functools
import time
from typing import Any

import torch

from latencygui.records.recording import DeviceInfo
from latencygui.worker.devices.base import Device


class Cuda(Device):
    def __init__(self, info: DeviceInfo) -> None:
        super().__init__(info)
        self.torch_device = torch.device(info.id)
        self._index = self.torch_device.index
        self._callers_index: int | None = None
        # The user's own line, with no frame of ours around it. Only with several GPUs could a
        # model leave another one current.
        chosen = (self._index,) if torch.cuda.device_count() > 1 else ()
        self.synchronize = functools.partial(torch.cuda.synchronize, *chosen)  # type: ignore[method-assign]

    @classmethod
    def discover(cls) -> list[DeviceInfo]:
        count = torch.cuda.device_count() if torch.cuda.is_available() else 0
        cards = [torch.cuda.get_device_properties(index) for index in range(count)]
        return [
            DeviceInfo(f"cuda:{index}", card.name, queues_work=True, uuid=f"GPU-{card.uuid}")
            for index, card in enumerate(cards)
        ]

    def enter(self) -> None:
        if self._callers_index is None:
            self._callers_index = torch.cuda.current_device()
        torch.cuda.set_device(self._index)

    def close(self) -> None:
        if self._callers_index not in (None, self._index):  # `measure` runs on the user's thread
            torch.cuda.set_device(self._callers_index)

    def is_idle(self) -> bool:
        time.sleep(0.0003)  # for the last kernels of a call that only just keeps ahead of them
        return bool(self.stream().query())

    def memory_bytes(self) -> int:
        return torch.cuda.memory_allocated(self._index)

    def empty_cache(self) -> None:
        torch.cuda.empty_cache()

    def new_event(self) -> Any:
        return torch.cuda.Event(enable_timing=True)

    def stream(self) -> Any:
        return torch.cuda.current_stream(self._index)
