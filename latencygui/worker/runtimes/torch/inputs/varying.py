"""Inputs of several sizes: by image size or length where the model allows it, else by batch."""

import dataclasses
import itertools
from collections.abc import Iterator
from typing import Any

import torch

from latencygui.records.errors import Failure
from latencygui.records.inputs import format_shape
from latencygui.worker.runtimes.torch.inputs.arguments import (
    Arguments,
    Leaf,
    Stored,
    Stretched,
    Synthetic,
    dtype_beside,
)
from latencygui.worker.runtimes.torch.inputs.bags import Bags, find_bags
from latencygui.worker.runtimes.torch.inputs.fills import choose_fills
from latencygui.worker.runtimes.torch.inputs.lengths import (
    NO_LENGTHS,
    Lengths,
    Named,
    named_tensors,
    named_values,
)
from latencygui.worker.runtimes.torch.inputs.stretching import REPEAT, Fill
from latencygui.worker.runtimes.torch.inputs.trial import first_accepted

MAX_VARIANTS = 1000


@dataclasses.dataclass(frozen=True)
class _Way:
    axes: tuple[int, ...]  # of the first tensor, which change together
    step: int
    fills: tuple[Fill, ...]  # one for each tensor
    bags: Bags | None


def vary(model: Any, base: Arguments, count: int) -> tuple[list[Arguments], str]:
    """`count` plans, starting with `base`, and a phrase that says what varies."""
    if count > MAX_VARIANTS:
        raise Failure("usage", f"At most {MAX_VARIANTS} input sizes can be cycled, not {count}.")
    if not base.leaves() or not base.leaves()[0].shape:
        raise Failure("usage", "This model has no input whose size could vary. Turn that off.")
    values = named_values(model, base)
    tensors = named_tensors(values)
    fills, bags = choose_fills(tensors), find_bags(tensors, model)
    ways = [((0,), 1)] if bags else list(_ways(base.leaves()[0], count))
    # The example's own values are the last resort, for a model that refuses new ones.
    choices = dict.fromkeys([fills, (REPEAT,) * len(fills)])
    families = [
        _family(base, values, _Way(axes, step, each, bags), count)
        for axes, step in ways
        for each in choices
    ]
    # An odd step shows a need for divisible sizes, and the last one shows a limit.
    verdict = first_accepted(model, [[family[1], family[-1]] for family in families])
    chosen = verdict.plausible if verdict.accepted is None else verdict.accepted
    if chosen is None:
        raise Failure(
            "usage",
            f"This model takes one input size only ({verdict.objection}). Turn off varying shapes.",
        )
    last = format_shape(families[chosen][-1].leaves()[0].shape)
    return families[chosen], f"{count} sizes, ending at {last}"


def _is_integer(leaf: Synthetic | Stored | torch.Tensor) -> bool:
    if isinstance(leaf, Synthetic):
        return leaf.is_integer
    dtype = dtype_beside(leaf, None)
    return not (dtype.is_floating_point or dtype.is_complex)


def _ways(
    first: Synthetic | Stored | torch.Tensor, count: int
) -> Iterator[tuple[tuple[int, ...], int]]:
    """Axes to change together, and the step."""
    rank = len(first.shape)
    if rank >= 4 or (rank == 3 and first.shape[0] == 3):
        yield from (((rank - 2, rank - 1), step) for step in (8, 32))
    elif rank == 3:
        yield from (((axis,), 8) for axis in (1, 2))
    elif rank == 2 and _is_integer(first) and first.shape[1] >= count:
        yield (1,), -1  # shorter, since positions have a limit
    yield (0,), 1


def _family(base: Arguments, values: Named, way: _Way, count: int) -> list[Arguments]:
    first, axis, lengths = base.leaves()[0].shape, way.axes[0], NO_LENGTHS
    is_sequence = len(way.axes) == 1 and (axis or len(first) == 3)  # its batch is first or second
    if is_sequence and not way.bags:
        lengths = Lengths.among(values, first[axis], first[0 if axis else 1])
    return [base, *(_resized(base, lengths, way, way.step * index) for index in range(1, count))]


def _resized(base: Arguments, lengths: Lengths, way: _Way, change: int) -> Arguments:
    """Other arguments follow where they share the first one's sizes, as a mask does."""
    axes, places = way.axes, itertools.count()
    first = (way.bags.batch,) if way.bags else base.leaves()[0].shape
    dividers, totals = way.bags.with_batch(first[0] + change) if way.bags else ({}, {})

    def resize(leaf: Synthetic | Stored | torch.Tensor) -> Leaf:
        shape = tuple(size + change * (axis in axes) for axis, size in enumerate(leaf.shape))
        if (place := next(places)) in dividers:
            return _written_out(dividers[place])
        if place in totals:
            shape = (totals[place],)
        elif any(axis >= len(leaf.shape) or leaf.shape[axis] != first[axis] for axis in axes):
            return leaf
        if isinstance(leaf, Synthetic):
            return dataclasses.replace(leaf, shape=shape)
        return Stretched(leaf, shape, way.fills[place] if change > 0 else REPEAT)

    return lengths.scaled(base, first[axes[0]] + change, _written_out).map(resize)


def _written_out(integers: torch.Tensor) -> Stored:
    return Stored(integers.cpu(), f"torch.tensor({integers.tolist()})", integers.dtype)
