"""Finds the weights of a module, or of a function that holds modules."""

from collections.abc import Iterator
from typing import Any

import torch
from torch.utils._pytree import tree_leaves

from latencygui.worker.runtimes.torch.find_tensors import constants_of, tensors_of
from latencygui.worker.runtimes.torch.placement import held_values

DEEPEST_WRAPPER = 8


def weights_of(model: Any) -> Iterator[Any]:
    """Yields the weights, also inside wrapping functions, along with other held values."""
    # Each once: a decorator holds its module twice, and packed weights are unpacked into copies.
    for value in {id(each): each for each in (model, *_held(model, DEEPEST_WRAPPER))}.values():
        yield from constants_of(value)
        if isinstance(value, torch.nn.Module):
            yield from tensors_of(value)
            # Only the state dict shows a quantized module's packed weights.
            if any("quantized" in type(part).__module__ for part in value.modules()):
                yield from tree_leaves(dict(value.state_dict()))
        else:
            yield value


def modules_of(model: Any) -> list[Any]:
    """Lists every module and submodule, also inside wrapping functions."""
    roots = (each for each in _held(model, DEEPEST_WRAPPER) if isinstance(each, torch.nn.Module))
    return list(dict.fromkeys(part for root in roots for part in root.modules()))


def _held(model: Any, depth: int) -> Iterator[Any]:
    for value in held_values(model).values():
        if depth and getattr(value, "__closure__", None):
            yield from _held(value, depth - 1)
        elif isinstance(value, list | tuple | dict):  # no deeper: a graph's output is in its pool
            yield from value.values() if isinstance(value, dict) else value
        else:
            yield value


def parameters_of(model: Any) -> Iterator[torch.Tensor]:
    """Yields a module's parameters. Any other callable has none."""
    return model.parameters() if isinstance(model, torch.nn.Module) else iter(())
