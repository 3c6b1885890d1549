"""Compares outputs: it finds how far a result is from the one that was expected."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import torch

from latencygui.worker.comparer.scales import is_fill, slice_scales
from latencygui.worker.comparer.values import Values, as_dense, is_continuous


@dataclass(frozen=True)
class Difference:
    error: float = 0.0  # as a share of its part's largest value; infinite where it has no size
    path: str = ""  # of the worst value
    fault: str = ""  # in words that follow its name


def can_be_compared(values: Values) -> bool:
    """Tells whether outputs show anything: zeros or NaNs would match whatever the weights were."""
    if tensors := [each for each in values.values() if not isinstance(each, str)]:
        return any(bool(_finite_or_zero(each).any()) for each in tensors)
    return any(each != "None" for each in values.values())


class Expected:
    """Holds a model's results for one or more inputs, on the CPU. More show their parts better."""

    def __init__(self, results: Sequence[Values]) -> None:
        self.results = results
        self._scales: dict[tuple[str, torch.Size], tuple[float, dict[int, torch.Tensor]]] = {}

    def difference(self, found: Values, index: int = 0) -> Difference:
        """Finds the value that is furthest from that of the result at `index`."""
        wanted = self.results[index]
        if unmatched := found.keys() ^ wanted.keys():
            path = min(unmatched)
            return Difference(math.inf, path, "is missing" if path in wanted else "is new")
        differences = (self._compare(path, found[path], each) for path, each in wanted.items())
        return max(differences, key=lambda each: each.error, default=Difference())

    def _compare(
        self, path: str, found: torch.Tensor | str, wanted: torch.Tensor | str
    ) -> Difference:
        if isinstance(found, str) or isinstance(wanted, str):
            if isinstance(found, str) and isinstance(wanted, str) and found == wanted:
                return Difference()
            return Difference(math.inf, path, f"is {_brief(found)} and not {_brief(wanted)}")
        found = as_dense(found)
        if found.shape != wanted.shape:
            return Difference(math.inf, path, "has another shape")
        if found.dtype != wanted.dtype:
            dtypes = f"{found.dtype} and not {wanted.dtype}".replace("torch.", "")
            return Difference(math.inf, path, f"has another dtype, {dtypes},")
        wanted = wanted.to(found.device)
        differs = (found != wanted) & ~(found.isnan() & wanted.isnan())
        if not differs.any():
            return Difference()
        if not is_continuous(wanted):
            error = int(differs.sum()) / differs.numel()
        elif (differs & ~(_widened(found).isfinite() & _widened(wanted).isfinite())).any():
            return Difference(math.inf, path, "is not finite")  # masked logits may be, in both
        else:
            offs = (_finite_or_zero(found) - _finite_or_zero(wanted)).abs()
            error = self._error(path, offs, _as_real(wanted))
        if error == math.inf:
            return Difference(error, path, "is not zero, as the original's is,")
        return Difference(error, path, f"is off by {error:.3g}")

    def _error(self, path: str, offs: torch.Tensor, wanted: torch.Tensor) -> float:
        fill = is_fill(wanted)
        largest, scales = self._scales_of(path, wanted.shape)
        # Near zero by chance, a single number has no other value beside it to give it a scale.
        sizes = wanted.abs() if wanted.numel() > 1 else torch.full_like(wanted, largest)
        shares = [(offs * part).max() / (sizes * part).max() for part in (fill, ~fill)]
        for axis, scale in scales.items():
            slices = (offs * ~fill).movedim(axis, 0).reshape(len(scale), -1)
            shares.append((slices.amax(1).cpu() / scale).max())
        return max(float(share.nan_to_num(0, math.inf)) for share in shares)

    def _scales_of(self, path: str, shape: torch.Size) -> tuple[float, dict[int, torch.Tensor]]:
        """Returns the largest value at this place for any input, and the scales of its slices."""
        if (path, shape) not in self._scales:
            alike = (result.get(path, "") for result in self.results)
            reals = [_as_real(t) for t in alike if not isinstance(t, str) and t.shape == shape]
            samples = torch.stack([each.masked_fill(is_fill(each), 0) for each in reals])
            largest = float(samples.abs().max())
            self._scales[path, shape] = largest, slice_scales(samples) if largest else {}
        return self._scales[path, shape]


def _widened(tensor: torch.Tensor) -> torch.Tensor:
    if tensor.dtype in (torch.float64, torch.complex128):
        return tensor
    return tensor.to(torch.complex64 if tensor.is_complex() else torch.float32)


def _finite_or_zero(tensor: torch.Tensor) -> torch.Tensor:
    return torch.where((wide := _widened(tensor)).isfinite(), wide, 0)


def _as_real(tensor: torch.Tensor) -> torch.Tensor:
    return _finite_or_zero(tensor).abs() if tensor.is_complex() else _finite_or_zero(tensor)


def _brief(value: torch.Tensor | str) -> str:
    if isinstance(value, str):
        return value if len(value) <= 40 else f"{value[:40]}…"
    return f"{value.item():g}" if value.numel() == 1 else "a tensor"
