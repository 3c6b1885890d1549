"""Applies speed-ups to a copy of a model, by running the code that the user is shown."""

from __future__ import annotations

import copy
from collections.abc import Callable, Sequence
from typing import Any

import torch

from latencygui.records.errors import Failure, one_line
from latencygui.records.speedups import CHANGE_WEIGHTS, speed_up_code

NEED_CUDA = frozenset({"cuda-graph", "tf32"})


def speed_up(
    model: Any, names: Sequence[str], device: torch.device, dtype: str
) -> tuple[Callable[..., Any], str]:
    """The faster callable, and code that makes it from `model`. Nothing is called yet."""
    if device.type != "cuda" and (unfit := NEED_CUDA.intersection(names)):
        raise Failure("usage", f"{min(unfit)} needs an NVIDIA GPU. Remove that speed-up.")
    if not isinstance(model, torch.nn.Module) and (unfit := CHANGE_WEIGHTS.intersection(names)):
        raise Failure(
            "usage",
            f"{min(unfit)} changes a module's weights, and this model is a function. "
            "Remove that speed-up; autocast-fp16 works on functions.",
        )
    code = speed_up_code(names, device.type, dtype)
    variables: dict[str, Any] = {"torch": torch}
    exec(compile(code, "<speed_up>", "exec"), variables)
    try:
        own = copy.deepcopy(model) if CHANGE_WEIGHTS.intersection(names) else model
        return variables["speed_up"](own), f"{code}\nmodel = speed_up(model)"
    except Exception as error:
        text = f"{' + '.join(names)} cannot be applied to this model: {one_line(error)}"
        raise Failure("usage", text) from error
