"""Does what a user's loop does with an output: reads it, and feeds it back."""

import dataclasses
from collections.abc import Callable, Mapping
from typing import Any

import torch

from latencygui.records.errors import Failure


def first_tensor(output: Any) -> torch.Tensor | None:
    if isinstance(output, torch.Tensor):
        return output
    if isinstance(output, Mapping):
        output = list(output.values())
    elif dataclasses.is_dataclass(output):
        output = [getattr(output, field.name) for field in dataclasses.fields(output)]
    if isinstance(output, list | tuple):
        for item in output:
            if (tensor := first_tensor(item)) is not None:
                return tensor
    return None


def read_value(output: Any) -> None:
    tensor = first_tensor(output)
    if tensor is None:
        raise Failure(
            "usage",
            f"The model returned {type(output).__name__}, which holds no tensor to read. "
            "Switch “read output” off.",
        )
    if tensor.numel():
        tensor[(0,) * tensor.ndim].item()
    else:
        tensor.cpu()  # a detector may find nothing


def as_next_input(output: Any, previous: Any) -> torch.Tensor:
    if not (
        isinstance(output, torch.Tensor)
        and isinstance(previous, torch.Tensor)
        and output.shape == previous.shape
    ):
        raise Failure(
            "needs-input",
            f"The output ({_describe(output)}) cannot be fed back as the first input "
            f"({_describe(previous)}): both must be tensors of one shape. Switch feedback off.",
        )
    return output


def fed_back(
    feed: Callable[..., Any], output: Any, args: tuple[Any, ...], kwargs: dict[str, Any]
) -> tuple[tuple[Any, ...], dict[str, Any]]:
    if args or not kwargs:
        return (feed(output, args[0] if args else None), *args[1:]), kwargs
    name = next(iter(kwargs))
    return args, {**kwargs, name: feed(output, kwargs[name])}


def _describe(value: Any) -> str:
    if isinstance(value, torch.Tensor):
        return "x".join(map(str, value.shape)) or "a scalar"
    return "none" if value is None else f"a {type(value).__name__}"
