"""Which axes of which inputs a batch or a size may mean, the likeliest first."""

import dataclasses
import itertools
import re
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import torch

from latencygui.probes.sweep.worker.lookups import Lookups
from latencygui.probes.sweep.worker.resizing import Axes, Resizing
from latencygui.probes.sweep.worker.sequences import find_batch_axis
from latencygui.records.errors import Failure
from latencygui.records.inputs import InputSpec, format_shape
from latencygui.worker.runtimes.torch.inputs.arguments import Arguments
from latencygui.worker.runtimes.torch.inputs.bags import Bags, find_bags
from latencygui.worker.runtimes.torch.inputs.fills import choose_fills
from latencygui.worker.runtimes.torch.inputs.lengths import (
    Lengths,
    Named,
    named_tensors,
    named_values,
)

MOST_COMBINATIONS = 12  # for each choice of the main input's axes
_WEIGHT = re.compile(r"(?:^|[_.])(weights?|w|kernels?|filters?|bias|gamma|beta)\d*(?:$|[_.])", re.I)


def ways_to_resize(
    model: Any,
    call: Callable[..., Any],
    example: Arguments,
    over: str,
    given_axes: Sequence[int],
    typed: Sequence[InputSpec] = (),
) -> list[Resizing]:
    """List the ways. `call` calls the model, where only that shows what its inputs are."""
    values, resizes = named_values(model, example), over in ("batch", "size")
    named, tensors = named_tensors(values), example.leaves()
    names, fills = tuple(name for name, _ in named), choose_fills(named)
    same = Resizing(example, over, names, ((),) * len(tensors), fills)
    free = [
        index
        for index, tensor in enumerate(tensors)
        if tensor.ndim and tensor.numel() and tensor.layout == torch.strided
        if not (isinstance(tensor, torch.nn.Parameter) or _WEIGHT.search(names[index]))
    ]
    if not free:
        if resizes:
            text = f"This model has no input whose {over} could change. Sweep threads or idle-ms."
            raise Failure("usage", text)
        return [same]
    lookups = Lookups.of(call, example) if resizes else Lookups()
    highest_ids = lookups.highest_ids(named, typed)
    fills = tuple("new_ids" if at in highest_ids else fill for at, fill in enumerate(fills))
    same = dataclasses.replace(same, fills=fills, highest_ids=highest_ids)
    bags = find_bags(named, model, lookups.has_bags)
    if bags is None or any(given_axes):
        return _along_axes(model, call, same, values, free, tuple(given_axes))
    place = f"the bags of {names[bags.rows[0].divider]}"
    same = dataclasses.replace(same, example_items=bags.batch, batch_place=place)
    return [_with_bags(same, bags, free) if resizes else same]


def _with_bags(same: Resizing, bags: Bags, free: list[int]) -> Resizing:
    """A batch is a count of bags, and a size is a count of ids in all."""
    axes: list[Axes] = list(same.axes)
    for place, tensor in enumerate(same.example.leaves()):
        if same.over == "size":
            axes[place] = (0,) if any(place in row.flat for row in bags.rows) else ()
        elif any(place == row.divider for row in bags.rows):
            axes[place] = (tensor.ndim - 1,)
        elif place in free and place not in bags.places and len(tensor) == bags.batch:
            axes[place] = (0,)
    return dataclasses.replace(same, axes=tuple(axes), bags=bags)


