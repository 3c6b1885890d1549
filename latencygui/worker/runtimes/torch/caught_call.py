"""Holds the call at which worker/line has stopped a script. A process has at most one."""

from __future__ import annotations

import contextlib
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import torch

from latencygui.records.script import Script
from latencygui.worker.runtimes.torch.inputs.arguments import Arguments

AUTOCAST_DEVICES = ("cpu", "cuda", "mps", "xpu")
_entered = contextlib.ExitStack()  # A mode would end if it were collected.


@dataclass(frozen=True)
class Modes:
    """Holds the modes of the script's thread, and its switches that our settings also have."""

    grad: bool
    inference: bool
    autocast: dict[str, torch.dtype]  # by the kind of device
    keeps_casts: bool  # autocast encloses the script's loop, and so casts the weights only once
    cudnn_benchmark: bool
    threads: int

    @classmethod
    def of_this_thread(cls, keeps_casts: bool) -> Modes:
        active = filter(torch.is_autocast_enabled, AUTOCAST_DEVICES)
        return cls(
            torch.is_grad_enabled(),
            torch.is_inference_mode_enabled(),
            {kind: torch.get_autocast_dtype(kind) for kind in active},
            keeps_casts and torch.is_autocast_cache_enabled(),
            torch.backends.cudnn.benchmark,
            torch.get_num_threads(),
        )

    @property
    def code(self) -> list[str]:
        """Returns the contexts that give these modes. Gradients are left to each run."""
        inference = ["torch.inference_mode()"] if self.inference else []
        return inference + [
            f"torch.autocast({kind!r}, {dtype}, cache_enabled={self.keeps_casts})"
            for kind, dtype in self.autocast.items()
        ]

    def enter(self) -> None:
        """Puts this thread in these modes for good, whichever the script has left it in."""
        if torch.is_inference_mode_enabled():
            _entered.enter_context(torch.inference_mode(False))
        for kind in AUTOCAST_DEVICES:
            torch.set_autocast_enabled(kind, False)
        for _ in range(torch.autocast_increment_nesting()):  # Only the outermost drops its casts.
            torch.autocast_decrement_nesting()
        torch.clear_autocast_cache()
        torch.set_autocast_cache_enabled(True)
        torch.set_grad_enabled(True)
        for context in self.code:
            _entered.enter_context(eval(context))


@dataclass(frozen=True)
class Signature:
    """Holds what tells this call from the script's others, when the script is run again."""

    route: str  # "call", "forward" or "compiled"
    place: tuple[str, int]  # a file and a line on the calling thread's stack
    class_name: str
    parameters: int


@dataclass
class CaughtCall:
    module: Any  # or a compiled function
    method: str  # of the module, if that and not the module is what to call
    inputs: Arguments
    kind: str
    variable: str  # the line's name for it, if it has one
    modes: Modes
    signature: Signature
    is_inside_compiled: bool
    has_run: bool = False
    passed_over: list[str] = field(default_factory=list)  # the line's other modules


@dataclass(frozen=True)
class Origin:
    script: Script
    line: int
    first_folder: Path  # the working folder before the script ran
    notes: list[str]


_kept: list[tuple[CaughtCall, Origin]] = []


def keep(call: CaughtCall, origin: Origin) -> None:
    _kept.append((call, origin))


def kept() -> tuple[CaughtCall, Origin] | None:
    return _kept[0] if _kept else None
