"""Plans a graph's inputs from what it declares, and from the shapes and sizes that were typed."""

import dataclasses
import keyword
import math
import re
from collections.abc import Callable, Sequence
from inspect import Parameter, Signature
from typing import Any

import torch

from latencygui.records.errors import Failure
from latencygui.records.inputs import format_shape, parse_input
from latencygui.records.model import InputInfo
from latencygui.worker.runtimes.onnx.graph import Graph, GraphInput
from latencygui.worker.runtimes.torch.inputs.arguments import (
    Arguments,
    Stored,
    Synthetic,
    dtype_name,
)
from latencygui.worker.runtimes.torch.inputs.arrays import check_size
from latencygui.worker.runtimes.torch.inputs.code import input_specs
from latencygui.worker.runtimes.torch.inputs.configured import TOKENS
from latencygui.worker.runtimes.torch.inputs.given import plan_from_specs
from latencygui.worker.runtimes.torch.inputs.varying import vary

IMAGE_SIDE = 224

Sizes = dict[str, int]  # by the name of their dimension


def plan_inputs(
    graph: Graph, texts: Sequence[str], count: int, folder: str
) -> tuple[list[Arguments], str]:
    """Returns `count` plans that pass every input by name, and a phrase on where they came from."""
    sizes, shapes = _split_sizes(graph, texts)
    given = _plan_given(graph, shapes, sizes, folder) if shapes else {}
    _check_shapes(graph, given, sizes)
    known = set(sizes)
    is_guessed = any(
        "" in (each.dimensions or ()) for each in graph.inputs if each.name not in given
    )
    plan = Arguments(
        (), {each.name: given.get(each.name) or _usual(graph, each, sizes) for each in graph.inputs}
    )
    origin = "as given" if shapes else "from the graph"
    named = [f"{n}={size}{'' if n in known else ' (guessed)'}" for n, size in sizes.items()]
    named += ["unnamed sizes guessed"] if is_guessed else []
    origin += f", with {', '.join(named)}" if named else ""
    plans = [plan]
    if count >= 2:
        plans, how = vary(_stand_in(graph), plan, count)
        origin += f"; {how}"
    check_size(sum(each.count_elements() for each in plans))
    return plans, origin


def specs_of(plan: Arguments) -> tuple[str, ...]:
    """Returns the inputs as --input takes them. A name such as `input.1` cannot be typed."""
    can_name = all(map(_is_plain_name, plan.kwargs))
    return input_specs(plan if can_name else Arguments(tuple(plan.kwargs.values())))


def specs_like(graph: Graph, others: Sequence[InputInfo]) -> tuple[str, ...]:
    """Returns another model's shapes, by name or else in order. Raises `Failure` if they misfit."""
    by_name = {each.name: each for each in others}
    if all(each.name in by_name for each in graph.inputs):
        others = [by_name[each.name] for each in graph.inputs]
    if len(others) != len(graph.inputs):
        raise _misfit(graph, "The other model has another number of inputs")
    specs = tuple(format_shape(each.shape) for each in others)
    plan_inputs(graph, specs, 1, "")
    return specs


def describe_graph(graph: Graph) -> str:
    text = f"The graph takes {', '.join(map(str, graph.inputs)) or 'no input'}."
    name = next(filter(_is_plain_name, graph.dimension_names), None)
    return f"{text} To set a dimension, give an input such as {name}=8." if name else text


def _is_plain_name(name: str) -> bool:
    return name.isascii() and name.isidentifier() and not keyword.iskeyword(name)


def _split_sizes(graph: Graph, texts: Sequence[str]) -> tuple[Sizes, list[str]]:
    """Tells the specs that set a named dimension from those that describe an input."""
    sizes, shapes, names = {}, [], [each.name for each in graph.inputs]
    for text in texts:
        spec = parse_input(text)
        if spec.name is None or spec.name in names:
            shapes.append(text)
        elif spec.name not in graph.dimension_names:
            raise _misfit(graph, f"No input or dimension is called {spec.name}")
        elif spec.kind != "tensor" or len(spec.shape) != 1 or spec.name in sizes:
            raise _misfit(graph, f"{spec.name} is a dimension, and takes one size")
        else:
            sizes[spec.name] = spec.shape[0]
    return sizes, shapes


def _plan_given(graph: Graph, texts: list[str], sizes: Sizes, folder: str) -> dict[str, Any]:
    usual = {
        each.name: _usual(
            graph, dataclasses.replace(each, dimensions=each.dimensions or ()), {**sizes}
        )
        for each in graph.inputs
    }
    given = _by_name(graph, plan_from_specs(texts, _stand_in(graph), Arguments((), usual), folder))
    return {e.name: _in_dtype(graph, e, given[e.name]) for e in graph.inputs if e.name in given}


