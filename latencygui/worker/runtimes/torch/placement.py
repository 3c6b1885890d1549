"""Moves a model between devices and dtypes, always starting from its original weights."""

import contextlib
import functools
import inspect
from collections import Counter
from collections.abc import Iterable
from typing import Any

import torch
from torch import nn

# These convert floating tensors only; `to(dtype)` would also strip complex ones.
CONVERTERS = {
    torch.float32: "float",
    torch.float16: "half",
    torch.bfloat16: "bfloat16",
    torch.float64: "double",
}


def held_values(model: Any) -> dict[str, Any]:
    """Returns what a callable holds, by the expression that reaches each value from `model`."""
    if isinstance(model, nn.Module):
        return {"model": model}
    if inspect.ismethod(model):
        return {"model.__self__": model.__self__}
    if isinstance(model, functools.partial):
        return {
            "model.func": model.func,
            **{f"model.args[{index}]": value for index, value in enumerate(model.args)},
            **{f"model.keywords[{name!r}]": value for name, value in model.keywords.items()},
        }
    if not inspect.isfunction(model):
        attributes = getattr(model, "__dict__", {})
        return {f"vars(model)[{name!r}]": value for name, value in attributes.items()}
    held = {
        f"model.__globals__[{name!r}]": model.__globals__[name]
        for name in model.__code__.co_names
        if name in model.__globals__
    }
    for index, cell in enumerate(model.__closure__ or ()):
        with contextlib.suppress(ValueError):  # The variable may never have been assigned.
            held[f"model.__closure__[{index}].cell_contents"] = cell.cell_contents
    if hasattr(model, "__wrapped__"):  # It has a decorator such as torch.no_grad().
        for path, value in held_values(model.__wrapped__).items():
            held[path.replace("model", "model.__wrapped__", 1)] = value
    return held


def held_modules(model: Any) -> dict[str, nn.Module]:
    held = held_values(model).items()
    return {path: value for path, value in held if isinstance(value, nn.Module)}


def main_dtype(tensors: Iterable[Any]) -> torch.dtype | None:
    """Returns the floating dtype that holds the most elements."""
    elements: Counter[torch.dtype] = Counter()
    for tensor in tensors:
        if isinstance(tensor, torch.Tensor) and tensor.is_floating_point():
            elements[tensor.dtype] += 0 if nn.parameter.is_lazy(tensor) else tensor.numel()
    return elements.most_common(1)[0][0] if elements else None


class Placement:
    """Keeps the original tensors, which costs no memory until the model is moved or converted."""

    def __init__(self, model: Any, guard_buffers: bool = False) -> None:
        self.modules = held_modules(model)
        parts = dict.fromkeys(part for root in self.modules.values() for part in root.modules())
        self._training = [(part, part.training) for part in parts if hasattr(part, "training")]
        self._parameters = [
            (part, name, parameter)
            for part in parts
            for name, parameter in part._parameters.items()
            if parameter is not None and not nn.parameter.is_lazy(parameter)
        ]
        self._buffers = [
            (part, name, buffer)
            for part in parts
            for name, buffer in part._buffers.items()
            if buffer is not None and not nn.parameter.is_lazy(buffer)
        ]
        self._data = {parameter: parameter.data for _, _, parameter in self._parameters}
        self._gradients = [
            (parameter, parameter.grad, parameter.grad.data)
            for parameter in self._data
            if parameter.is_leaf and parameter.grad is not None
        ]
        self.weights = list(self._data.values())  # as they were at first; a tied one counts once
        self.buffers = [buffer for _, _, buffer in self._buffers]
        # A forward pass may write to its buffers even in eval().
        self._guarded = [(each, each.detach().clone()) for each in self.buffers if guard_buffers]
        self.placed_as: tuple[torch.device, torch.dtype | None] | None = None

    def place(
        self, device: torch.device, dtype: torch.dtype | None, moves: bool, evaluates: bool
    ) -> None:
        """Converts the modules, `moves` them to the device, and `evaluates` them with `eval()`."""
        self._restore_tensors()
        torch.clear_autocast_cache()  # It would go on giving its casts of the earlier weights.
        for module in self.modules.values():
            if dtype is not None:
                getattr(module, CONVERTERS[dtype])()
            if moves and not is_dispatched(module):
                module.to(device)
            if evaluates and can_eval(module):
                module.eval()
        self.placed_as = (device, dtype)

    def restore(self) -> None:
        self._restore_tensors()
        for buffer, values in self._guarded:
            buffer.data.copy_(values)
        for part, training in self._training:
            part.training = training

    def _restore_tensors(self) -> None:
        self.placed_as = None
        for parameter, data in self._data.items():
            parameter.data = data
        for parameter, gradient, data in self._gradients:
            gradient.data = data
            parameter.grad = gradient
        for part, name, parameter in self._parameters:
            if part._parameters[name] is not parameter:
                setattr(part, name, parameter)
        for part, name, buffer in self._buffers:
            part._buffers[name] = buffer


def is_same_device(one: torch.device, other: torch.device) -> bool:
    return (one.type, one.index or 0) == (other.type, other.index or 0)


def is_dispatched(module: nn.Module) -> bool:
    """Tells whether accelerate fetches its layers as they are needed, and so forbids a move."""
    return any(getattr(vars(part).get("_hf_hook"), "offload", False) for part in module.modules())


def can_eval(module: nn.Module) -> bool:
    # An exported program replaces `eval` by a method that raises, since its mode is in its graph.
    return not (isinstance(module, torch.fx.GraphModule) and "eval" in vars(module))
