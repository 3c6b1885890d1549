"""Keeps what one side's code does to the process from reaching another side."""

import contextlib
import functools
import gc
import operator
import os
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


def _set_environment(variables: dict[str, str]) -> None:
    for name in os.environ.keys() - variables.keys():
        del os.environ[name]
    os.environ.update(variables)


def _set_default_device(device: torch.device) -> None:
    # Even the CPU slows every call, once it is set as the default.
    torch.set_default_device(None if device.type == "cpu" else device)


def _precisions() -> Iterator[_Switch]:
    """Yields torch 2.9's switches for TF32. Each inherits from those before it until it is set."""
    names = ["cudnn", "cudnn.conv", "cudnn.rnn", "cuda.matmul"]
    names += ["mkldnn.matmul", "mkldnn.conv", "mkldnn.rnn"]
    if hasattr(torch.backends, "fp32_precision"):
        for owner in (torch.backends, *operator.attrgetter(*names)(torch.backends)):
            yield _attribute(owner, "fp32_precision")


def _autocast(kind: str) -> Iterator[_Switch]:
    for read, write in (
        (torch.is_autocast_enabled, torch.set_autocast_enabled),
        (torch.get_autocast_dtype, torch.set_autocast_dtype),
    ):
        yield functools.partial(read, kind), functools.partial(write, kind)


_cuda = torch.backends.cuda
# A model's file often sets these when it is imported.
_SWITCHES: tuple[_Switch, ...] = (
    (os.getcwd, os.chdir),
    (os.environ.copy, _set_environment),
    (gc.isenabled, lambda is_on: gc.enable() if is_on else gc.disable()),
    (lambda: sys.float_info.min / 2 == 0, torch.set_flush_denormal),
    (torch.get_num_threads, torch.set_num_threads),
    (torch.get_default_dtype, torch.set_default_dtype),
    (torch.get_default_device, _set_default_device),
    (torch.is_anomaly_enabled, torch.set_anomaly_enabled),
    (torch.are_deterministic_algorithms_enabled, torch.use_deterministic_algorithms),
    (torch.backends.mha.get_fastpath_enabled, torch.backends.mha.set_fastpath_enabled),
    (_cuda.flash_sdp_enabled, _cuda.enable_flash_sdp),
    (_cuda.mem_efficient_sdp_enabled, _cuda.enable_mem_efficient_sdp),
    (_cuda.math_sdp_enabled, _cuda.enable_math_sdp),
    (_cuda.cudnn_sdp_enabled, _cuda.enable_cudnn_sdp),
    _attribute(_cuda.matmul, "allow_fp16_reduced_precision_reduction"),
    _attribute(_cuda.matmul, "allow_bf16_reduced_precision_reduction"),
    _attribute(torch.backends.cudnn, "enabled"),
    _attribute(torch.backends.cudnn, "deterministic"),
    _attribute(torch.backends.mkldnn, "enabled"),
    _attribute(torch.backends.quantized, "engine"),
    *_autocast("cpu"),
    *_autocast("cuda"),
    # The older switches for TF32 also set the newer ones, so they come first.
    (torch.get_float32_matmul_precision, torch.set_float32_matmul_precision),
    _attribute(torch.backends.cudnn, "allow_tf32"),
    *_precisions(),
)


class Isolation:
    """Holds one side's modules, import path, folder and switches, in force while it is entered.

    So two sides may each have a `model.py` that imports a `layers.py`, even from within a call.
    """

    def __init__(self) -> None:
        self.modules: dict[str, ModuleType] = {}
        self._path = list(sys.path)
        self._switches = _untouched_switches()

    @contextlib.contextmanager
    def entered(self) -> Iterator[None]:
        names, path = set(sys.modules), list(sys.path)
        sys.modules.update(self.modules)
        sys.path[:] = self._path
        _set_switches(self._switches)
        try:
            yield
        finally:
            new = sys.modules.keys() - names
            own = {name for name in new if "." not in name and _is_the_users(name)}
            self.modules = {
                name: sys.modules.pop(name) for name in new if name.partition(".")[0] in own
            }
            self._path, self._switches = list(sys.path), self._switches | _read_switches()
            sys.path[:] = path


def _is_the_users(name: str) -> bool:
    """Tells a side's module from an installed library, which stays: many cannot load twice."""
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
        with contextlib.suppress(RuntimeError):  # torch refuses once its newer TF32 API was used.
            values[index] = read()
    return values


_untouched_switches = functools.cache(_read_switches)  # It is first called before any side loads.


def _set_switches(values: dict[int, Any]) -> None:
    """Sets the switches that differ, and only those, since setting some empties caches."""
    for index, value in values.items():
        read, write = _SWITCHES[index]
        with contextlib.suppress(RuntimeError):  # torch may refuse, as in `_read_switches`.
            if read() == value:
                continue
        write(value)
