"""Turns the specs that the user typed into a call's arguments."""

import dataclasses
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch

from latencygui.records.errors import Failure
from latencygui.records.inputs import IMAGE_SUFFIXES, MAX_ELEMENTS, InputSpec, parse_input
from latencygui.worker.runtimes.torch.formats.files import check_archive
from latencygui.worker.runtimes.torch.formats.pickles.rehearsal import load_tensors
from latencygui.worker.runtimes.torch.inputs import guessing
from latencygui.worker.runtimes.torch.inputs.arguments import (
    Arguments,
    Stored,
    Synthetic,
    leaves_of,
)
from latencygui.worker.runtimes.torch.inputs.configured import configured_input, example_input
from latencygui.worker.runtimes.torch.inputs.containers import is_record


def plan_from_specs(texts: Sequence[str], model: Any, usual: Arguments | None) -> Arguments:
    """Plans a call. `usual` is the model's own input, which tells how to fill a bare shape."""
    specs = [parse_input(text) for text in texts]
    usual = usual or example_input(model) or configured_input(model)
    if usual is None:
        first = guessing.first_layer_input(model)
        usual = Arguments(() if first is None else (first,))
    args: list[Any] = []
    kwargs: dict[str, Any] = {}
    for position, spec in enumerate(specs):
        name = spec.name
        if name is None and not usual.args and position < len(usual.kwargs):
            name = list(usual.kwargs)[position]
        if name in kwargs:
            raise Failure("usage", f"The input {name} is given twice. Remove one.")
        like = _usual_leaf(name, len(args), usual, model)
        value = _read_file(spec, like) if spec.kind == "file" else _value(spec, name, like, model)
        if spec.kind == "file" and name is None and isinstance(value, dict | tuple):
            whole_call = Arguments.of(value)
            args += whole_call.args
            kwargs.update(whole_call.kwargs)
        elif name is None:
            args.append(value)
        else:
            kwargs[name] = value
    plan = _with_decoder_start(Arguments(tuple(args), kwargs), usual)
    if objection := _objection(model, plan):
        raise Failure("needs-input", f"{objection} Give one input for each argument.")
    return plan


def _with_decoder_start(plan: Arguments, usual: Arguments) -> Arguments:
    """Adds a token to decode from, if an encoder-decoder was given only its encoder's input."""
    start = usual.kwargs.get("decoder_input_ids")
    is_given = any(name.startswith(("decoder_input", "labels")) for name in plan.kwargs)
    if not isinstance(start, Synthetic) or is_given or not plan.leaves():
        return plan
    start = dataclasses.replace(start, shape=(*plan.leaves()[0].shape[:1], 1))
    return Arguments(plan.args, {**plan.kwargs, "decoder_input_ids": start})


def _objection(model: Any, plan: Arguments) -> str:
    """Says why the model's signature rules this call out, or nothing if it may not."""
    signature = guessing.signature_of(model)
    # A hook or a decorator may supply arguments that the signature asks for.
    is_wrapped = hasattr(getattr(model, "forward", model), "__wrapped__")
    if signature is None or is_wrapped or getattr(model, "_forward_pre_hooks", None):
        return ""
    try:
        signature.bind(*plan.args, **plan.kwargs)
    except TypeError as error:
        names = ", ".join(signature.parameters) or "no arguments"
        return f"The inputs do not fit the model, which takes {names}: {error}."
    return ""


def check_named_tuple(model: Any, inputs: Any) -> None:
    """Refuses a namedtuple that was meant as one argument, since a tuple holds the arguments."""
    if not (isinstance(inputs, tuple) and is_record(inputs)):
        return
    objection = _objection(model, Arguments(tuple(inputs)))
    if objection and not _objection(model, Arguments((inputs,))):
        kind = type(inputs).__name__
        cure = f"A {kind} is a tuple, so it is unpacked. Write ({kind.lower()},) to pass it whole."
        raise Failure("needs-input", f"{objection} {cure}")


def _usual_leaf(name: str | None, position: int, usual: Arguments, model: Any) -> Synthetic | None:
    if name is not None and name not in usual.kwargs:
        signature = guessing.signature_of(model)
        names = list(signature.parameters) if signature else []
        position = names.index(name) if name in names else len(usual.args)
    value = usual.kwargs.get(name or "", usual.args[position : position + 1])
    leaves = leaves_of(value)
    if not leaves:
        return None
    first = leaves[0].tensor if isinstance(leaves[0], Stored) else leaves[0]
    return first if isinstance(first, Synthetic) else Synthetic.like(first)


