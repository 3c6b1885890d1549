"""Keeps what one side's code does to the process from reaching another side."""

from __future__ import annotations

import contextlib
import functools
import sys
import sysconfig
from collections.abc import Callable, Iterator
from pathlib import Path
from types import ModuleType
from typing import Any

import torch

_SHARED = frozenset({"latencygui", "torch", "torchvision", "timm", "transformers", "triton"})
_Switch = tuple[Callable[[], Any], Callable[[Any], Any]]


def _attribute(owner: Any, name: str) -> _Switch:
    return functools.partial(getattr, owner, name), functools.partial(setattr, owner, name)


# Those that a model's file often sets when it is imported.
_SWITCHES: tuple[_Switch, ...] = (
    (torch.get_num_threads, torch.set_num_threads),
    (torch.get_default_dtype, torch.set_default_dtype),
    (torch.get_float32_matmul_precision, torch.set_float32_matmul_precision),
    (torch.are_deterministic_algorithms_enabled, torch.use_deterministic_algorithms),
    (torch.backends.cuda.flash_sdp_enabled, torch.backends.cuda.enable_flash_sdp),
    (torch.backends.cuda.mem_efficient_sdp_enabled, torch.backends.cuda.enable_mem_efficient_sdp),
    _attribute(torch.backends.cudnn, "enabled"),
    _attribute(torch.backends.cudnn, "deterministic"),
    _attribute(torch.backends.cudnn, "allow_tf32"),
    _attribute(torch.backends.mkldnn, "enabled"),
)


class Isolation:
    """One side's own modules, import path and torch switches, put in force when it is entered.

    So two sides may each have a `model.py` that imports a `layers.py`, even from within a call.
    """

    def __init__(self) -> None:
        self._modules: dict[str, ModuleType] = {}
        self._path = list(sys.path)
        self._switches = _untouched_switches()

    @contextlib.contextmanager
    def entered(self) -> Iterator[None]:
        names, path = set(sys.modules), list(sys.path)
        sys.modules.update(self._modules)
        sys.path[:] = self._path
        _set_switches(self._switches)
        try:
            yield
        finally:
            new = sys.modules.keys() - names
            own = {name for name in new if "." not in name and _is_the_users(name)}
            self._modules = {
                name: sys.modules.pop(name) for name in new if name.partition(".")[0] in own
            }
            self._path, self._switches = list(sys.path), _read_switches()
            sys.path[:] = path


def _is_the_users(name: str) -> bool:
    """Installed libraries stay: many cannot be imported twice."""
    variables = getattr(sys.modules[name], "__dict__", {})
    place = variables.get("__file__") or next(iter(variables.get("__path__", ())), None)
    if name in _SHARED or name in sys.stdlib_module_names or not isinstance(place, str):
        return False
    is_installed = not {"site-packages", "dist-packages"}.isdisjoint(Path(place).parts)
    return not (is_installed or Path(place).is_relative_to(_standard_library()))


@functools.cache
def _standard_library() -> str:
    return sysconfig.get_path("stdlib")


def _read_switches() -> dict[int, Any]:
    values = {}
    for index, (read, _) in enumerate(_SWITCHES):
        with contextlib.suppress(RuntimeError):  # torch refuses once its newer TF32 API was used
            values[index] = read()
    return values


_untouched_switches = functools.cache(_read_switches)  # first read before any side is loaded


def _set_switches(values: dict[int, Any]) -> None:
    """Only those that differ, and they are left so: setting some of them empties caches."""
    for index, current in _read_switches().items():
        if values.get(index, current) != current:
            _SWITCHES[index][1](values[index])
