"""Gives a side the first side's input, and finds how far its output is from the first's.

What the first side was given and returned travels as text, since it may have a process of its own.
"""

import base64
import io
import math
from collections import Counter
from dataclasses import dataclass

import torch

from latencygui.probes.compare.result import UNRELATED, Outputs
from latencygui.probes.compare.worker.matching import (
    Tensors,
    has_twins,
    pair_tensors,
    tensors_among,
)
from latencygui.records.errors import one_line
from latencygui.records.inputs import format_shape
from latencygui.worker.comparer import Difference, Expected, can_be_compared
from latencygui.worker.comparer.other_inputs import fresh_inputs, noisy_inputs, why_uninformative
from latencygui.worker.comparer.values import Values, copied, is_continuous, values_in
from latencygui.worker.runtimes.torch.inputs.arguments import Arguments
from latencygui.worker.runtimes.torch.inputs.fills import is_index
from latencygui.worker.runtimes.torch.weights import modules_of
from latencygui.worker.timing.caller import Caller

MOST_VALUES = 50_000_000  # The comparer makes several copies.
STEADY = 1e-5  # A GPU may add in another order each time, which moves a float32 less than this.
SAME_WEIGHTS = 0.02  # bfloat16 rounds by less.
MOST_LISTED = 3  # shapes
SAMPLED_WEIGHTS = 8  # of each parameter


class NotComparable(Exception):
    """Gives the reason as a clause."""


@dataclass(frozen=True)
class _First:
    inputs: Values  # the tensors that can be replaced
    constants: Values  # whatever else its arguments hold
    outputs: Values
    weights: Values
    origin: str
    runtime: str
    is_made_up: bool


def first_call_as_text(caller: Caller, origin: str) -> str:
    """Calls the first side, and packs all that `check_against` needs of it.

    Two sides have the same `origin` if they were loaded in the same way.
    """
    arguments = _own_arguments(caller)
    inputs, constants = map(copied, _split(arguments))
    if not inputs:
        raise NotComparable("side 1 takes no tensor, so the sides cannot be given the same input")
    _check_size(inputs, "side 1's inputs")
    given, outputs = _informative_call(caller, arguments)
    inputs, is_made_up = copied(_split(given)[0]), given is not arguments
    weights = _weights(caller)
    first = _First(inputs, constants, outputs, weights, origin, _runtime(caller), is_made_up)
    torch.save(vars(first), file := io.BytesIO())
    return base64.b64encode(file.getvalue()).decode()


def check_against(first_call: str, caller: Caller, origin: str) -> Outputs:
    first = _First(**torch.load(io.BytesIO(base64.b64decode(first_call)), weights_only=True))
    has_other_weights = _are_other_weights(first.weights, _weights(caller))
    if has_other_weights and first.origin == origin:
        raise NotComparable("the model gets other weights each time that it is loaded")
    arguments, is_guess = _with_inputs_of(first, caller)
    found = _steady_outputs(caller, arguments, "it")
    own, theirs = tensors_among(found), tensors_among(first.outputs)
    pairs = pair_tensors(theirs, own)
    if len(pairs.first_paths) < min(len(own), len(theirs)) or bool(own) != bool(theirs):
        raise NotComparable(f"it returns {_contrast(own, theirs)}")
    # A graph's outputs are numbered, which says nothing of what each one is.
    is_guess |= pairs.is_guess or (first.runtime != _runtime(caller) and has_twins(own))
    wanted = first.outputs
    if found.keys() != wanted.keys() or any(a != b for a, b in pairs.first_paths.items()):
        found = {path: own[own_path] for own_path, path in pairs.first_paths.items()}
        wanted = {path: theirs[path] for path in found}
    if not can_be_compared(wanted):
        raise NotComparable("the outputs that both have are empty, or only zeros or NaN in side 1")
    worst = _difference(wanted, found)
    if is_guess and worst.error >= UNRELATED:
        raise NotComparable(
            "several inputs or outputs have one shape, and taken in order they do not agree"
        )
    value = wanted.get(worst.path)
    return Outputs(
        "differ" if worst.error else "identical",
        error=worst.error if math.isfinite(worst.error) else None,
        path=worst.path,
        reason="" if math.isfinite(worst.error) else _fault(worst),
        is_discrete=isinstance(value, torch.Tensor) and not is_continuous(value),
        left_out=len(theirs) - len(pairs.first_paths),
        has_other_weights=has_other_weights,
        is_made_up=first.is_made_up,
    )


