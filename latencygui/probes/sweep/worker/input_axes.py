"""Works out which axes of which inputs a batch or a size may mean."""

import itertools
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any

import torch

from latencygui.probes.sweep.spec import RESIZE_INPUTS
from latencygui.probes.sweep.worker.batch_axis import find_batch_axis
from latencygui.probes.sweep.worker.id_lookups import IdLookups
from latencygui.probes.sweep.worker.resizing import Axes, Resizing
from latencygui.records.errors import Failure
from latencygui.records.inputs import InputSpec, format_shape
from latencygui.worker.runtimes.torch.inputs.arguments import Arguments
from latencygui.worker.runtimes.torch.inputs.bags import Bags, find_bags
from latencygui.worker.runtimes.torch.inputs.fills import choose_fills
from latencygui.worker.runtimes.torch.inputs.lengths import Lengths, named_tensors, named_values

MOST_COMBINATIONS = 12  # for each choice of the main input's axes
_WEIGHT = re.compile(r"(?:^|[_.])(weights?|w|kernels?|filters?|bias|gamma|beta)\d*(?:$|[_.])", re.I)


def find_resizings(
    model: Any,
    call: Callable[..., Any],
    example: Arguments,
    over: str,
    given_axes: Sequence[int],
    typed: Sequence[InputSpec] = (),
) -> list[Resizing]:
    """Lists the resizings to try, likeliest first. `call` runs the model, to see what it does."""
    named, tensors = named_tensors(named_values(model, example)), example.leaves()
    names, resizes = tuple(name for name, _ in named), over in RESIZE_INPUTS
    resizable = [place for place, name in enumerate(names) if _may_resize(name, tensors[place])]
    lookups = IdLookups()
    if resizes:
        if not resizable:
            text = f"This model has no input whose {over} could change. Sweep threads or idle-ms."
            raise Failure("usage", text)
        lookups.watch(call, example)
    highest = lookups.highest_ids(named, typed)
    fills = tuple("new_ids" if at in highest else it for at, it in enumerate(choose_fills(named)))
    base = Resizing(example, over, names, ((),) * len(tensors), fills, highest_ids=highest)
    if not resizable:
        return [base]
    bags = find_bags(named, model, lookups.has_bags)
    if bags is None or any(given_axes):
        return _along_axes(model, call, base, resizable, tuple(given_axes))
    batch_place = f"the bags of {names[bags.rows[0].divider]}"
    base = replace(base, example_items=bags.batch, batch_place=batch_place)
    return [_by_bags(base, bags, resizable) if resizes else base]


def _may_resize(name: str, tensor: torch.Tensor) -> bool:
    if isinstance(tensor, torch.nn.Parameter) or _WEIGHT.search(name):
        return False
    return tensor.ndim > 0 and tensor.numel() > 0 and tensor.layout == torch.strided


def _by_bags(base: Resizing, bags: Bags, resizable: list[int]) -> Resizing:
    """Returns a resizing in which a batch is a count of bags, and a size a count of ids in all."""
    axes: list[Axes] = list(base.axes)
    for place, tensor in enumerate(base.example.leaves()):
        if base.over == "size":
            axes[place] = (0,) if any(place in row.flat for row in bags.rows) else ()
        elif any(place == row.divider for row in bags.rows):
            axes[place] = (tensor.ndim - 1,)
        elif place in resizable and place not in bags.places and len(tensor) == bags.batch:
            axes[place] = (0,)
    return replace(base, axes=tuple(axes), bags=bags)


