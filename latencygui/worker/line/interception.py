"""Tells a listener of each call of a module or a compiled function, and which lines led to it."""

import contextlib
import functools
import operator
import sys
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from types import FrameType
from typing import Any, Literal

Route = Literal["call", "forward", "compiled"]  # as in model(x), model.forward(x) and compiled(x)
Place = tuple[str, int]  # a file's name and a line
_CALL_NAMES = ("_call_impl", "_compiled_call_impl")  # `Module.__call__` looks these up


@dataclass(frozen=True)
class Call:
    model: Any
    route: Route
    args: tuple[Any, ...]
    kwargs: dict[str, Any]
    frames: list[FrameType]  # those that led to it, innermost first, up to any enclosing module
    handed_from: list[Place]  # those that led to them, on threads that handed this work on
    is_outermost: bool

    @property
    def checks_a_trace(self) -> bool:
        """Tells whether torch.jit.trace makes this call, to compare its result with the model."""
        return any(each.f_globals.get("__name__") == "torch.jit._trace" for each in self.frames)

    @property
    def places(self) -> list[Place]:
        return [*map(place_of, self.frames), *self.handed_from]


def place_of(frame: FrameType) -> Place:
    return frame.f_code.co_filename, frame.f_lineno


class _Watched:
    """Stands for a bound method, whose attributes it shows as its own."""

    def __init__(self, method: Any, announce: Callable[..., Any]) -> None:
        self.__wrapped__, self._announce = method, announce

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        return self._announce(self.__wrapped__, args, kwargs)

    def __getattr__(self, name: str) -> Any:
        return getattr(self.__wrapped__, name)

    def __reduce__(self) -> tuple[Any, ...]:
        return operator.getitem, ([self.__wrapped__], 0)


class Interception:
    """Replaces attribute lookup and not `Module.__call__`, which torch.compile would keep."""

    def __init__(self, listener: Callable[[Call], None]) -> None:
        self._listener: Callable[[Call], None] | None = listener
        self._undo = contextlib.ExitStack()
        self._thread = threading.local()
        self._torch: Any = None
        self._is_eager = False

    def install(self, torch: Any) -> None:
        self._torch = torch
        self._watch_modules(torch.nn.Module)
        self._watch_compiling(torch.compile)
        self._follow_threads(threading.Thread.start, ThreadPoolExecutor.submit)

    def remove(self) -> None:
        self._listener = None
        self._undo.close()

    def _replace(self, owner: Any, name: str, value: Any) -> None:
        self._undo.callback(setattr, owner, name, getattr(owner, name))
        setattr(owner, name, value)

    def _watch_modules(self, module_class: Any) -> None:
        call_code = module_class.__call__.__code__

        def look_up(module: Any, name: str) -> Any:
            value = object.__getattribute__(module, name)
            if (name != "forward" and name not in _CALL_NAMES) or self._is_recording_graph():
                return value
            asker = sys._getframe(1)
            is_call = name in _CALL_NAMES and asker.f_code is call_code
            if value is None or not (is_call or (name == "forward" and not _is_torch(asker))):
                return value
            route: Route = "call" if is_call else "forward"
            return _Watched(value, functools.partial(self._announce, module, route))

        module_class.__getattribute__ = look_up
        self._undo.callback(delattr, module_class, "__getattribute__")

    def _watch_compiling(self, usual: Callable[..., Any]) -> None:
        @functools.wraps(usual)
        def compile_later(model: Any = None, **options: Any) -> Any:
            if model is None:
                return functools.partial(compile_later, **options)
            compiled = usual(model.__wrapped__ if type(model) is _Watched else model, **options)
            if self._listener is None:
                return compiled
            if not self._is_eager:  # Compiled code has no lines, and would trace our lookups.
                self._is_eager = True
                self._undo.enter_context(self._torch.compiler.set_stance("force_eager"))
            if isinstance(compiled, self._torch.nn.Module | type) or _is_torch(sys._getframe(1)):
                return compiled

            @functools.wraps(compiled)
            def watched(*args: Any, **kwargs: Any) -> Any:
                return self._announce(compiled, "compiled", compiled, args, kwargs)

            return watched

        self._replace(self._torch, "compile", compile_later)

    def _follow_threads(self, start: Callable[..., None], submit: Callable[..., Any]) -> None:
        """Lets a line own the calls that it hands to a new thread or a pool."""

        def start_from_here(thread: threading.Thread) -> None:
            vars(thread)["run"] = self._handed_on(thread.run)
            start(thread)

        def submit_from_here(pool: Any, work: Any, /, *args: Any, **kwargs: Any) -> Any:
            return submit(pool, self._handed_on(work), *args, **kwargs)

        self._replace(threading.Thread, "start", start_from_here)
        self._replace(ThreadPoolExecutor, "submit", submit_from_here)

    def _handed_on(self, work: Callable[..., Any]) -> Callable[..., Any]:
        frames, earlier, is_outermost = self._callers(sys._getframe())
        origin = [*map(place_of, frames), *earlier], is_outermost

        def run(*args: Any, **kwargs: Any) -> Any:
            self._thread.origin = origin
            return work(*args, **kwargs)

        return run

    def _announce(
        self, model: Any, route: Route, run: Any, args: tuple[Any, ...], kwargs: dict[str, Any]
    ) -> Any:
        if (listener := self._listener) and not self._is_recording_graph(args):
            listener(Call(model, route, args, kwargs, *self._callers(sys._getframe())))
        return run(*args, **kwargs)

    def _callers(self, inner: FrameType) -> tuple[list[FrameType], list[Place], bool]:
        frames, frame = [], inner.f_back
        while frame and frame.f_code is not Interception._announce.__code__:
            if frame.f_globals is not globals():
                frames.append(frame)
            frame = frame.f_back
        handed_from, is_outermost = getattr(self._thread, "origin", ([], True))
        return (frames, [], False) if frame else (frames, handed_from, is_outermost)

    def _is_recording_graph(self, args: tuple[Any, ...] = ()) -> bool:
        """Tells whether a call is only traced or captured, and so is no call to be timed."""
        torch = self._torch
        if torch.compiler.is_compiling() or torch.jit.is_tracing():
            return True
        if torch.cuda.is_initialized() and torch.cuda.is_current_stream_capturing():
            return True
        return any(isinstance(each, torch.fx.Proxy) for each in args)


def _is_torch(frame: FrameType) -> bool:
    return str(frame.f_globals.get("__name__")).startswith("torch.")
