"""Brings a model's example inputs to another batch or size."""

from __future__ import annotations

import itertools
import math
from dataclasses import dataclass, field, replace
from typing import Any

import torch

from latencygui.records.inputs import format_shape
from latencygui.text.wording import byte_size, count, describe_inputs
from latencygui.worker.runtimes.torch.inputs.arguments import Arguments
from latencygui.worker.runtimes.torch.inputs.bags import Bags
from latencygui.worker.runtimes.torch.inputs.code import input_infos
from latencygui.worker.runtimes.torch.inputs.lengths import NO_LENGTHS, Lengths
from latencygui.worker.runtimes.torch.inputs.stretching import FILLS, REPEAT, Fill
from latencygui.worker.timing.footprint import free_ram_bytes

Axes = tuple[int, ...]


@dataclass(frozen=True)
class Resizing:
    """Describes one choice of axes. `names`, `axes` and `fills` have an entry for each tensor."""

    example: Arguments
    over: str
    names: tuple[str, ...]
    axes: tuple[Axes, ...]  # those that are set to the value
    fills: tuple[Fill, ...]
    example_items: int = 1
    batch_place: str = ""  # where the example's items lie, in words; empty if a call is one item
    image_list: list[torch.Tensor] | None = None  # the argument to lengthen, in a batch sweep
    lengths: Lengths = NO_LENGTHS
    bags: Bags | None = None
    highest_ids: dict[int, torch.Tensor] = field(default_factory=dict)  # by the tensor's place

    def inputs(self, value: float) -> Arguments:
        shapes = self._shapes(value)
        self._check_free_memory(value, shapes)
        if self.image_list:
            return _with_list_length(self.example, self.image_list, int(value))
        dividers, places = {}, itertools.count()
        if self.bags:
            cut = self.bags.with_batch if self.over == "batch" else self.bags.with_ids
            dividers = cut(int(value))[0]
        made: dict[tuple[int, Axes], torch.Tensor] = {}

        def resize(tensor: torch.Tensor) -> torch.Tensor:
            if (place := next(places)) in dividers:
                return dividers[place]
            if (key := (id(tensor), shapes[place])) not in made:  # passed twice, it stays one
                made[key] = self._resized(place, tensor, shapes[place])
            return made[key]

        return self.lengths.scaled(self.example.map(resize), int(value))

    def leaves_unchanged(self, value: float) -> bool:
        return self._shapes(value) == [tuple(leaf.shape) for leaf in self.example.leaves()]

    def repeating(self) -> Resizing:
        """Returns the same resizing, with no values but the example's."""
        return replace(self, fills=(REPEAT,) * len(self.fills))

    def draws_values(self, value: float) -> bool:
        tensors = zip(self.example.leaves(), self._shapes(value), self.fills, strict=True)
        return any(math.prod(new) > old.numel() for old, new, fill in tensors if fill != REPEAT)

    def items(self, value: float) -> int:
        return int(value) if self.over == "batch" else self.example_items

    def describe_inputs(self, value: float) -> str:
        """Describes the inputs at `value` without making a tensor, so they need not fit."""
        if self.image_list:
            return f"a list of {int(value)}, as {format_shape(tuple(self.image_list[0].shape))}"
        pairs = zip(input_infos(self.example), self._shapes(value), strict=True)
        return describe_inputs([replace(info, shape=shape) for info, shape in pairs])

    def describe_changes(self) -> str:
        if self.image_list:
            return f"The batch is the length of {self.batch_place}; its images are repeated."
        by_axes: dict[Axes, list[str]] = {}
        for name, axes in zip(self.names, self.axes, strict=True):
            by_axes.setdefault(axes, []).append(name)
        scaled = list(self.lengths.names.values())
        if self.bags:
            scaled += (self.names[place] for place in self.bags.places if not self.axes[place])
        kept = [name for name in by_axes.pop((), []) if name not in scaled]
        changed = " and ".join(
            f"{'axes' if len(axes) > 1 else 'axis'} {' and '.join(map(str, axes))} "
            f"of {_listed(names)}"
            for axes, names in by_axes.items()
        )
        if not changed:
            return ""
        fills = zip(self.names, self.fills, strict=True)
        drawn = [name for name, fill in fills if fill != REPEAT and name not in kept]
        how = "" if drawn else ", by repeating or cutting the example"
        lists = {"Scaled with it": scaled, "Drawn anew": drawn, "Left unchanged": kept}
        others = (f" {title}: {_listed(names)}." for title, names in lists.items() if names)
        return f"The {self.over} sets {changed}{how}.{''.join(others)}"

    def describe_item(self) -> str:
        if self.over == "batch":
            return "An item is one example of the batch."
        if not self.batch_place:
            return "An item is one call."
        return f"A call has {count(self.example_items, 'item')}: the length of {self.batch_place}."

    def _check_free_memory(self, value: float, shapes: list[tuple[int, ...]]) -> None:
        """Raises MemoryError if the inputs would not fit, as Linux may grant more than it has."""
        copies = value / len(self.image_list) if self.image_list else 1
        needed = copies * sum(
            math.prod(shape) * leaf.element_size()
            for leaf, shape in zip(self.example.leaves(), shapes, strict=True)
            if leaf.device.type == "cpu" and (self.image_list or shape != leaf.shape)
        )
        if needed and (free := free_ram_bytes()) is not None and needed > free:
            raise MemoryError(f"The inputs need {byte_size(needed)}; {byte_size(free)} is free.")

    def _shapes(self, value: float) -> list[tuple[int, ...]]:
        shapes = [
            tuple(int(value) if axis in axes else size for axis, size in enumerate(leaf.shape))
            for leaf, axes in zip(self.example.leaves(), self.axes, strict=True)
        ]
        if self.bags:
            for place, shape in self.bags.shapes(self.over == "batch", int(value)).items():
                shapes[place] = shape
        return shapes

    def _resized(self, place: int, tensor: torch.Tensor, shape: tuple[int, ...]) -> torch.Tensor:
        if shape == tuple(tensor.shape):
            return tensor
        fill = self.fills[place] if math.prod(shape) > tensor.numel() else REPEAT
        limits = [self.highest_ids.get(place)] if fill == "new_ids" else []
        made = FILLS[fill](tensor.detach(), shape, *limits).requires_grad_(tensor.requires_grad)
        with torch.enable_grad():  # A model may write to a computed tensor, and not to a leaf.
            return made if tensor.is_leaf else made.clone()


def _listed(parts: list[str], most: int = 4) -> str:
    parts = list(dict.fromkeys(parts))
    return ", ".join(parts[:most]) + (f" and {len(parts) - most} more" if len(parts) > most else "")


def _with_list_length(example: Arguments, images: list[torch.Tensor], length: int) -> Arguments:
    def lengthened(argument: Any) -> Any:
        if argument is not images:
            return argument
        return [images[index % len(images)].clone() for index in range(length)]

    kwargs = {name: lengthened(each) for name, each in example.kwargs.items()}
    return Arguments(tuple(map(lengthened, example.args)), kwargs)
