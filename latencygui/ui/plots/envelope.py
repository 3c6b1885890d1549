"""A long series reduced to one minimum, mean and maximum per pixel column.

Each level sums up blocks of the one below, so a frame's cost does not grow with the series
and no spike is lost.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from latencygui.records.samples import GrowingArray

FAN = 32
_BLOCK = np.dtype([("low", "f4"), ("high", "f4"), ("sum", "f8"), ("count", "i8")])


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
    """NaN stands for a sample that was not measured."""

    def __init__(self) -> None:
        self.values = GrowingArray(np.float32)
        self._levels: list[GrowingArray] = []

    def extend(self, values: NDArray) -> None:
        self.values.extend(values)
        level = 0
        while (blocks := self._length(level) // FAN) > 0:
            if level == len(self._levels):
                self._levels.append(GrowingArray(_BLOCK))
            done = len(self._levels[level])
            if blocks > done:
                self._levels[level].extend(
                    _merge(self._blocks(level, done * FAN, blocks * FAN), FAN)
                )
            level += 1

    def columns(self, first: int, end: int, most: int) -> Columns:
        """Columns sit at multiples of their width, so they do not shimmer while scrolling."""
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
            blocks = np.concatenate([blocks, self._tail(level)])
        merged = _merge(blocks, width // size)
        edges = np.minimum(first + np.arange(len(merged) + 1) * width, len(self.values))
        with np.errstate(invalid="ignore", divide="ignore"):
            return Columns(edges, merged["low"], merged["sum"] / merged["count"], merged["high"])

    def _length(self, level: int) -> int:
        return len(self._levels[level - 1] if level else self.values)

    def _blocks(self, level: int, first: int, end: int) -> NDArray:
        if level:
            return self._levels[level - 1].view()[first:end]
        values = self.values.view()[first:end]
        blocks, known = np.empty(len(values), _BLOCK), ~np.isnan(values)
        blocks["low"] = blocks["high"] = values
        blocks["sum"], blocks["count"] = np.where(known, values, 0), known
        return blocks

    def _tail(self, level: int) -> NDArray:
        """The newest samples, which do not yet fill a block of this level, as one block."""
        rest = np.concatenate(
            [
                self._blocks(below, self._length(below + 1) * FAN, self._length(below))
                for below in range(level)
            ]
        )
        return _merge(rest, len(rest))


def _merge(blocks: NDArray, size: int) -> NDArray:
    starts = np.arange(0, len(blocks), size)
    merged = np.empty(len(starts), _BLOCK)
    for name, operation in (
        ("low", np.fmin),
        ("high", np.fmax),
        ("sum", np.add),
        ("count", np.add),
    ):
        merged[name] = operation.reduceat(blocks[name], starts)
    return merged