def _along_axes(
    model: Any, call: Callable[..., Any], base: Resizing, resizable: list[int], given_axes: Axes
) -> list[Resizing]:
    """Lists the resizings that set axes of the main input, and those of others that may follow."""
    tensors, over = base.example.leaves(), base.over
    main_place = next((place for place in resizable if tensors[place].ndim > 1), resizable[0])
    main, name = tensors[main_place], base.names[main_place]
    about = f"The input {name} is {format_shape(tuple(main.shape))}"
    if given_axes and max(given_axes) >= main.ndim:
        raise Failure("usage", f"{about}, so it has no axis {max(given_axes)}. Count from 0.")
    is_batch_given = bool(given_axes) and over == "batch"
    images = None if is_batch_given else _find_image_list(base.example, main)

    def with_main_axes(axes: Axes, over: str) -> Iterator[Resizing]:
        choices: list[list[Axes]] = [[()] for _ in tensors]
        for place in resizable:
            is_main = place == main_place or any(tensors[place] is each for each in images or ())
            choices[place] = [axes] if is_main else _following(tensors[place], main, axes, over)
        for combination in itertools.islice(itertools.product(*choices), MOST_COMBINATIONS):
            yield replace(base, axes=combination, over=over)

    def with_several(axis: int) -> Iterator[Arguments]:
        for resizing in with_main_axes((axis,), "batch"):
            yield resizing.repeating().inputs(max(2, main.shape[axis]))

    if images or is_batch_given:
        batch_axis = given_axes[0] if is_batch_given else 0
    elif (found := find_batch_axis(model, call, main, main_place, with_several)) is not None:
        batch_axis = found
    elif given_axes or over not in RESIZE_INPUTS:
        batch_axis = 1 if 0 in given_axes else 0
    else:
        raise Failure(
            "usage",
            f"{about}, and the model does not show whether the batch or the sequence comes "
            f"first. Name the axis of the {over} under Axes: if the sequence is first, that "
            f"is --axes {1 if over == 'batch' else 0}.",
        )

    def with_items(resizing: Resizing) -> Resizing:
        if images:
            return replace(resizing, example_items=len(images), batch_place=f"the list {name}")
        axes = resizing.axes[main_place]
        if main.ndim == 1 or batch_axis in axes or (main.ndim, len(axes)) == (3, 2):
            return resizing  # a call is one item
        batch_place = f"axis {batch_axis} of {name}"
        return replace(resizing, example_items=main.shape[batch_axis], batch_place=batch_place)

    if over not in RESIZE_INPUTS:
        return [with_items(base)]
    if images and over == "batch":
        return [replace(with_items(base), image_list=images)]
    usual = [(batch_axis,)] if over == "batch" else _size_axes(main, batch_axis)
    resizings: list[Resizing] = []
    for axes in [given_axes] if given_axes else usual:
        plain = list(map(with_items, with_main_axes(axes, over)))
        if over == "size" and len(axes) == 1:
            values = named_values(model, base.example)
            lengths = Lengths.among(values, main.shape[axes[0]], main.shape[batch_axis])
            resizings += (replace(each, lengths=lengths) for each in plain if lengths.names)
        resizings += plain
    return resizings


def _size_axes(main: torch.Tensor, batch_axis: int) -> list[Axes]:
    rank = main.ndim
    if rank == 4 and main.shape[3] in (1, 3) and main.shape[1] > 4:  # channels come last
        return [(1, 2)]
    if rank >= 4:
        return [(rank - 2, rank - 1)]
    if batch_axis:
        return [(0,)]
    if rank == 3:  # an image with no batch, or a sequence with its features last or first
        return [(1, 2), (1,), (2,)] if main.shape[0] == 3 else [(1,), (2,)]
    return [(rank - 1,)]


def _following(other: torch.Tensor, main: torch.Tensor, axes: Axes, over: str) -> list[Axes]:
    """Lists the axes of another input that may change with `axes` of the main one; () is none."""
    sizes = [main.shape[axis] for axis in axes]

    def fits(own: Axes) -> bool:
        return all(0 <= a < other.ndim for a in own) and [other.shape[a] for a in own] == sizes

    matching = tuple(axis for axis, size in enumerate(other.shape) if size == sizes[0])
    options: list[Axes]
    if over == "batch":  # a recurrent state has its batch second
        options = [*filter(fits, [axes]), (), *((axis,) for axis in matching)]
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


def _find_image_list(example: Arguments, main: torch.Tensor) -> list[torch.Tensor] | None:
    """Finds the list of images that starts with `main`, as a detector takes its batch."""
    for _, value in example.items():
        if isinstance(value, list) and value and value[0] is main:
            are_images = all(getattr(each, "ndim", 0) == 3 and len(each) == 3 for each in value)
            return value if are_images else None
    return None
