"""Wraps the script's torch, to learn of its streams, graph captures and waits."""

import functools
import importlib.util
import sys
from collections.abc import Callable
from importlib.machinery import ModuleSpec
from typing import Any

from latencygui.probes.audit.worker.queues import DeviceQueues, now_ms

_READS = ("cpu", "item", "tolist", "__bool__", "__float__", "__int__", "__repr__")
_SYNCHRONIZES = ("_cuda_synchronize", "_cuda_emptyCache", "_accelerator_synchronizeDevice")
DidWait = Callable[[tuple[Any, ...], dict[str, Any], Any], bool]  # from arguments and result


class TorchFinder:
    """Notices from `sys.meta_path` when torch is imported, and leaves that to the other finders."""

    def __init__(self, queues: DeviceQueues) -> None:
        self._queues = queues
        self._is_searching = False

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        if name != "torch" or self._is_searching or self._queues.torch:
            return None
        self._is_searching = True
        try:
            spec = importlib.util.find_spec(name)
        finally:
            self._is_searching = False
        if spec and spec.loader:
            loader: Any = spec.loader
            execute = loader.exec_module

            def execute_and_watch(module: Any) -> None:
                execute(module)
                if module.__name__ == "torch" and hasattr(module, "cuda"):
                    _watch_streams(module, self._queues)
                    self._queues.torch = module

            loader.exec_module = execute_and_watch
        return spec


def _watch_streams(torch: Any, queues: DeviceQueues) -> None:
    if not hasattr(torch._C, "_cuda_setStream"):
        return
    set_stream, graph = torch._C._cuda_setStream, torch.cuda.CUDAGraph
    begin, end = graph.capture_begin, graph.capture_end

    def set_and_note_stream(*args: Any, **kwargs: Any) -> None:
        set_stream(*args, **kwargs)
        queues.note_stream(torch.cuda.current_stream())

    def capture_begin(*args: Any, **kwargs: Any) -> None:
        with queues.lock:
            begin(*args, **kwargs)
            queues.captures += 1

    def capture_end(*args: Any, **kwargs: Any) -> None:
        try:
            end(*args, **kwargs)
        finally:
            queues.captures = max(0, queues.captures - 1)

    torch._C._cuda_setStream = set_and_note_stream
    graph.capture_begin = functools.wraps(begin)(capture_begin)
    graph.capture_end = functools.wraps(end)(capture_end)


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

        _hide_from_compiler(timed)
        setattr(owner, name, timed)

    for name in _SYNCHRONIZES:
        wrap(torch._C, name, lambda *_: True)
    for owner in (torch.cuda.Stream, torch.cuda.Event):
        wrap(owner, "synchronize", lambda *_: True)
    for name in _READS:
        wrap(torch.Tensor, name, lambda args, *_: args[0].is_cuda)
    for name in ("to", "cuda"):
        wrap(torch.Tensor, name, _is_blocking_copy)


def _is_blocking_copy(args: tuple[Any, ...], kwargs: dict[str, Any], result: Any) -> bool:
    non_blocking = kwargs.get("non_blocking") or any(each is True for each in args)
    return bool(args[0].is_cuda != result.is_cuda and not non_blocking)


def _hide_from_compiler(function: Any) -> None:
    """Keeps torch.compile from compiling our wrapper, as it does all that its code calls."""
    if skip := getattr(sys.modules.get("torch._dynamo.eval_frame"), "skip_code", None):
        skip(function.__code__)