def _along_axes(
    model: Any,
    call: Callable[..., Any],
    same: Resizing,
    values: Named,
    free: list[int],
    given_axes: Axes,
) -> list[Resizing]:
    tensors, over = same.example.leaves(), same.over
    lead = next((index for index in free if tensors[index].ndim > 1), free[0])
    main, name = tensors[lead], same.names[lead]
    about = f"The input {name} is {format_shape(tuple(main.shape))}"
    if given_axes and max(given_axes) >= main.ndim:
        raise Failure("usage", f"{about}, so it has no axis {max(given_axes)}. Count from 0.")
    images = None if given_axes and over == "batch" else _image_list(same.example, main)

    def setting(axes: Axes, over: str) -> Iterator[Resizing]:
        choices: list[list[Axes]] = [[()] for _ in tensors]
        for index in free:
            is_main = index == lead or any(tensors[index] is image for image in images or ())
            choices[index] = [axes] if is_main else _following(tensors[index], main, axes, over)
        for each in itertools.islice(itertools.product(*choices), MOST_COMBINATIONS):
            yield dataclasses.replace(same, axes=each, over=over)

    def with_several(axis: int) -> Iterator[Arguments]:
        for way in setting((axis,), "batch"):
            yield way.repeating().inputs(max(2, main.shape[axis]))

    batch_axis: int | None = given_axes[0] if given_axes and over == "batch" else 0
    if not (images or (given_axes and over == "batch")):
        batch_axis = find_batch_axis(model, call, main, lead, with_several)
    if batch_axis is None:
        if over in ("batch", "size") and not given_axes:
            raise Failure(
                "usage",
                f"{about}, and the model does not show whether the batch or the sequence comes "
                f"first. Name the axis of the {over} under Axes: if the sequence is first, that "
                f"is --axes {int(over == 'batch')}.",
            )
        batch_axis = int(0 in given_axes)

    def counted(way: Resizing, axis: int = batch_axis) -> Resizing:
        items, place = main.shape[axis], f"axis {axis} of {name}"
        if images:
            items, place = len(images), f"the list {name}"
        elif main.ndim == 1 or axis in way.axes[lead] or (main.ndim, len(way.axes[lead])) == (3, 2):
            items, place = 1, ""
        return dataclasses.replace(way, example_items=items, batch_place=place, image_list=images)

    if over not in ("batch", "size") or (images and over == "batch"):
        return [counted(same)]
    usual = [(batch_axis,)] if over == "batch" else _size_axes(main, batch_axis)
    ways: list[Resizing] = []
    for axes in [given_axes] if given_axes else usual:
        plain = list(map(counted, setting(axes, over)))
        if over == "size" and len(axes) == 1:
            lengths = Lengths.among(values, main.shape[axes[0]], main.shape[batch_axis])
            ways += (dataclasses.replace(way, lengths=lengths) for way in plain if lengths.names)
        ways += plain
    return ways


def _size_axes(main: torch.Tensor, batch_axis: int) -> list[Axes]:
    rank = main.ndim
    if rank == 4 and main.shape[3] in (1, 3) and main.shape[1] > 4:  # channels come last
        return [(1, 2)]
    if rank >= 4:
        return [(rank - 2, rank - 1)]
    if batch_axis:
        return [(0,)]
    if rank == 3:  # an image with no batch, or a sequence with its features last or first
        return [*[(1, 2)] * (main.shape[0] == 3), (1,), (2,)]
    return [(rank - 1,)]


def _following(other: torch.Tensor, main: torch.Tensor, axes: Axes, over: str) -> list[Axes]:
    """What another input may do when `axes` of the main one change; () is to stay as it is."""
    sizes = [main.shape[axis] for axis in axes]

    def fits(own: Axes) -> bool:
        return all(0 <= a < other.ndim for a in own) and [other.shape[a] for a in own] == sizes

    matching = tuple(axis for axis, size in enumerate(other.shape) if size == sizes[0])
    options: list[Axes]
    if over == "batch":  # a recurrent state has its batch second
        options = [*[axes] * fits(axes), (), *((axis,) for axis in matching)]
    elif len(axes) > 1:  # a mask may lack the channels
        from_the_end = tuple(axis - main.ndim + other.ndim for axis in axes)
        options = [*filter(fits, (from_the_end, axes)), ()]
    elif fits(axes) and other.shape[: axes[0]] == main.shape[: axes[0]]:
        options = [axes, matching, ()]
    elif other.is_floating_point():
        options = [(), matching]
    else:  # positions, or a square mask
        options = [matching, ()]
    return list(dict.fromkeys(options))


def _image_list(example: Arguments, main: torch.Tensor) -> list[torch.Tensor] | None:
    """A detector takes its batch as a list."""
    for _, value in example.items():
        if isinstance(value, list) and value and value[0] is main:
            are_images = all(getattr(each, "ndim", 0) == 3 and len(each) == 3 for each in value)
            return value if are_images else None
    return None
