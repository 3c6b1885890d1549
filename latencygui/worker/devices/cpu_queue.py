"""Emulates a GPU's launch queue with the real model, on a thread behind a bounded queue."""

from __future__ import annotations

import functools
import queue
import threading
import time
from collections.abc import Callable
from typing import Any

import torch

from latencygui.records.recording import DeviceInfo
from latencygui.worker.devices.base import Device
from latencygui.worker.devices.modes import current_modes

DEPTH = 12


class Pending:
    """Stands for the output of a call that may not have run yet."""

    value: Any = None


class Stamp:
    """Stands for a CUDA event: the queue's thread reads the clock when it gets here."""

    def __init__(self, device: CpuQueue) -> None:
        self._device = device
        self._ns: int | None = None

    def record(self, stream: None) -> None:
        self._ns = None
        self._device.submit(self._stamp)

    def _stamp(self) -> None:
        if not self._device.has_failed:  # the calls before it were skipped, not quick
            self._ns = time.perf_counter_ns()

    def query(self) -> bool:
        if self._device.has_failed:
            self._device.synchronize()
        return self._ns is not None

    def elapsed_time(self, end: Stamp) -> float:
        assert self._ns is not None and end._ns is not None
        return (end._ns - self._ns) / 1e6


class CpuQueue(Device):
    def __init__(self, info: DeviceInfo) -> None:
        super().__init__(info)
        self._jobs: queue.Queue[Callable[[], None] | None] = queue.Queue()
        self._places = threading.Semaphore(DEPTH)
        self._error: BaseException | None = None
        self._thread = threading.Thread(target=self._work, name="cpu-queue", daemon=True)
        self._thread.start()

    @classmethod
    def discover(cls) -> list[DeviceInfo]:
        name = "emulation of a GPU queue on the CPU"
        inert = {"cudnn_benchmark": "cuDNN runs only on NVIDIA GPUs."}
        return [DeviceInfo("cpu-queue", name, queues_work=True, emulated=True, inert=inert)]

    @property
    def has_failed(self) -> bool:
        return self._error is not None

    def default_threads(self, torch_default: int) -> int:
        """Leaves a core free for the loop and the window, since the queue cannot be parked."""
        return max(1, torch_default - 1)

    def close(self) -> None:
        self._jobs.put(None)
        self._thread.join()

    def synchronize(self) -> None:
        self._jobs.join()
        error, self._error = self._error, None
        if error is not None:
            raise error

    def empty_cache(self) -> None:
        self.synchronize()

    def new_event(self) -> Stamp:
        return Stamp(self)

    def result(self, output: Any) -> Any:
        self.synchronize()
        return output.value

    def submit(self, job: Callable[[], None]) -> None:
        self._jobs.put(job)

    def launcher(self, function: Callable[..., Any], is_call: bool = True) -> Callable[..., Any]:
        # Both are per thread, so the queue's thread takes them over from the loop's.
        modes = current_modes()
        self.submit(functools.partial(torch.set_num_threads, torch.get_num_threads()))

        def run(output: Pending, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
            try:
                if not self.has_failed:
                    with modes():
                        output.value = function(
                            *map(_resolved, args),
                            **{name: _resolved(value) for name, value in kwargs.items()},
                        )
            except BaseException as error:  # as on a GPU, it surfaces at a later call
                self._error = error
            finally:
                if is_call:
                    self._places.release()

        def launch(*args: Any, **kwargs: Any) -> Pending:
            if self.has_failed:
                self.synchronize()
            if is_call:
                self._places.acquire()
            output = Pending()
            self.submit(functools.partial(run, output, args, kwargs))
            return output

        return launch

    def _work(self) -> None:
        while (job := self._jobs.get()) is not None:
            job()
            del job  # or it would keep the last output alive
            self._jobs.task_done()


def _resolved(value: Any) -> Any:
    return value.value if isinstance(value, Pending) else value
