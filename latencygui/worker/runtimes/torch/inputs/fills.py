"""Tells from an example's tensors which may get new values when they grow, and which must not."""

import re
from typing import Any

import torch

from latencygui.worker.runtimes.torch.inputs.lengths import LENGTH_NAME, Named
from latencygui.worker.runtimes.torch.inputs.stretching import REPEAT, Fill

LEAST_TOP_ID = 256  # Lower ones may be pixels or counts, and so small a table stays cached.
MOST_SAMPLED = 10_000  # Only this many of a tensor's values are looked at.
_ID_NAME = re.compile(r"(?:^|[_.])(ids?|idx|indices|index|tokens?)(?:$|[_.])", re.I)
_LAYOUT_NAME = re.compile(r"(?:^|[_.])(position|mask|offset|size|shape|grid)s?(?:$|[_.])", re.I)


def choose_fills(tensors: Named) -> tuple[Fill, ...]:
    """Chooses how each tensor grows. Whatever may have a structure is repeated, to stay valid."""
    sizes = {size for _, tensor in tensors for size in tensor.shape}

    def choose(name: str, tensor: Any) -> Fill:
        if may_be_ids(name, tensor):
            top, is_ordered = int(tensor.max()), tensor.numel() > 2 and _is_ordered(tensor)
            may_be_lengths = tensor.ndim == 1 and top in sizes
            looks_like_ids = not is_ordered and not may_be_lengths
            if top >= LEAST_TOP_ID and (looks_like_ids or _ID_NAME.search(name)):
                return "new_ids"
        return "new_noise" if _may_be_redrawn(name, tensor) and _is_noise(tensor) else REPEAT

    return tuple(choose(*each) for each in tensors)


def may_be_ids(name: str, tensor: Any) -> bool:
    return is_index(tensor) and _may_be_redrawn(name, tensor)


def is_index(tensor: Any) -> bool:
    return _has_values(tensor) and tensor.dtype in (torch.int32, torch.int64)


def _has_values(tensor: Any) -> bool:
    is_plain = isinstance(tensor, torch.Tensor) and tensor.layout == torch.strided
    return is_plain and not (tensor.is_meta or tensor.is_nested) and tensor.numel() > 0


def _may_be_redrawn(name: str, tensor: Any) -> bool:
    return _has_values(tensor) and not (_LAYOUT_NAME.search(name) or LENGTH_NAME.search(name))


def _is_ordered(tensor: torch.Tensor) -> bool:
    steps = tensor.diff() if tensor.shape[-1] > 2 else tensor.flatten().diff()
    return bool((steps >= 0).all() or (steps <= 0).all())


def _is_noise(tensor: torch.Tensor) -> bool:
    """Tells whether randn or rand could have made it. A photo, sound or table must stay one."""
    is_square = tensor.ndim == 3 and tensor.shape[1] == tensor.shape[2]  # It may be symmetric.
    # An image varies enough within itself, and is slow to draw.
    if not tensor.is_floating_point() or tensor.ndim not in (2, 3) or is_square:
        return False
    values = tensor.detach().flatten()[:MOST_SAMPLED].cpu().double()
    values = values[values != values.round()]
    if len(values) < 2 or not tensor.isfinite().all():
        return False
    centre = 0.5 if values.min() > 0 and values.max() < 1 else 0.0
    standard, slack = (values - centre) / values.std(), 4 / len(values) ** 0.5
    follows_neighbour = (standard[1:] * standard[:-1]).mean().abs() > slack
    is_centred = standard.mean().abs() < slack
    return bool(is_centred and standard.abs().max() < 6 and not follows_neighbour)
