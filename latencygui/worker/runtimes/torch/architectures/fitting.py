"""Puts a state_dict into a model, or says exactly why it does not fit."""

import dataclasses
import traceback
from collections.abc import Iterable
from typing import Any

import torch
from torch import nn

from latencygui.records.errors import Failure
from latencygui.records.inputs import format_shape
from latencygui.worker.runtimes.torch.architectures import index, libraries
from latencygui.worker.runtimes.torch.architectures.dynamic_int8 import is_packed, quantize_like
from latencygui.worker.runtimes.torch.architectures.keys import Weights, is_bookkeeping, readings
from latencygui.worker.runtimes.torch.built import Built
from latencygui.worker.runtimes.torch.failures import (
    Misfit,
    as_clause,
    listed,
    no_warnings,
    reported_as,
)
from latencygui.worker.runtimes.torch.load_steps import Steps
from latencygui.worker.runtimes.torch.placement import main_dtype


def differences(found: index.Shapes, wanted: index.Shapes) -> Misfit:
    return Misfit(
        missing=[key for key in wanted if key not in found],
        unexpected=[key for key in found if key not in wanted],
        mismatched=[
            f"{key}: {format_shape(found[key])} in the file, {format_shape(shape)} in the model"
            for key, shape in wanted.items()
            if found.get(key, shape) != shape
        ],
    )


def fit_library(match: index.Match, choices: Iterable[Weights]) -> Built:
    """Builds a library's model around the file's own tensors, so they are in memory once."""
    architecture = match.architecture
    code = libraries.recipe(architecture)
    choices = list(choices)
    # Calibration runs the model, and packing reads its weights.
    is_hollow = not (architecture.options.get("quantize") or is_packed(choices[0]))
    with reported_as("usage", f"Cannot build {architecture}", "Check its arguments."):
        model = libraries.construct(code, is_hollow)
    code += quantize_like(model, choices)
    weights = _best_reading(choices, model)
    if resizing := _resizing_code(model, match, weights):
        exec(resizing, {"torch": torch, "model": model})
        code += resizing
    _load_weights(model, weights, str(architecture), assign=is_hollow)
    if _has_meta_tensors(model):  # They would give garbage without an error.
        model = libraries.construct(code)
        _load_weights(model, weights, str(architecture), assign=False)
    built = libraries.as_built(architecture, model, code)
    if match.changes:
        built.notes.append(f"The weights are for {' and '.join(match.changes)}.")
    return _with_weights(built, weights)


def fit_own(built: Built, stored: Weights) -> Built:
    """Copies the weights into the user's model, which may have tied or re-laid its parameters."""
    if not isinstance(built.model, nn.Module):
        text = f"{built.name} is not a module, so it cannot take weights. Name a class."
        raise Failure("usage", text)
    is_compiled = hasattr(built.model, "_orig_mod")
    target: Any = built.model._orig_mod if is_compiled else built.model
    if is_packed(stored) and (code := quantize_like(built.model, readings(stored))):
        built.code += f"\n{code}"
        if built.steps:
            construct = f"{built.steps.construct}\n{code}"
            built.steps = dataclasses.replace(built.steps, construct=construct)
    weights = _best_reading(readings(stored), target)
    if main_dtype(weights.state.values()) == torch.float64:
        target.double()
    _load_weights(target, weights, built.name, assign=False)
    built.code += "\n"
    return _with_weights(built, weights, "model._orig_mod" if is_compiled else "model")


def _with_weights(built: Built, weights: Weights, target: str = "model") -> Built:
    built.file_dtype = main_dtype(weights.state.values())
    apply = "model.double()\n" if built.file_dtype == torch.float64 else ""
    apply += weights.loading_code(target)
    built.steps = dataclasses.replace(built.steps or Steps(construct=built.code), apply=apply)
    built.code += apply
    if layers := weights.left_out_layers:
        built.notes.append(
            f"Only the part under {weights.prefix!r} is timed. The file has other layers too: "
            f"{listed(layers)}."
        )
    elif weights.left_out:
        built.notes.append(f"Left out, as no part of the model: {listed(list(weights.left_out))}.")
    return built


