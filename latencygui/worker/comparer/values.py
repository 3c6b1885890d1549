"""Lists what a result holds. It imports nothing of ours, so any interpreter can run this file."""

import contextlib
from collections import deque
from collections.abc import Iterator, Mapping
from types import FunctionType, ModuleType
from typing import Any

import numpy as np
import torch

# Each value lies under its path, such as "output[0].scores". Text must be exactly equal.
Values = dict[str, torch.Tensor | str]

DEEPEST = 12
_CLOSED = (type, ModuleType, FunctionType, torch.nn.Module)  # these lead anywhere


def values_in(result: Any, name: str = "output") -> Values:
    """Finds the tensors, arrays, numbers and text in containers and objects of any class."""
    opened: set[int] = set()

    def walk(value: Any, path: str, depth: int) -> Iterator[tuple[str, torch.Tensor | str]]:
        parts: dict[str, Any] = {}
        if isinstance(value, torch.Tensor):
            yield path, value
        elif value is None or isinstance(value, int | str | bytes):
            yield path, repr(value)
        elif isinstance(value, set | frozenset):
            yield path, str(sorted(repr(each) for each in value if isinstance(each, int | str)))
        elif (tensor := _as_tensor(value)) is not None:
            yield path, tensor
        elif isinstance(value, np.ndarray):  # of objects or text
            parts = {"": value.tolist()}
        elif isinstance(value, Mapping):
            for place, (key, part) in enumerate(value.items()):
                parts[f"[{key if isinstance(key, int | str) else place!r}]"] = part
        elif isinstance(value, list | tuple | deque):
            parts = {f"[{place}]": part for place, part in enumerate(value)}
        elif not isinstance(value, _CLOSED) and id(value) not in opened:
            opened.add(id(value))
            parts = {f".{name}": part for name, part in _attributes(value).items()}
        for step, part in parts.items() if depth else ():
            yield from walk(part, path + step, depth - 1)

    return dict(walk(result, name, DEEPEST))


def copied(values: Values) -> Values:
    """Copies the values to the CPU, where no later call can overwrite them."""
    return {
        path: each if isinstance(each, str) else as_dense(each).to("cpu", copy=True)
        for path, each in values.items()
    }


def is_continuous(tensor: torch.Tensor) -> bool:
    return tensor.is_floating_point() or tensor.is_complex()


def as_dense(tensor: torch.Tensor) -> torch.Tensor:
    """Unpacks a sparse or quantized tensor, and leaves its gradients behind."""
    return tensor.dequantize() if tensor.is_quantized else tensor.detach().to_dense()


def _as_tensor(value: Any) -> torch.Tensor | None:
    if hasattr(value, "__array_interface__") or _holds_only_floats(value):
        with contextlib.suppress(TypeError, ValueError):  # not numbers, or rows of several lengths
            return torch.from_numpy(np.require(value, requirements=["C", "W", "E"]))
    return None


def _holds_only_floats(value: Any) -> bool:
    """Tells whether a value is a number, or what `tolist()` makes of a tensor."""
    if isinstance(value, list):
        return bool(value) and all(map(_holds_only_floats, value))
    return isinstance(value, float | complex)


def _attributes(value: Any) -> dict[str, Any]:
    slots = [name for kind in type(value).__mro__ for name in vars(kind).get("__slots__", ())]
    own = {name: getattr(value, name, None) for name in slots if not name.startswith("__")}
    return {**getattr(value, "__dict__", {}), **own}
