"""Finds the parts of a tensor that have a scale of their own, such as scores beside boxes.

A slice is what lies at one index of an axis. One that is small by chance, as some of a thousand
logits are, carries the rounding errors of the large ones, and must be judged on their scale.
"""

import math

import torch

APART = 10  # a part is at least this many times smaller than the rest
MOST_FIELDS = 32  # along a longer axis, a single value is never a part
FEWEST_VALUES = 4  # in a part of a longer axis
CROWDED = 4  # either side of a gap has over this many times the slices that lie in it
ODDS = 100  # against a gap that chance made
LEAST_SCORE = 0.01  # of the highest score; lower ones are judged as if they were that high
# A mask's fill, such as -1e9, is at least this low, and that many times any other value's size.
LEAST_FILL, MASK_GAP = -1e3, 100


def is_fill(values: torch.Tensor) -> torch.Tensor:
    """Marks a mask's fill, beside which any error in the other values would look like none."""
    lowest = float(values.min())
    is_huge = values < lowest / 2  # a fill may have been added to a value
    others = float(values.abs().masked_fill(is_huge, 0).max())
    return is_huge & (lowest <= LEAST_FILL and 0 < others * MASK_GAP < -lowest)


def slice_scales(samples: torch.Tensor) -> dict[int, torch.Tensor]:
    """Gives every slice the largest value of its part, for each axis that has parts.

    Axis 0 of `samples` holds one output for each of several inputs, and is not counted.
    """
    found: dict[int, torch.Tensor] = {}
    if samples.min() >= 0 and samples.max() <= 1:  # probabilities, which share one scale
        return found
    for axis, length in enumerate(samples.shape[1:]):
        slices = samples.movedim(axis + 1, 0).flatten(1)
        lowest, highest = (each.double() for each in slices.aminmax(dim=1))
        sizes = torch.maximum(-lowest, highest)
        if length <= MOST_FIELDS:
            fields = _by_spread(sizes, highest - lowest, slices.count_nonzero(1))
            scales = torch.minimum(_by_gaps(sizes, 1), fields)
        else:
            scales = _by_gaps(sizes, math.ceil(FEWEST_VALUES * length / samples[0].numel()))
        is_score = (lowest >= 0) & (highest <= 1)
        scales = torch.maximum(scales, is_score * (sizes * is_score).max() * LEAST_SCORE)
        if scales.min() < sizes.max():
            found[axis] = scales
    return found


def _by_gaps(sizes: torch.Tensor, fewest_slices: int) -> torch.Tensor:
    """Cuts the slices, in the order of their sizes, wherever few or none have the next sizes."""
    ordered = sizes[sizes > 0].sort().values
    count_so_far = torch.arange(1, len(ordered) + 1)
    below = count_so_far - torch.searchsorted(ordered, ordered / APART)
    within = torch.searchsorted(ordered, ordered * APART) - count_so_far
    above = len(ordered) - count_so_far - within
    # Chance puts the k smallest values g times below the others once in g ** k.
    gap = (ordered.roll(-1) / ordered).clamp(min=APART)
    is_cut = (torch.minimum(below, above) > CROWDED * within) & (gap**count_so_far >= ODDS)
    tops = torch.cat([ordered[is_cut & (count_so_far >= fewest_slices)], ordered[-1:]])
    return tops[torch.searchsorted(tops, sizes)]


def _by_spread(sizes: torch.Tensor, spreads: torch.Tensor, nonzeros: torch.Tensor) -> torch.Tensor:
    """Returns each slice's scale: its own if both its size and spread are small, else the top."""
    top = sizes.max()
    scales = torch.maximum(sizes, top * spreads / spreads.max())
    is_dense = nonzeros * 2 > nonzeros.max()  # a ReLU leaves little of a channel that is as large
    return torch.where(is_dense & (scales * APART <= top), scales, top)
