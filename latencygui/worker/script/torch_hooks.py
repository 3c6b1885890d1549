"""Notices when a script imports torch, changes its stream or captures a graph."""

import functools
import importlib.util
import sys
from collections.abc import Callable
from importlib.machinery import ModuleSpec
from typing import Any

FOREIGN_LIBRARIES = ("jax", "cupy", "torch_xla")


def when_torch_is_imported(then: Callable[[Any], None]) -> None:
    sys.meta_path.insert(0, _TorchFinder(then))


class _TorchFinder:
    """Notices the import from `sys.meta_path`, and leaves the search to the other finders."""

    def __init__(self, then: Callable[[Any], None]) -> None:
        self._then = then
        self._is_searching = self._has_torch = False

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        if name != "torch" or self._is_searching or self._has_torch:
            return None
        self._is_searching = True
        try:
            spec = importlib.util.find_spec(name)
        finally:
            self._is_searching = False
        if spec and spec.loader:
            loader: Any = spec.loader
            execute = loader.exec_module

            def execute_and_tell(module: Any) -> None:
                execute(module)
                if module.__name__ == "torch" and hasattr(module, "cuda"):
                    self._has_torch = True
                    self._then(module)

            loader.exec_module = execute_and_tell
        return spec


def watch_streams(torch: Any, on_change: Callable[[], None]) -> None:
    """Calls `on_change` on each thread that has just set its current stream."""
    if set_stream := getattr(torch._C, "_cuda_setStream", None):

        def set_and_tell(*args: Any, **kwargs: Any) -> None:
            set_stream(*args, **kwargs)
            on_change()

        torch._C._cuda_setStream = set_and_tell


def watch_captures(torch: Any, before: Callable[[], None], after: Callable[[], None]) -> None:
    """Brackets each capture of a CUDA graph, which even a query of an event would spoil."""
    graph = torch.cuda.CUDAGraph
    begin, end = graph.capture_begin, graph.capture_end

    def capture_begin(*args: Any, **kwargs: Any) -> None:
        before()
        try:
            begin(*args, **kwargs)
        except BaseException:
            after()
            raise

    def capture_end(*args: Any, **kwargs: Any) -> None:
        try:
            end(*args, **kwargs)
        finally:
            after()

    graph.capture_begin = functools.wraps(begin)(capture_begin)
    graph.capture_end = functools.wraps(end)(capture_end)


def has_foreign_queue(torch: Any) -> bool:
    """Tells whether the script may queue work that CUDA's events do not see."""
    if not sys.modules.keys().isdisjoint(FOREIGN_LIBRARIES):
        return True
    if torch is None:
        return False
    if sys.platform == "darwin" and torch.backends.mps.is_available():
        return bool(torch.mps.current_allocated_memory())
    return bool(torch.xpu.is_initialized())


def hide_from_compiler(function: Any) -> None:
    """Keeps torch.compile from compiling a function of ours, as it does all that its code calls."""
    if skip := getattr(sys.modules.get("torch._dynamo.eval_frame"), "skip_code", None):
        skip(function.__code__)