def _best_reading(choices: Iterable[Weights], model: nn.Module) -> Weights:
    wanted = model.state_dict().keys()
    best = max(choices, key=lambda each: len(wanted & each.state.keys()))
    return best.without([key for key in best.state if key not in wanted and is_bookkeeping(key)])


def _resizing_code(model: nn.Module, match: index.Match, weights: Weights) -> str:
    lines = []
    for key in match.resized:
        name, _, kind = key.rpartition(".")
        layer, shape = model.get_submodule(name), tuple(weights.state[key].shape)
        if not isinstance(layer, nn.Linear | nn.Conv2d | nn.Conv3d):
            continue
        if tuple(getattr(layer, kind).shape) == shape:
            continue
        lines.append(f"layer = model.get_submodule({name!r})")
        lines.append(f"layer.{kind} = torch.nn.Parameter(torch.empty({shape}))")
        if kind == "weight":
            unit = "features" if isinstance(layer, nn.Linear) else "channels"
            lines.append(f"layer.out_{unit}, layer.in_{unit} = {shape[:2]}")
            if hasattr(model, "transform"):  # A detector normalises each channel itself.
                means = f"[0.45] * {shape[1]}, [0.225] * {shape[1]}"
                lines.append(f"model.transform.image_mean, model.transform.image_std = {means}")
    return "".join(f"{line}\n" for line in lines)


def _load_weights(model: nn.Module, weights: Weights, name: str, assign: bool) -> None:
    # The fresh state_dict carries the version marks that some layers insist on.
    state = model.state_dict(keep_vars=True)
    own = dict(state)
    state.clear()
    supplied = {id(own[key]): value for key, value in weights.state.items() if key in own}
    for key, value in own.items():
        if key.endswith(index.COUNTER):
            state[key] = torch.zeros_like(value, device="cpu")
        elif isinstance(value, torch.Tensor) and id(value) in supplied:  # Ties are saved once.
            state[key] = supplied[id(value)]
    state.update(weights.state)
    for key in [key for key in state if key.endswith(index.COUNTER) and key not in own]:
        del state[key]
    if any(isinstance(value, torch.Tensor) and value.is_meta for value in state.values()):
        raise Failure(
            "unreadable",
            "The checkpoint has shapes but no values (meta tensors). "
            "Save it again from a model whose weights are loaded.",
        )
    if assign:
        _adapt_for_assignment(state, own)
    try:
        with no_warnings():  # Quantized tensors are deprecated.
            model.load_state_dict(state, assign=assign)
    except Exception as error:
        misfit = differences(index.shapes_of(state), index.shapes_of(own))
        cause = misfit.describe_keys() or as_clause(error)
        text = f"The weights do not fit {name}: {cause}. Check the architecture and its arguments."
        raise misfit.failure(text, traceback.format_exc()) from error


def _adapt_for_assignment(state: dict[str, Any], own: dict[str, Any]) -> None:
    """Gives the state the model's memory layout and ties, not the file's, as copying would."""
    made: dict[int, torch.Tensor] = {}
    for key, value in state.items():
        target = own.get(key)
        if not isinstance(target, torch.Tensor) or not isinstance(value, torch.Tensor):
            continue
        if id(target) not in made and value.shape == target.shape:
            are_floating = value.is_floating_point() and target.is_floating_point()
            dtype = value.dtype if are_floating else target.dtype
            if value.stride() != target.stride() or value.dtype != dtype:
                value = torch.empty_like(target, dtype=dtype, device="cpu").copy_(value.detach())
            if isinstance(target, nn.Parameter):
                made[id(target)] = nn.Parameter(value, target.requires_grad)
            else:
                made[id(target)] = value.detach()
        state[key] = made.get(id(target), value)


def _has_meta_tensors(model: nn.Module) -> bool:
    return any(
        isinstance(value, torch.Tensor) and value.is_meta
        for part in model.modules()
        for value in (*part._parameters.values(), *part._buffers.values(), *vars(part).values())
    )