def _value(spec: InputSpec, name: str | None, like: Synthetic | None, model: Any) -> Any:
    if spec.kind == "value":
        return spec.value
    like = like or _implied_by_name(name or "", model)
    dtype = getattr(torch, spec.dtype) if spec.dtype else like.dtype
    below = spec.below or (256 if dtype == torch.uint8 and not like.is_integer else like.below)
    fill = "normal" if spec.below else like.fill
    tensors = [
        dataclasses.replace(like, shape=shape, dtype=dtype, below=below, fill=fill)
        for shape in spec.shapes
    ]
    return tensors if spec.kind == "list" else tensors[0]


def _implied_by_name(name: str, model: Any) -> Synthetic:
    if name == "attention_mask" or name.endswith("_attention_mask"):
        return Synthetic((), torch.int64, "ones")
    if name.endswith("_ids"):
        bound = guessing.token_bound(model) if name.endswith("input_ids") else None
        return Synthetic((), torch.int64, below=bound or 1)
    return Synthetic(())


def _read_file(spec: InputSpec, like: Synthetic | None) -> Any:
    path = Path(str(spec.path)).expanduser().absolute()
    dtype = getattr(torch, spec.dtype) if spec.dtype else None
    try:
        if path.suffix.lower() in IMAGE_SUFFIXES:
            return _read_image(path, like, dtype)
        if path.suffix.lower() == ".npy":
            mapped = np.load(path, mmap_mode="r", allow_pickle=False)
            check_size(mapped.size)
            code = f"torch.from_numpy(__import__('numpy').load({str(path)!r}))"
            return Stored(torch.from_numpy(np.array(mapped)), code, dtype)
        return _read_tensors(path, dtype)
    except Failure:
        raise
    except Exception as error:
        cause = getattr(error, "strerror", None) or str(error).partition("\n")[0]
        text = f"Cannot read the input {path}: {cause}. Give a tensor, an image or a shape."
        raise Failure("usage", text) from error


def _read_image(path: Path, like: Synthetic | None, dtype: torch.dtype | None) -> Stored:
    """Reads an image into [0, 1] at its own size, as resizing would time something else."""
    from PIL import Image

    mode = "L" if like is not None and like.shape[1:2] == (1,) else "RGB"
    with Image.open(path) as image:
        check_size(3 * image.width * image.height)
        pixels = torch.from_numpy(np.atleast_3d(np.array(image.convert(mode))))
    opened = f"__import__('PIL.Image').Image.open({str(path)!r}).convert({mode!r})"
    code = f"torch.atleast_3d(torch.from_numpy(__import__('numpy').array({opened})))"
    code += ".permute(2, 0, 1)[None].contiguous()"
    pixels = pixels.permute(2, 0, 1)[None].contiguous()
    if dtype is not None and not dtype.is_floating_point:
        return Stored(pixels, code, dtype)
    return Stored(pixels.div(255), code + ".div(255)", dtype)


def _read_tensors(path: Path, dtype: torch.dtype | None) -> Any:
    check_archive(path)
    try:
        with path.open("rb") as file:
            content = load_tensors(file)
    except OSError:
        raise
    except Exception as error:
        text = "it is not from torch.save, or holds more than tensors in tuples, lists and dicts"
        raise ValueError(text) from error
    if not leaves_of(content):
        raise ValueError("it holds no tensor")
    code = f"torch.load({str(path)!r}, map_location='cpu', weights_only=True)"
    return as_stored(content, code, dtype)


def as_stored(value: Any, code: str, dtype: torch.dtype | None) -> Any:
    """Gives each tensor inside `value` the expression that reaches it from `code`."""
    if isinstance(value, torch.Tensor):
        return Stored(value, code, dtype)
    if isinstance(value, dict):
        return {key: as_stored(item, f"{code}[{key!r}]", dtype) for key, item in value.items()}
    if type(value) in (list, tuple):
        return type(value)(as_stored(item, f"{code}[{at}]", dtype) for at, item in enumerate(value))
    return value


def check_size(elements: int) -> None:
    if elements > MAX_ELEMENTS:
        raise Failure(
            "usage",
            f"The inputs have {elements:,} elements in all, and the limit is {MAX_ELEMENTS:,}. "
            "Give smaller or fewer inputs.",
        )
