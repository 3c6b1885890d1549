"""Pairs the tensors of two sides, which another runtime names and nests differently."""

from collections.abc import Mapping
from typing import NamedTuple

import torch

from latencygui.worker.comparer.values import Values

Tensors = Mapping[str, torch.Tensor]


class Pairs(NamedTuple):
    first_paths: dict[str, str]  # by this side's path
    is_guess: bool = False  # Their order alone told some of them apart.


def tensors_among(values: Values) -> dict[str, torch.Tensor]:
    return {path: each for path, each in values.items() if not isinstance(each, str)}


def pair_tensors(first: Tensors, own: Tensors) -> Pairs:
    """Pairs by name, or else by order, or else those whose shape only one on each side has."""
    mine, theirs = ({path: _form(each) for path, each in side.items()} for side in (own, first))
    if mine == theirs:
        return Pairs({path: path for path in own})
    my_forms, their_forms = list(mine.values()), list(theirs.values())
    if my_forms == their_forms:
        return Pairs(dict(zip(own, first, strict=True)), has_twins(own))
    unique = {form: path for path, form in theirs.items() if their_forms.count(form) == 1}
    return Pairs({p: unique[f] for p, f in mine.items() if f in unique and my_forms.count(f) == 1})


def has_twins(tensors: Tensors) -> bool:
    return len(set(map(_form, tensors.values()))) < len(tensors)


def _form(tensor: torch.Tensor) -> tuple[torch.Size, bool, bool]:
    return tensor.shape, tensor.is_floating_point(), tensor.is_complex()
