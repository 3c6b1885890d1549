"""Reduces a long series to one minimum, mean and maximum per pixel column.

Each level sums up blocks of the one below, so a frame's cost does not grow with the series
and no spike is lost. The samples themselves are not copied.
"""

from dataclasses import dataclass
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from latencygui.records.samples import GrowingArray

FAN = 32  # So many blocks of one level make a block of the next.
BLOCKS_AT_ONCE = 4096  # This bounds the temporary arrays.
_BLOCK = np.dtype([("low", "f4"), ("high", "f4"), ("sum", "f8"), ("count", "i4")])
_MERGES: dict[str, np.ufunc] = {"low": np.fmin, "high": np.fmax, "sum": np.add, "count": np.add}
_Blocks = dict[str, NDArray]  # an array for each field of a block


class Values(Protocol):
    def __len__(self) -> int: ...

    def view(self, first: int = 0, end: int | None = None) -> NDArray: ...


@dataclass(frozen=True)
class Columns:
    edges: NDArray  # the first sample of each column, then one past the last
    low: NDArray
    mean: NDArray
    high: NDArray

    @property
    def x(self) -> NDArray:
        return (self.edges[:-1] + self.edges[1:] - 1) / 2

    @property
    def is_reduced(self) -> bool:
        return bool(self.edges[-1] - self.edges[0] > len(self.mean))


class Envelope:
    """Keeps the levels of blocks over a series, in which NaN means not measured."""

    def __init__(self, values: Values) -> None:
        self.values = values
        self._levels: list[GrowingArray] = []

    def catch_up(self) -> None:
        """Takes in the values that have come since the last call."""
        level = 0
        while (blocks := self._length(level) // FAN) > 0:
            if level == len(self._levels):
                self._levels.append(GrowingArray(_BLOCK))
            for first in range(len(self._levels[level]), blocks, BLOCKS_AT_ONCE):
                end = min(blocks, first + BLOCKS_AT_ONCE)
                self._levels[level].extend(_merge(self._blocks(level, first * FAN, end * FAN), FAN))
            level += 1

    def columns(self, first: int, end: int, most: int) -> Columns:
        """Returns columns at multiples of their width, so that scrolling makes none shimmer."""
        first, end = max(0, first), min(end, len(self.values))
        if end <= first:
            return Columns(np.array([first]), np.empty(0), np.empty(0), np.empty(0))
        width = 1 << max(0, int(np.ceil(np.log2((end - first) / most))))
        first -= first % width
        level = 0
        while FAN ** (level + 1) <= width and level < len(self._levels):
            level += 1
        size = FAN**level
        whole = min(-(-end // width) * width // size, self._length(level))
        blocks = self._blocks(level, first // size, whole)
        if whole * size < end:
            blocks = _join([blocks, self._tail(level)])
        merged = _merge(blocks, width // size)
        edges = np.minimum(first + np.arange(len(merged) + 1) * width, len(self.values))
        with np.errstate(invalid="ignore", divide="ignore"):
            return Columns(edges, merged["low"], merged["sum"] / merged["count"], merged["high"])

    def _length(self, level: int) -> int:
        return len(self._levels[level - 1] if level else self.values)

    def _blocks(self, level: int, first: int, end: int) -> _Blocks:
        if level:
            blocks = self._levels[level - 1].view(first, end)
            return {name: blocks[name] for name in _MERGES}
        values = np.ascontiguousarray(self.values.view(first, end), np.float32)
        known = ~np.isnan(values)
        return {"low": values, "high": values, "sum": np.where(known, values, 0), "count": known}

    def _tail(self, level: int) -> _Blocks:
        """Returns as one block the newest samples, which do not yet fill one of this level."""
        starts = [self._length(below + 1) * FAN for below in range(level)]
        rest = _join([self._blocks(i, start, self._length(i)) for i, start in enumerate(starts)])
        merged = _merge(rest, len(rest["low"]))
        return {name: merged[name] for name in _MERGES}


def _join(parts: list[_Blocks]) -> _Blocks:
    return {name: np.concatenate([part[name] for part in parts]) for name in _MERGES}


def _merge(blocks: _Blocks, size: int) -> NDArray:
    starts = np.arange(0, len(blocks["low"]), size)
    merged = np.empty(len(starts), _BLOCK)
    for name, operation in _MERGES.items():
        merged[name] = operation.reduceat(blocks[name], starts, dtype=_BLOCK[name])
    return merged
