"""One row per call, kept in a growing array that another thread may read.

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


class Fields(list[tuple[str, str]]):
    """A structured dtype, in the form of a list that numpy takes for one."""

    @property
    def itemsize(self) -> int:
        return sum(int(kind[2:]) for _, kind in self)


# This layout is also that of the recording file.
SAMPLE = Fields(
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

AFTER_PAUSE = 1  # the loop stood still before this call, with nothing queued
AFTER_HOLD = 2  # we held the loop back to keep the backlog short
GC_RAN = 4  # the garbage collector ran in this iteration


class GrowingArray:
    """Append-only. One thread appends; any thread may take a `view`."""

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
            larger = np.empty(_room_for(end), self._array.dtype)
            _copy(self.view(), larger[: self._count])
            self._array = larger
        _copy(values, self._array[self._count : end])
        self._count = end

    def view(self, first: int = 0, end: int | None = None) -> NDArray:
        count = self._count  # read first: whichever array follows holds at least this many
        return self._array[:count][first:end]


def _room_for(count: int) -> int:
    """In few, large steps: room not yet written takes no memory, and a copy doubles it."""
    room = 512
    while room < count:
        room *= 8 if room < 1 << 24 else 2
    return room


def _copy(source: NDArray, target: NDArray) -> None:
    if source.dtype == target.dtype and source.flags.c_contiguous:
        source, target = source.view("uint8"), target.view("uint8")  # not field by field
    target[:] = source


def scattered_positions(first: int, end: int, most: int) -> NDArray[np.int64]:
    """Positions in order, one from each of `most` equal parts, and the same every time.

    They are irregular, since a stride could fall in step with a model that cycles.
    """
    import numpy as np

    if end - first <= most:
        return np.arange(first, end)
    edges = first + np.arange(most + 1) * (end - first) // most
    # The bit generator's own stream, unlike a distribution's, is the same in every numpy.
    luck = (np.random.PCG64(0).random_raw(most) >> np.uint64(1)).astype(np.int64)
    return edges[:-1] + luck % np.diff(edges)


def stopwatch_ms(rows: Rows, synchronize: bool) -> NDArray[np.float64]:
    """What the user's own stopwatch would print."""
    call = rows["call_ms"].astype("float64")
    if synchronize:
        call += rows["wait_ms"]
    return call
