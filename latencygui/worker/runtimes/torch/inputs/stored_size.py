"""Gives a model's input the size that its checkpoint's settings name."""

import contextlib
import dataclasses
from collections.abc import Mapping
from typing import Any

from latencygui.records.errors import Failure
from latencygui.worker.runtimes.torch.built import Built
from latencygui.worker.runtimes.torch.inputs import guessing
from latencygui.worker.runtimes.torch.inputs.arguments import Arguments, Synthetic
from latencygui.worker.runtimes.torch.inputs.configured import configured_input, example_input
from latencygui.worker.runtimes.torch.inputs.trial import first_accepted

# A crop comes after a resize, so it is what the model sees.
_SIZES = (
    *("input_size", "input_shape", "crop_size", "imgsz", "img_size", "image_size", "im_size"),
    *("img_shape", "image_shape", "resolution"),
)
_PAIRS = tuple((f"{stem}_height", f"{stem}_width") for stem in ("input", "crop", "img", "image"))
_LONGEST_SIDE = 2**14
_MOST_CHANNELS = 7  # Some call the number of channels `input_size`.


def names_size(settings: Mapping[str, Any]) -> bool:
    return bool(_stated_sizes(settings))


def take_stored_size(built: Built, settings: Mapping[str, Any]) -> None:
    """Resizes the usual input of a model of images or volumes, unless it has an example."""
    sizes = _stated_sizes(settings)
    if not sizes or built.own_inputs is not None or example_input(built.model):
        return
    usual = _usual_input(built)
    if usual is None or not any(map(_is_spatial, usual.leaves())):
        return
    plans = [_resized(usual, size) for size in sizes.values()]
    verdict = first_accepted(built.model, [[plan] for plan in plans])
    chosen = verdict.plausible if verdict.accepted is None else verdict.accepted
    if chosen is None:
        built.notes.append(f"The file says {next(iter(sizes))}, but the model refuses that size.")
        return
    built.usual_inputs, built.input_origin = plans[chosen], f"from its {list(sizes)[chosen]}"
    built.input_origin += ", tried on a copy that warmed the CPU" if verdict.ran_here else ""


def _stated_sizes(settings: Mapping[str, Any]) -> dict[str, tuple[int, ...]]:
    """Returns the sizes by the settings that state them, the likeliest first."""
    stated = {f"{name}={settings[name]}": settings[name] for name in _SIZES if name in settings}
    for height, width in (pair for pair in _PAIRS if all(name in settings for name in pair)):
        pair = (settings[height], settings[width])
        stated[f"{height}={pair[0]}, {width}={pair[1]}"] = pair
    return {text: size for text, value in stated.items() if (size := _as_size(value))}


def _as_size(value: Any) -> tuple[int, ...]:
    size = tuple(value) if isinstance(value, list | tuple) else (value,)
    are_sides = all(type(side) is int and 0 < side <= _LONGEST_SIDE for side in size)
    return size if are_sides and max(size, default=0) > _MOST_CHANNELS else ()


def _usual_input(built: Built) -> Arguments | None:
    if usual := built.usual_inputs or configured_input(built.model):
        return usual
    if len(guessing.required_arguments(built.model) or ()) > 1:
        with contextlib.suppress(Failure):
            return guessing.guess(built.model)[0]
    elif first := guessing.first_layer_input(built.model):
        return Arguments((first,))
    return None


def _is_spatial(leaf: Any) -> bool:
    return isinstance(leaf, Synthetic) and len(leaf.shape) > 3


def _resized(usual: Arguments, size: tuple[int, ...]) -> Arguments:
    def resize(leaf: Any) -> Any:
        if not _is_spatial(leaf):
            return leaf
        sides = size * 2 if len(size) == 1 else size
        if len(sides) == len(leaf.shape) - 1 and sides[-1] == leaf.shape[1] != sides[0]:
            sides = sides[:-1]  # The channels come last.
        sides = sides[2 - len(leaf.shape) :]
        return dataclasses.replace(leaf, shape=(*leaf.shape[: -len(sides)], *sides))

    return usual.map(resize)
