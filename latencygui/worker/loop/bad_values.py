"""Looks for values that make timings unlike those of real data."""

from collections.abc import Iterable

import torch

MOST_VALUES = 20_000  # of each tensor, evenly spread


def find_bad_values(tensors: Iterable[torch.Tensor], least: float) -> tuple[str, float] | None:
    """Returns the bad values' kind and share. One non-finite counts; denormals from `least` on."""
    total = non_finite = denormal = zero = 0
    for tensor in tensors:
        if not tensor.is_floating_point() or tensor.layout != torch.strided or tensor.is_meta:
            continue
        step = tensor.numel() // MOST_VALUES + 1
        values = tensor.detach().flatten()[::step].cpu().double().abs()
        total += len(values)
        non_finite += int((~values.isfinite()).sum())
        zero += int((values == 0).sum())
        # Narrower types are widened to float32 for the arithmetic, so its limit is theirs.
        tiny = torch.finfo(tensor.dtype if tensor.dtype == torch.float64 else torch.float32).tiny
        denormal += int(((values > 0) & (values < tiny)).sum())
    if non_finite:
        return "non-finite", non_finite / total
    if denormal and denormal >= least * total:
        return "denormal", denormal / total
    return ("zero", 1.0) if total and zero == total else None
