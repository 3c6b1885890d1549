"""Whether a trial gave the usual loader's outputs."""

from __future__ import annotations

import math
from collections.abc import Sequence

import torch

from latencygui.records.recording import Conditions


def tolerance(conditions: Conditions) -> float:
    """Another algorithm rounds differently, and a GPU may convolve float32 with 10 bits."""
    if conditions.workload.dtype in ("float16", "bfloat16"):
        return 2e-2
    return 2e-3 if conditions.device.queues_work else 1e-4


def can_be_compared(outputs: Sequence[torch.Tensor]) -> bool:
    """Zeros or NaNs would match whatever the weights were."""
    return any(bool((each.isfinite() & (each != 0)).any()) for each in outputs)


def output_error(found: Sequence[torch.Tensor], wanted: Sequence[torch.Tensor]) -> float:
    """The largest difference, over the largest value of its tensor. Infinite if they are unlike."""
    if [(t.shape, t.dtype) for t in found] != [(t.shape, t.dtype) for t in wanted]:
        return math.inf
    return max(map(_error, found, wanted), default=0.0)


def _error(found: torch.Tensor, wanted: torch.Tensor) -> float:
    differs = (found != wanted) & ~(found.isnan() & wanted.isnan())
    if not differs.any():
        return 0.0
    if not (wanted.is_floating_point() or wanted.is_complex()):
        return math.inf
    wide = torch.complex128 if wanted.is_complex() else torch.float64
    largest = float((found[differs].to(wide) - wanted[differs].to(wide)).abs().max())
    scale = float(wanted.abs().nan_to_num(0, 0, 0).max())
    return largest / scale if scale and math.isfinite(largest) else math.inf
