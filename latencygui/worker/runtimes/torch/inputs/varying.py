"""Varies inputs by image size or by length where the model allows it, and else by batch."""

import dataclasses
import itertools
from collections.abc import Iterator
from typing import Any

import torch

from latencygui.records.errors import Failure
from latencygui.records.inputs import format_shape
from latencygui.worker.runtimes.torch.inputs.arguments import (
    Arguments,
    Stored,
    Stretched,
    Synthetic,
)
from latencygui.worker.runtimes.torch.inputs.bags import Bags, find_bags
from latencygui.worker.runtimes.torch.inputs.fills import choose_fills
from latencygui.worker.runtimes.torch.inputs.lengths import (
    Lengths,
    Named,
    named_tensors,
    named_values,
)
from latencygui.worker.runtimes.torch.inputs.stretching import REPEAT, Fill
from latencygui.worker.runtimes.torch.inputs.trial import first_accepted

ExampleLeaf = Synthetic | Stored | torch.Tensor


@dataclasses.dataclass(frozen=True)
class _Rule:
    axes: tuple[int, ...]  # of the first tensor, which change together
    step: int
    fills: tuple[Fill, ...]  # one for each tensor
    bags: Bags | None


def vary(model: Any, base: Arguments, count: int) -> tuple[list[Arguments], str]:
    """Returns `count` plans, starting with `base`, and a phrase that says what varies."""
    if not base.leaves() or not base.leaves()[0].shape:
        raise Failure("usage", "This model has no input whose size could vary. Turn that off.")
    values = named_values(model, base)
    tensors = named_tensors(values)
    fills, bags = choose_fills(tensors), find_bags(tensors, model)
    steps = [((0,), 1)] if bags else _axes_and_steps(base.leaves()[0], count)
    # The example's own values are the last resort, for a model that refuses new ones.
    choices = dict.fromkeys([fills, (REPEAT,) * len(fills)])
    candidates = [
        _series(base, values, _Rule(axes, step, each, bags), count)
        for axes, step in steps
        for each in choices
    ]
    # An odd step shows a need for divisible sizes, and the last one shows a limit.
    verdict = first_accepted(model, [[plans[1], plans[-1]] for plans in candidates])
    chosen = verdict.plausible if verdict.accepted is None else verdict.accepted
    if chosen is None:
        raise Failure(
            "usage",
            f"This model takes one input size only ({verdict.objection}). Turn off varying shapes.",
        )
    last = format_shape(candidates[chosen][-1].leaves()[0].shape)
    return candidates[chosen], f"{count} sizes, ending at {last}"


def _is_integer(leaf: ExampleLeaf) -> bool:
    dtype = leaf.dtype or (leaf.tensor.dtype if isinstance(leaf, Stored) else torch.float32)
    return not (dtype.is_floating_point or dtype.is_complex)


def _axes_and_steps(first: ExampleLeaf, count: int) -> Iterator[tuple[tuple[int, ...], int]]:
    rank = len(first.shape)
    if rank >= 4 or (rank == 3 and first.shape[0] == 3):
        yield from (((rank - 2, rank - 1), step) for step in (8, 32))
    elif rank == 3:
        yield from (((axis,), 8) for axis in (1, 2))
    elif rank == 2 and _is_integer(first) and first.shape[1] >= count:
        yield (1,), -1  # It gets shorter, since positions have a limit.
    yield (0,), 1


def _series(base: Arguments, values: Named, rule: _Rule, count: int) -> list[Arguments]:
    first, axis, lengths = base.leaves()[0].shape, rule.axes[0], Lengths()
    is_sequence = len(rule.axes) == 1 and (axis or len(first) == 3)  # Its batch is first or second.
    if is_sequence and not rule.bags:
        lengths = Lengths.among(values, first[axis], first[0 if axis else 1])
    return [base, *(_resized(base, lengths, rule, rule.step * index) for index in range(1, count))]


def _resized(base: Arguments, lengths: Lengths, rule: _Rule, change: int) -> Arguments:
    """Resizes the first tensor, and others that share its sizes, as a mask does."""
    axes, places = rule.axes, itertools.count()
    first = (rule.bags.batch,) if rule.bags else base.leaves()[0].shape
    dividers, totals = rule.bags.with_batch(first[0] + change) if rule.bags else ({}, {})

    def resize(leaf: ExampleLeaf) -> ExampleLeaf | Stretched:
        shape = tuple(n + change if axis in axes else n for axis, n in enumerate(leaf.shape))
        if (place := next(places)) in dividers:
            return _as_literal(dividers[place])
        if place in totals:
            shape = (totals[place],)
        elif any(axis >= len(leaf.shape) or leaf.shape[axis] != first[axis] for axis in axes):
            return leaf
        if isinstance(leaf, Synthetic):
            return dataclasses.replace(leaf, shape=shape)
        return Stretched(leaf, shape, rule.fills[place] if change > 0 else REPEAT)

    return lengths.scaled(base, first[axes[0]] + change, _as_literal).map(resize)


def _as_literal(integers: torch.Tensor) -> Stored:
    return Stored(integers.cpu(), f"torch.tensor({integers.tolist()})", integers.dtype)
