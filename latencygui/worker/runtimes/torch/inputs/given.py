"""Turns the specs that the user typed into a call's arguments."""

import dataclasses
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch

from latencygui.records.errors import Failure
from latencygui.records.inputs import (
    IMAGE_SUFFIXES,
    SOUND_SUFFIXES,
    TEXT_SUFFIXES,
    InputSpec,
    parse_input,
)
from latencygui.worker.runtimes.torch.formats.files import check_archive
from latencygui.worker.runtimes.torch.formats.pickles.rehearsal import load_tensors
from latencygui.worker.runtimes.torch.inputs import arrays, guessing
from latencygui.worker.runtimes.torch.inputs.arguments import (
    Arguments,
    Stored,
    Synthetic,
    leaves_of,
)
from latencygui.worker.runtimes.torch.inputs.configured import configured_input, example_input
from latencygui.worker.runtimes.torch.inputs.containers import is_record
from latencygui.worker.runtimes.torch.inputs.sound import READ_WAV_CODE
from latencygui.worker.runtimes.torch.inputs.text_and_sound import read_text, read_wav
from latencygui.worker.runtimes.torch.inputs.trial import first_accepted


def plan_from_specs(
    texts: Sequence[str], model: Any, usual: Arguments | None, folder: str = ""
) -> Arguments:
    """Plans a call. `usual` is the model's own input, which tells how to fill a bare shape.

    A text or a sound needs the tokenizer or the extractor in `folder`.
    """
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
        if spec.kind != "file":
            value = _value(spec, name, like, model)
        else:
            value = _read_file(spec, like, model, folder)
            value = _as_named(value, spec.name, spec) if spec.name else value
        if spec.kind == "file" and spec.name is None and isinstance(value, dict | tuple):
            whole_call = Arguments.of(value)
            if twice := kwargs.keys() & whole_call.kwargs.keys():
                raise Failure("usage", f"The input {min(twice)} is given twice. Remove one.")
            args += whole_call.args
            kwargs.update(whole_call.kwargs)
        elif name is None:
            args.append(value)
        else:
            kwargs[name] = value
    setups = {each.setup for each in leaves_of((args, kwargs)) if isinstance(each, Stored)}
    if len(setups - {"", READ_WAV_CODE}) > 1:  # Their code has one variable for the result.
        cure = "Save the other's tensor in a .npy or .pt file."
        raise Failure("usage", f"Only one input can be tokenized or extracted. {cure}")
    plan = _with_decoder_start(Arguments(tuple(args), kwargs), usual)
    if objection := _objection(model, plan):
        raise Failure("needs-input", f"{objection} Give one input for each argument.")
    return plan


def prompt_file_among(texts: Sequence[str]) -> str | None:
    """Returns the path of a text or a WAV, if that is the only input and so the whole prompt."""
    if len(texts) != 1 or (spec := parse_input(texts[0])).name or not spec.path:
        return None
    path = Path(spec.path).expanduser().absolute()
    return str(path) if path.suffix.lower() in TEXT_SUFFIXES + SOUND_SUFFIXES else None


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


def _read_file(spec: InputSpec, like: Synthetic | None, model: Any, folder: str) -> Any:
    path = Path(str(spec.path)).expanduser().absolute()
    dtype, suffix = getattr(torch, spec.dtype) if spec.dtype else None, path.suffix.lower()
    try:
        path.stat()
        if suffix in IMAGE_SUFFIXES:
            return arrays.read_image(path, like, dtype)
        if suffix == ".npy":
            return _upright(arrays.read_array(path, dtype), like, model)
        if suffix == ".npz":
            return _as_call(arrays.read_archive(path, dtype), like, model)
        if suffix in TEXT_SUFFIXES:
            return read_text(path, model, folder)
        if suffix in SOUND_SUFFIXES:
            return read_wav(path, model, folder, like)
        return _upright(_read_tensors(path, dtype), like, model)
    except Failure:
        raise
    except Exception as error:
        cause = getattr(error, "strerror", None) or str(error).partition("\n")[0]
        text = f"Cannot read the input {path}: {cause}. Give another file, or a shape."
        raise Failure("usage", text) from error


def _upright(value: Any, like: Synthetic | None, model: Any) -> Any:
    """Treats a picture's bytes as an image file's, unless the model takes them as they are."""
    if like is None or not arrays.is_picture(value, like) or value.dtype == torch.uint8:
        return value
    is_taken = first_accepted(model, [[Arguments((value,))]]).accepted is not None
    return value if is_taken else arrays.as_picture(value, like.shape[1])


def _as_call(named: dict[str, Stored], like: Synthetic | None, model: Any) -> Any:
    """Passes an archive's arrays by the names that the model has for them, or else in order."""
    signature = guessing.signature_of(model)
    taken = {key: each for key, each in named.items() if signature and key in signature.parameters}
    is_by_name = bool(taken) and taken.keys() >= set(guessing.required_arguments(model) or ())
    first, *others = (taken if is_by_name else named).values()
    if not others:
        first = _upright(first, like, model)
    if is_by_name:
        return dict(zip(taken, (first, *others), strict=True))
    return (first, *others) if others else first


def _as_named(value: Any, name: str, spec: InputSpec) -> Any:
    """Takes one tensor for `name=FILE` from a file that gives a whole call."""
    if Path(str(spec.path)).suffix.lower() not in (".npz", *TEXT_SUFFIXES, *SOUND_SUFFIXES):
        return value
    if isinstance(value, dict) and name in value:
        return value[name]
    if len(leaves := leaves_of(value)) == 1:
        return leaves[0]
    text = f"{Path(str(spec.path)).name} gives {len(leaves)} inputs, and none is called {name}."
    raise Failure("usage", f"{text} Give the file without a name.")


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