def _informative_call(caller: Caller, own: Arguments) -> tuple[Arguments, Values]:
    """Returns an input whose output shows the model's work, `own` if possible, and that output."""
    results = [_steady_outputs(caller, own, "side 1")]
    for make in (fresh_inputs, noisy_inputs):
        for other in make(own):
            try:
                results.append(_outputs(caller, other, "side 1"))
            except NotComparable:  # The model need not accept what we made up.
                continue
            if why_uninformative(results):
                continue
            if make is fresh_inputs and can_be_compared(results[0]):
                return own, results[0]
            if can_be_compared(results[-1]):
                return other, _steady_outputs(caller, other, "side 1")
    if fault := why_uninformative(results):
        raise NotComparable(f"on every input that was tried, side 1's output {fault}")
    return own, results[0]


def _own_arguments(caller: Caller) -> Arguments:
    caller.restore_all_inputs()
    return Arguments(*caller.variants[0])


def _split(arguments: Arguments) -> tuple[Values, Values]:
    """Returns the tensors that `Arguments.map` reaches, and all other values, by their paths."""
    values: Values = {}
    for place, (name, value) in enumerate(arguments.items(), 1):
        values |= values_in(value, name or f"argument {place}")
    leaves = set(map(id, arguments.leaves()))
    inputs = {path: each for path, each in values.items() if id(each) in leaves}
    return inputs, {path: each for path, each in values.items() if path not in inputs}


def _with_inputs_of(first: _First, caller: Caller) -> tuple[Arguments, bool]:
    """Returns this side's arguments with the first's values, and whether their order is a guess."""
    arguments = _own_arguments(caller)
    inputs, constants = _split(arguments)
    own, theirs = tensors_among(inputs), tensors_among(first.inputs)
    pairs = pair_tensors(theirs, own)
    if not len(pairs.first_paths) == len(own) == len(theirs):
        raise NotComparable(f"it takes {_contrast(own, theirs)}")
    # An export has its plain arguments built in.
    has_options = first.runtime == _runtime(caller)
    options = [_in_order(each, has_options) for each in (first.constants, copied(constants))]
    if _difference(*options).error:
        raise NotComparable("its other arguments are not those of side 1")
    given: dict[int, torch.Tensor] = {}
    for path, first_path in pairs.first_paths.items():
        tensor, values = own[path], theirs[first_path]
        new = torch.empty_like(tensor).copy_(values)  # This keeps its own dtype, layout and device.
        earlier = given.setdefault(id(tensor), new)  # One tensor may be passed twice.
        is_cut = not is_continuous(values) and not torch.equal(new.cpu().to(values.dtype), values)
        if is_cut or not (earlier is new or torch.equal(earlier, new)):
            raise NotComparable(f"its {path} cannot hold the values of side 1's")
        if _overruns_tables(caller, tensor, values):
            raise NotComparable(f"side 1's {first_path} has ids beyond its vocabulary")
    return arguments.map(lambda tensor: given[id(tensor)]), pairs.is_guess


def _in_order(constants: Values, with_scalars: bool) -> Values:
    """Numbers the values, since one side may pass by name what the other passes by place."""
    kept = [each for each in constants.values() if not (isinstance(each, str) and each == "None")]
    if not with_scalars:
        kept = [each for each in kept if not isinstance(each, str) and each.ndim]
    return {str(place): each for place, each in enumerate(kept)}


def _overruns_tables(caller: Caller, own: torch.Tensor, ids: torch.Tensor) -> bool:
    """Foresees an id that no embedding has. On a GPU it would fail every later call too."""
    rows = [m.num_embeddings for m in modules_of(caller.model) if isinstance(m, torch.nn.Embedding)]
    return bool(rows) and is_index(own) and int(ids.max()) > max(int(own.max()), max(rows) - 1)


