"""Carries autocast, inference and gradient mode, which torch keeps per thread, to another."""

import contextlib
from collections.abc import Callable, Iterator
from typing import TypeVar

import torch

T = TypeVar("T")


def current_modes() -> Callable[[], contextlib.AbstractContextManager[None]]:
    """Returns a way to enter this thread's modes on another thread."""
    grad, inference = torch.is_grad_enabled(), torch.is_inference_mode_enabled()
    keeps_casts = torch.is_autocast_cache_enabled()
    active = [
        (kind, torch.get_autocast_dtype(kind))
        for kind in ("cpu", "cuda")
        if torch.is_autocast_enabled(kind)
    ]

    @contextlib.contextmanager
    def enter() -> Iterator[None]:
        with contextlib.ExitStack() as stack:
            stack.enter_context(torch.inference_mode(inference))
            stack.enter_context(torch.set_grad_enabled(grad))
            for kind, dtype in active:
                stack.enter_context(torch.autocast(kind, dtype, cache_enabled=keeps_casts))
            yield

    return enter


def in_current_modes(function: Callable[..., T]) -> Callable[..., T]:
    """Returns a function that runs in this thread's present modes, on any thread."""
    modes = current_modes()

    def run(*args: object) -> T:
        with modes():
            return function(*args)

    return run
