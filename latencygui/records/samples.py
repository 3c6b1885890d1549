"""Lays out the sample of one call, and keeps samples in an array that another thread may read.

numpy is imported only when it is used. Every worker imports this file, and a script that we run
must be the first to load numpy, or the thread limits that it sets would be ignored.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import DTypeLike, NDArray

    Rows = NDArray[np.void]
else:
    Rows = Any


class _RowLayout(list[tuple[str, str]]):
    """Describes a structured dtype as a list, which numpy accepts and need not be loaded for."""

    @property
    def itemsize(self) -> int:
        return sum(int(kind[2:]) for _, kind in self)


# This layout is also that of the recording file.
SAMPLE = _RowLayout(
    [
        ("start_ms", "<f8"),  # from the start of the run
        ("call_ms", "<f4"),
        ("wait_ms", "<f4"),
        ("after_ms", "<f4"),
        ("event_ms", "<f4"),  # NaN: not measured
        ("queued", "<i4"),  # -1: not measured
        ("flags", "<u4"),
    ]
)

# A span is a part of a sample, such as a statement of a pass or a token of a request. Rows are in
# the order of their samples. A sample may lack its smallest spans, and in a long run all of them.
SPAN = _RowLayout(
    [
        ("sample", "<u4"),
        ("span", "<u4"),  # an index into `Run.span_names`
        ("host_ms", "<f4"),  # It includes its children's, as does the cost.
        ("cost_ms", "<f4"),  # NaN: not measured
    ]
)

AFTER_PAUSE = 1  # The loop stood still before this call, with nothing queued.
AFTER_HOLD = 2  # We held the loop back to keep the backlog short.
GC_RAN = 4  # The garbage collector ran in this iteration.
INSPECTED = 8  # We looked closer at this pass of a script, which slowed it.

LONGEST_MS = 1e12  # This is 30 years. The bound also keeps out NaN and the infinities.


class GrowingArray:
    """Lets one thread append rows while any other thread takes a `view`."""

    def __init__(self, dtype: DTypeLike, capacity: int = 256) -> None:
        import numpy as np

        self._array: NDArray = np.empty(capacity, dtype)
        self._count = 0

    def __len__(self) -> int:
        return self._count

    def extend(self, values: NDArray) -> None:
        import numpy as np

        end = self._count + len(values)
        if end > len(self._array):
            larger = np.empty(_capacity_for(end), self._array.dtype)
            _copy(self.view(), larger[: self._count])
            self._array = larger
        _copy(values, self._array[self._count : end])
        self._count = end

    def view(self, first: int = 0, end: int | None = None) -> NDArray:
        count = self._count  # Read this first: whichever array follows holds at least this many.
        return self._array[:count][first:end]


def _capacity_for(count: int) -> int:
    """Grows in few, large steps: unwritten room takes no memory, and a copy doubles it."""
    capacity = 512
    while capacity < count:
        capacity *= 8 if capacity < 1 << 24 else 2
    return capacity


def _copy(source: NDArray, target: NDArray) -> None:
    if source.dtype == target.dtype and source.flags.c_contiguous:
        source, target = source.view("uint8"), target.view("uint8")  # Fields are slower to copy.
    target[:] = source


def are_possible(rows: Rows) -> bool:
    """Tells whether samples from a file or another machine could have been measured."""
    parts = (rows[name] for name in ("call_ms", "wait_ms", "after_ms"))
    return bool(
        all(((each >= 0) & (each < LONGEST_MS)).all() for each in parts)
        and (abs(rows["start_ms"]) < LONGEST_MS).all()
        and not (abs(rows["event_ms"]) >= LONGEST_MS).any()
    )


def are_possible_spans(rows: Rows, names: int, samples: int) -> bool:
    return bool(
        (rows["span"] < names).all()
        and (rows["sample"] < samples).all()
        and (rows["sample"][1:] >= rows["sample"][:-1]).all()
        and ((rows["host_ms"] >= 0) & (rows["host_ms"] < LONGEST_MS)).all()
        and not ((rows["cost_ms"] < 0) | (rows["cost_ms"] >= LONGEST_MS)).any()
    )


def stopwatch_ms(rows: Rows, synchronize: bool) -> NDArray[np.float64]:
    """Returns what the user's own stopwatch would print for each call."""
    call = rows["call_ms"].astype("float64")
    if synchronize:
        call += rows["wait_ms"]
    return call
