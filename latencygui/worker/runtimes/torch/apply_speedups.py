"""Applies speed-ups to a copy of a model, by running the code that the user is shown."""

import contextlib
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import torch

from latencygui.records.errors import Failure, one_line
from latencygui.records.export_code import PACKAGE
from latencygui.records.speedups import CHANGE_WEIGHTS, ONLY_FOR_REQUESTS, exports, speed_up_code
from latencygui.worker.runtimes.torch.export_needs import check_export_needs, explaining_export
from latencygui.worker.runtimes.torch.find_tensors import (
    copy_sharing,
    copy_with_own_weights,
    tensors_of,
)
from latencygui.worker.runtimes.torch.inputs.arguments import Arguments
from latencygui.worker.runtimes.torch.layer_kinds import has_int8_layers
from latencygui.worker.scratch import unpacking_in_scratch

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
    _check(model, names, device)
    try:
        own = _own_copy(model, names)
        on_copied()
        variables, code = _run_code(names, device, dtype)
        return variables["speed_up"](own), code
    except Exception as error:
        text = f"{' + '.join(names)} cannot be applied to this model: {one_line(error)}"
        raise Failure("usage", text) from error


def build_export(
    model: Any, inputs: Arguments, names: Sequence[str], device: torch.device, dtype: str, to: Path
) -> None:
    """Does the half of an exporting speed-up that is needed once, and leaves its files in `to`."""
    _check(model, names, device)
    build = _run_code(names, device, dtype)[0]["build_faster"]
    build(_own_copy(model, names), to, *inputs.args, **inputs.kwargs)


def load_export(
    names: Sequence[str], device: torch.device, dtype: str, folder: Path
) -> tuple[Callable[..., Any], str]:
    """Does the other half, and returns what `speed_up` would. The first call reads the files."""
    variables, code = _run_code(names, device, dtype)
    return variables["load_faster"](folder), code


def check_device(names: Sequence[str], device: torch.device) -> None:
    if device.type != "cuda" and (unfit := NEED_CUDA.intersection(names)):
        raise Failure("usage", f"{min(unfit)} needs an NVIDIA GPU. Remove that speed-up.")
    if device.type != "cpu" and "int8" in names:
        raise Failure("usage", "int8 runs on the CPU only. Choose --device cpu, or remove it.")


def _check(model: Any, names: Sequence[str], device: torch.device) -> None:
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
    if "int8" in names and not has_int8_layers(model):
        text = "int8 converts Linear, LSTM and GRU layers, and this model has none that it can."
        raise Failure("usage", f"{text} Remove that speed-up.")
    check_export_needs(names, device)


def _own_copy(model: Any, names: Sequence[str]) -> Any:
    if CHANGE_WEIGHTS.intersection(names):
        return copy_with_own_weights(model)
    if exports(names) and isinstance(model, torch.nn.Module):  # A trace can leave fake tensors.
        with contextlib.suppress(Exception):  # It holds a lock or a file.
            return copy_sharing(model, tensors_of(model))
    return model


def _run_code(names: Sequence[str], device: torch.device, dtype: str) -> tuple[dict[str, Any], str]:
    """Returns what the code defines, and that code with the line that applies it."""
    code = speed_up_code(names, device.type, dtype)
    variables: dict[str, Any] = {"torch": torch, "__name__": "speed_up"}
    exec(compile(code, "<speed_up>", "exec"), variables)
    if exports(names):
        variables["build_faster"] = explaining_export()(variables["build_faster"])
    if PACKAGE in names:
        variables["read_export"] = unpacking_in_scratch()(variables["read_export"])
    return variables, f"{code}\nmodel = speed_up(model)"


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