def _steady_outputs(caller: Caller, arguments: Arguments, who: str) -> Values:
    """Calls twice, since a difference between two sides means nothing if each has one itself."""
    results = [_outputs(caller, arguments, who) for _ in range(2)]
    if _difference(*results).error > STEADY:
        raise NotComparable(f"{who} gives different outputs for the same input")
    return results[0]


def _outputs(caller: Caller, arguments: Arguments, who: str) -> Values:
    given = arguments.map_once(torch.clone)
    try:
        values = values_in(caller.run(*given.args, **given.kwargs))
        _check_size(values, "the outputs")
        return copied(values)
    except NotComparable:
        raise
    except Exception as error:
        reason = f"{who} failed when its output was checked: {one_line(error)}"
        raise NotComparable(reason) from error
    finally:
        caller.restore_all_inputs()


def _difference(wanted: Values, found: Values) -> Difference:
    """Gives each pair of tensors one dtype, since a side's own dtype is no fault here."""
    wanted, found = dict(wanted), dict(found)
    for path in wanted.keys() & found.keys():
        one, other = wanted[path], found[path]
        if not (isinstance(one, str) or isinstance(other, str)):
            dtype = torch.promote_types(one.dtype, other.dtype)
            wanted[path], found[path] = one.to(dtype), other.to(dtype)
    return Expected([wanted]).difference(found)


def _fault(worst: Difference) -> str:
    if worst.fault == "is not finite":  # The comparer does not say on which side.
        return f"{worst.path} has NaN or infinity on one side only"
    if worst.fault.startswith("is not zero"):
        return f"{worst.path} is all zeros in side 1 only"
    return f"{worst.path} has another value"  # The text itself may be private.


def _check_size(values: Values, what: str) -> None:
    if sum(each.numel() for each in tensors_among(values).values()) > MOST_VALUES:
        raise NotComparable(f"{what} have over {MOST_VALUES:,} values")


def _contrast(own: Tensors, theirs: Tensors) -> str:
    """Lists both sides' shapes. Of many it leaves out those that both have, which hide the rest."""
    mine, first = (Counter(map(_shape_text, each.values())) for each in (own, theirs))
    if max(len(own), len(theirs)) > MOST_LISTED and mine != first and mine & first:
        return f"{_listed(mine - first)} where side 1 has {_listed(first - mine)}"
    return f"{_listed(mine)}, and side 1 {_listed(first)}"


def _shape_text(tensor: torch.Tensor) -> str:
    shape = format_shape(tuple(tensor.shape)) if tensor.ndim else "a scalar"
    return shape if is_continuous(tensor) else f"{shape} (whole numbers)"


def _listed(counts: Counter[str]) -> str:
    shapes = list(counts.elements())
    more = f" and {len(shapes) - MOST_LISTED} more" if len(shapes) > MOST_LISTED else ""
    return " and ".join(shapes[:MOST_LISTED]) + more or "no tensor"


def _runtime(caller: Caller) -> str:
    return caller.conditions.model.runtime


def _weights(caller: Caller) -> Values:
    """Samples the start of each parameter, by its place and shape."""
    parameters = (p for module in modules_of(caller.model) for p in module.parameters(False))
    return copied(
        {
            f"{place} {tuple(each.shape)}": each[(0,) * (each.ndim - 1)][:SAMPLED_WEIGHTS].float()
            for place, each in enumerate(parameters)
            if type(each) is torch.nn.Parameter and each.ndim and each.numel() and not each.is_meta
        }
    )


def _are_other_weights(first: Values, own: Values) -> bool:
    """Tells whether two networks of one build are known to hold different values."""
    if first.keys() != own.keys():
        return False
    theirs, mine = tensors_among(first), tensors_among(own)
    return not all(torch.allclose(mine[key], theirs[key], SAME_WEIGHTS, 1e-4, True) for key in mine)
