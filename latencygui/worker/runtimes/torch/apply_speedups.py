"""Applies speed-ups to a copy of a model, by running the code that the user is shown."""

from collections.abc import Callable, Sequence
from typing import Any

import torch

from latencygui.records.errors import Failure, one_line
from latencygui.records.speedups import CHANGE_WEIGHTS, ONLY_FOR_REQUESTS, speed_up_code
from latencygui.worker.runtimes.torch.find_tensors import copy_sharing, tensors_of

NEED_CUDA = frozenset({"cuda-graph", "tf32", "no-cudnn-attention"})
COMPILATIONS, ACCUMULATED_COMPILATIONS = 8, 256  # torch allows each function this many.


def speed_up(
    model: Any,
    names: Sequence[str],
    device: torch.device,
    dtype: str,
    on_copied: Callable[[], None] = lambda: None,
) -> tuple[Callable[..., Any], str]:
    """Returns the faster callable, not yet called, and code that makes it from `model`."""
    if unfit := ONLY_FOR_REQUESTS.intersection(names):
        cure = "Add --generate N, or remove that speed-up."
        raise Failure("usage", f"{min(unfit)} is for generating. {cure}")
    check_device(names, device)
    changing = CHANGE_WEIGHTS.intersection(names)
    if changing and not isinstance(model, torch.nn.Module):
        raise Failure(
            "usage",
            f"{min(changing)} changes a module's weights, and this model is a function. "
            "Remove that speed-up; autocast-fp16 works on functions.",
        )
    code = speed_up_code(names, device.type, dtype)
    variables: dict[str, Any] = {"torch": torch, "__name__": "speed_up"}
    try:
        own = model
        if changing:  # torch cannot copy a computed tensor, such as weight_norm's.
            own = copy_sharing(model, (each for each in tensors_of(model) if not each.is_leaf))
        on_copied()
        exec(compile(code, "<speed_up>", "exec"), variables)
        return variables["speed_up"](own), f"{code}\nmodel = speed_up(model)"
    except Exception as error:
        text = f"{' + '.join(names)} cannot be applied to this model: {one_line(error)}"
        raise Failure("usage", text) from error


def check_device(names: Sequence[str], device: torch.device) -> None:
    if device.type != "cuda" and (unfit := NEED_CUDA.intersection(names)):
        raise Failure("usage", f"{min(unfit)} needs an NVIDIA GPU. Remove that speed-up.")


def compile_each_alone(users: int) -> None:
    """Lets that many users of one model's code compile it separately in one process.

    Else the second shape would be compiled for any size, and the ninth user not at all.
    """
    from torch._dynamo import config

    config.automatic_dynamic_shapes = False
    config.cache_size_limit = max(config.cache_size_limit, COMPILATIONS * users)
    config.accumulated_cache_size_limit = max(
        config.accumulated_cache_size_limit, ACCUMULATED_COMPILATIONS * users
    )
