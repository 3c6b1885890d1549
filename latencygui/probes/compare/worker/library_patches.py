"""Finds what a side's own code has put into the libraries that all sides share."""

import sys
from collections.abc import Iterator, Mapping
from types import BuiltinFunctionType, FunctionType, ModuleType
from typing import Any

import torch

from latencygui.worker.runtimes.torch.module_hooks import has_global_hooks

_OPERATORS = (torch.library.Library, torch.library.CustomOpDef)


def _torch_functions() -> dict[str, Any]:
    """Returns what models compute with. Importing torch's compiler replaces much else."""
    found = {f"torch.nn.functional.{k}": v for k, v in vars(torch.nn.functional).items()}
    found |= {f"torch.{k}": v for k, v in vars(torch).items() if type(v) is BuiltinFunctionType}
    for key, layer in vars(torch.nn).items():
        found[f"torch.nn.{key}"] = layer
        found[f"torch.nn.{key}.forward"] = _names(layer).get("forward")
    return found


def find_patch(own: Mapping[str, ModuleType]) -> str | None:
    """Names something in a library that the `own` modules have replaced, if there is any."""
    if not own:
        return None
    now = _torch_functions()
    if replaced := [name for name, value in _UNTOUCHED.items() if now.get(name) is not value]:
        return replaced[0]
    if torch.is_inference_mode_enabled():
        return "inference mode"
    if has_global_hooks():
        return "every module's hooks"
    own_values = (value for module in own.values() for value in _names(module).values())
    if any(type(value) in _OPERATORS for value in own_values):
        return "torch's operators"
    for name, module in list(sys.modules.items()):
        for place, value in _attributes(name, module):
            # Only `type` is asked, since a lazy object would load on any other question.
            if type(value) is FunctionType and value.__globals__.get("__name__") in own:
                return place
            if issubclass(type(value), type) and str(vars(value).get("__module__")) in own:
                return place
    return None


def _attributes(name: str, module: Any) -> Iterator[tuple[str, Any]]:
    """Yields the attributes of a module, and of the classes that it holds."""
    for key, value in _names(module).items():
        yield f"{name}.{key}", value
        if issubclass(type(value), type) and vars(value).get("__module__") == name:
            for inner, member in _names(value).items():
                yield f"{name}.{key}.{inner}", member


def _names(holder: Any) -> dict[str, Any]:
    return dict(getattr(holder, "__dict__", {}))


_UNTOUCHED = _torch_functions()  # This module is imported before any side loads.
