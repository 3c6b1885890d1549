"""Which axes of which inputs a batch or a size may mean, the likeliest first."""

from __future__ import annotations

import dataclasses
import itertools
import re
from collections.abc import Sequence
from typing import Any

import torch

from latencygui.records.errors import Failure
from latencygui.records.inputs import format_shape
from latencygui.worker.models.lengths import Lengths, named_values
from latencygui.worker.models.synthetic import Arguments
from latencygui.worker.probes.sweep.resizing import Axes, Resizing
from latencygui.worker.probes.sweep.sequences import find_batch_axis

MOST_COMBINATIONS = 12  # for each choice of the main input's axes
_CURES = {"batch": "name axis 1 under Axes (--axes 1)", "size": "name it under Axes (--axes 0)"}
_WEIGHT = re.compile(r"(?:^|[_.])(weights?|w|kernels?|filters?|bias|gamma|beta)\d*(?:$|[_.])", re.I)


def ways_to_resize(
    model: Any, example: Arguments, over: str, given_axes: Sequence[int]
) -> list[Resizing]:
    tensors, values = example.leaves(), named_values(model, example)
    names = tuple(name for name, value in values if isinstance(value, torch.Tensor))
    unchanged: tuple[Axes, ...] = ((),) * len(tensors)
    free = [
        index
        for index, tensor in enumerate(tensors)
        if tensor.ndim and tensor.numel() and tensor.layout == torch.strided
        if not (isinstance(tensor, torch.nn.Parameter) or _WEIGHT.search(names[index]))
    ]
    if not free:
        if over in ("batch", "size"):
            text = f"This model has no input whose {over} could change. Sweep threads or idle-ms."
            raise Failure("usage", text)
        return [Resizing(example, over, names, unchanged, 1, "")]
    lead = next((index for index in free if tensors[index].ndim > 1), free[0])
    main = tensors[lead]
    if given_axes and max(given_axes) >= main.ndim:
        raise Failure(
            "usage",
            f"The input {names[lead]} is {format_shape(tuple(main.shape))}, so it has no axis "
            f"{max(given_axes)}. Count from 0.",
        )
    images = None if given_axes and over == "batch" else _image_list(example, main)
    found_axis = find_batch_axis(model, example, main)
    batch_axis, doubt = found_axis or 0, ""
    looks_sequence_first = main.ndim == 3 and main.shape[1] == 1 < main.shape[0]
    if found_axis is None and looks_sequence_first and over in _CURES and not given_axes:
        doubt = f"Axis 0 is taken as the batch. If it is the sequence, {_CURES[over]}."

    def resizing(axes: tuple[Axes, ...]) -> Resizing:
        items, place = main.shape[batch_axis], f"axis {batch_axis} of {names[lead]}"
        if images:
            items, place = len(images), f"the list {names[lead]}"
        elif main.ndim == 1 or batch_axis in axes[lead] or (main.ndim, len(axes[lead])) == (3, 2):
            items, place = 1, ""
        return Resizing(example, over, names, axes, items, place, images, doubt=doubt)

    if over not in ("batch", "size") or (images and over == "batch"):
        return [resizing(unchanged)]
    usual = [(batch_axis,)] if over == "batch" else _size_axes(main, batch_axis)
    ways: list[Resizing] = []
    for axes in [tuple(given_axes)] if given_axes else usual:
        choices: list[list[Axes]] = [[()] for _ in tensors]
        for index in free:
            is_main = index == lead or any(tensors[index] is image for image in images or ())
            choices[index] = [axes] if is_main else _following(tensors[index], main, axes, over)
        combinations = itertools.islice(itertools.product(*choices), MOST_COMBINATIONS)
        plain = list(map(resizing, combinations))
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
