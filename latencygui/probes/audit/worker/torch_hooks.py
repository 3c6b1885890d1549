"""Wraps the script's torch, to learn of its streams, graph captures and waits."""

import functools
from collections.abc import Callable
from typing import Any

from latencygui.probes.audit.worker.handling import MISS, followed_by
from latencygui.probes.audit.worker.queues import DeviceQueues, now_ms
from latencygui.worker.script.torch_hooks import (
    hide_from_compiler,
    watch_captures,
    watch_streams,
    when_torch_is_imported,
)

_READS = ("cpu", "item", "tolist", "__bool__", "__float__", "__int__", "__repr__")
_SIZED_BY_DATA = ("nonzero", "masked_select", "unique")
_SYNCHRONIZES = ("_cuda_synchronize", "_cuda_emptyCache", "_accelerator_synchronizeDevice")
DidWait = Callable[[tuple[Any, ...], dict[str, Any], Any], bool]  # from arguments and result


def watch_torch(queues: DeviceQueues) -> None:
    def begin_capture() -> None:
        with queues.lock:
            queues.captures += 1

    def end_capture() -> None:
        queues.captures = max(0, queues.captures - 1)

    def on_torch(torch: Any) -> None:
        watch_streams(torch, lambda: queues.note_stream(torch.cuda.current_stream()))
        watch_captures(torch, begin_capture, end_capture)
        queues.torch = torch

    when_torch_is_imported(on_torch)


def watch_waits(torch: Any, queues: DeviceQueues) -> None:
    """Times the calls that wait for the device, which events cannot tell from host work."""

    def wrap(owner: Any, name: str, did_wait: DidWait) -> None:
        if (function := getattr(owner, name, None)) is None:
            return

        @functools.wraps(function)
        def timed(*args: Any, **kwargs: Any) -> Any:
            if torch.compiler.is_compiling():
                return function(*args, **kwargs)
            began_ms = now_ms()
            result = function(*args, **kwargs)
            if did_wait(args, kwargs, result):
                queues.note_wait(began_ms)
            return result

        hide_from_compiler(timed)
        setattr(owner, name, timed)

    for name in _SYNCHRONIZES:
        wrap(torch._C, name, lambda *_: True)
    for owner in (torch.cuda.Stream, torch.cuda.Event):
        wrap(owner, "synchronize", lambda *_: True)
    for name in (*_READS, *_SIZED_BY_DATA):
        wrap(torch.Tensor, name, lambda args, *_: args[0].is_cuda)
    for name in ("to", "cuda"):
        wrap(torch.Tensor, name, _is_blocking_copy)


def bind_masking(queues: DeviceQueues, getitem: Any, tensor: Any, index: Any) -> Any:
    """Times `tensor[mask]`, which waits for the device to learn the size of its result.

    A wrapper on `Tensor.__getitem__` would make every tensor pass for a sequence in C.
    """
    torch = queues.torch
    if not (queues.was_busy and isinstance(tensor, torch.Tensor) and tensor.is_cuda):
        return MISS
    parts = index if type(index) is tuple else (index,)
    if not any(isinstance(each, torch.Tensor) and each.dtype == torch.bool for each in parts):
        return MISS
    began_ms = now_ms()
    call = functools.partial(getitem, tensor, index)
    return followed_by(call, lambda _: queues.note_wait(began_ms))


def _is_blocking_copy(args: tuple[Any, ...], kwargs: dict[str, Any], result: Any) -> bool:
    non_blocking = kwargs.get("non_blocking") or any(each is True for each in args)
    return bool(args[0].is_cuda != result.is_cuda and not non_blocking)
