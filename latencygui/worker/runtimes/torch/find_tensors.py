"""Finds the tensors in a value of any class, and those that a module holds in any way."""

import contextlib
import copy
from collections import deque
from collections.abc import Iterable, Iterator, Mapping
from types import FunctionType, ModuleType
from typing import Any, TypeVar

import numpy as np
import torch
from torch import nn

T = TypeVar("T")

DEEPEST = 12
_SEQUENCES = (list, tuple, deque)
_CLOSED = (type, ModuleType, FunctionType, nn.Module)  # These are no data, and lead anywhere.


def tensors_in(value: Any) -> list[torch.Tensor]:
    """Lists an input's or output's tensors in a fixed order, with numeric arrays as tensors."""
    opened: set[int] = set()

    def walk(value: Any, depth: int) -> Iterator[torch.Tensor]:
        parts: Iterable[Any] = ()
        if isinstance(value, torch.Tensor):
            yield value
        elif isinstance(value, np.ndarray):
            with contextlib.suppress(TypeError, ValueError):  # It may hold objects or text.
                yield torch.from_numpy(np.require(value, requirements=["C", "W"]))
        elif isinstance(value, (Mapping, *_SEQUENCES)):
            parts = _items(value)
        elif not isinstance(value, _CLOSED) and id(value) not in opened:
            opened.add(id(value))
            parts = _attributes(value)
        for part in parts if depth else ():
            yield from walk(part, depth - 1)

    return list(walk(value, DEEPEST))


def tensors_of(module: nn.Module) -> list[torch.Tensor]:
    """Lists a module's tensors, even in plain attributes, lists, dicts and unregistered modules."""
    found = {id(each): each for each in (*module.parameters(), *module.buffers())}
    waiting: list[Any] = [module]
    opened: set[int] = set()
    while waiting:
        value = waiting.pop()
        if isinstance(value, torch.Tensor):
            found[id(value)] = value
        elif isinstance(value, (nn.Module, dict, *_SEQUENCES)) and id(value) not in opened:
            opened.add(id(value))
            waiting += _attributes(value) if isinstance(value, nn.Module) else _items(value)
    return list(found.values())


def constants_of(model: Any) -> Iterator[torch.Tensor]:
    """Yields the weights that freezing has made part of a TorchScript graph."""
    if isinstance(model, torch.jit.ScriptModule | torch.jit.ScriptFunction):
        with contextlib.suppress(AttributeError, RuntimeError):  # It has no forward.
            graph: Any = model.inlined_graph  # It is kept, since its nodes die with it.
            for node in graph.findAllNodes("prim::Constant"):
                if isinstance(node.output().type(), torch.TensorType):
                    yield node.output().toIValue()


def copy_sharing(module: T, shared: Iterable[torch.Tensor]) -> T:
    return copy.deepcopy(module, {id(tensor): tensor for tensor in shared})


def copy_with_own_weights(module: nn.Module) -> nn.Module:
    """Shares only the computed tensors, such as weight_norm's, which torch cannot copy."""
    return copy_sharing(module, (each for each in tensors_of(module) if not each.is_leaf))


def _items(container: Any) -> Iterable[Any]:
    return container.values() if isinstance(container, Mapping) else container


def _attributes(value: Any) -> list[Any]:
    slots = [name for kind in type(value).__mro__ for name in vars(kind).get("__slots__", ())]
    own = [getattr(value, name, None) for name in slots if not name.startswith("__")]
    return [*getattr(value, "__dict__", {}).values(), *own]