def _by_name(graph: Graph, call: Arguments) -> dict[str, Any]:
    left = [each.name for each in graph.inputs if each.name not in call.kwargs]
    if len(call.args) > len(left):
        raise _misfit(graph, "There are too many inputs")
    return {**dict(zip(left, call.args, strict=False)), **call.kwargs}


def _in_dtype(graph: Graph, declared: GraphInput, value: Any) -> Synthetic | Stored:
    """Gives a number or a file's values the declared dtype, unless that would cut off fractions."""
    dtype = getattr(torch, declared.dtype)
    if isinstance(value, int | float):
        value = Stored(torch.tensor(value), f"torch.tensor({value!r})")
    if not isinstance(value, Synthetic | Stored):
        raise _misfit(graph, f"{declared.name} must be one tensor")
    if isinstance(value, Stored) and value.dtype is None:
        keeps_values = dtype.is_floating_point or torch.equal(value.tensor.to(dtype), value.tensor)
        value = dataclasses.replace(value, dtype=dtype if keeps_values else value.tensor.dtype)
    if value.dtype not in (None, dtype):
        raise _misfit(
            graph, f"{declared.name} must be {declared.dtype}, not {dtype_name(value.dtype)}"
        )
    return value


def _check_shapes(graph: Graph, given: dict[str, Any], sizes: Sizes) -> None:
    """Refuses a shape that the graph rules out, and adds the named sizes that the others show."""
    for each in graph.inputs:
        if each.name not in given or each.dimensions is None:
            continue
        shape = tuple(given[each.name].shape)
        cause = f"{each.name} cannot have the shape {format_shape(shape)}"
        if len(shape) != len(each.dimensions):
            raise _misfit(graph, cause)
        for dimension, size in zip(each.dimensions, shape, strict=True):
            if isinstance(dimension, int):
                if dimension != size:
                    raise _misfit(graph, cause)
            elif dimension and sizes.setdefault(dimension, size) != size:
                raise _misfit(graph, f"{cause} while {dimension} is {sizes[dimension]}")


def _usual(graph: Graph, declared: GraphInput, sizes: Sizes) -> Synthetic:
    """Describes an input that was not typed, and adds the named sizes that it had to guess."""
    if declared.dimensions is None:
        raise _misfit(graph, f"The shape of {declared.name} must be given")
    shape = []
    for axis, dimension in enumerate(declared.dimensions):
        if isinstance(dimension, int):
            shape.append(dimension)
        else:
            guess = _guess_size(declared.dimensions, axis)
            shape.append(_named_size(dimension, guess, sizes) if dimension else guess)
    return Synthetic(
        tuple(shape),
        None if declared.dtype == graph.dtype else getattr(torch, declared.dtype),
        "ones" if "mask" in declared.name.lower() else "normal",
        # Only 0 is sure to be a valid index.
        below=declared.table_rows or (256 if declared.dtype == "uint8" else 1),
    )


def _named_size(name: str, guess: int, sizes: Sizes) -> int:
    """Works out a name that is a formula, such as a decoder's `past_length + sequence_length`."""
    terms = [[factor.strip() for factor in term.split("*")] for term in name.split("+")]
    factors = [factor for term in terms for factor in term]
    is_formula = len(factors) > 1 and all(re.fullmatch(r"\w{1,99}", x, re.ASCII) for x in factors)
    if name in sizes or not is_formula:
        return sizes.setdefault(name, guess)
    return sum(
        math.prod(int(x) if x.isdecimal() else sizes.setdefault(x, guess) for x in term)
        for term in terms
    )


def _guess_size(dimensions: tuple[int | str, ...], axis: int) -> int:
    batches = [at for at, name in enumerate(dimensions) if "batch" in str(name).lower()]
    name = str(dimensions[axis]).lower()
    if axis in (batches or [0]):
        return 1
    if len(dimensions) != 4 or "seq" in name:
        return TOKENS
    return 3 if "channel" in name or (axis == 1 and dimensions[3] not in (1, 3)) else IMAGE_SIDE


def _stand_in(graph: Graph) -> Callable[..., None]:
    """Returns a function that takes the shapes that the graph does, and computes nothing."""

    def check(*args: Any, **kwargs: Any) -> None:
        _check_shapes(graph, _by_name(graph, Arguments(args, kwargs)), {})

    names = dict.fromkeys(each.name for each in graph.inputs if _is_plain_name(each.name))
    vars(check)["__signature__"] = Signature(
        [
            Parameter("_in_order", Parameter.VAR_POSITIONAL),
            *(Parameter(name, Parameter.KEYWORD_ONLY, default=None) for name in names),
            Parameter("_by_name", Parameter.VAR_KEYWORD),
        ]
    )
    return check


def _misfit(graph: Graph, cause: str) -> Failure:
    return Failure("needs-input", f"{cause}. {describe_graph(graph)}")
