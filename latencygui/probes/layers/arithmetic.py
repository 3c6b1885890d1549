"""Holds the sums and the unit that the worker and the tree share."""

from collections.abc import Iterable, Sequence

NS = 1e-6  # in ms


def to_ms(ns: float) -> float:
    return round(ns / 1e6, 6)


def with_descendants(values: Iterable[float], parents: Sequence[int | None]) -> list[float]:
    """Adds to each row's value those of all the rows below it. Parents come before children."""
    totals = list(values)
    for number in reversed(range(len(totals))):
        if (parent := parents[number]) is not None:
            totals[parent] += totals[number]
    return totals
