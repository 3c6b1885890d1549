"""Lays out the shared memory through which the timed loop hands its stamps to the engine.

The loop makes no system call to publish a sample, and whatever it wrote survives its death.
"""

import functools
import mmap
import struct
from pathlib import Path

from latencygui.records.samples import SAMPLE, Rows

CAPACITY = 1 << 17
# A row's stamps are read before the call, after it, after the wait, and at the iteration's end.
ROW = struct.Struct("<qqqqfhH")
ROW_FIELDS = [("t", "<i8", 4), ("event_ms", "<f4"), ("queued", "<i2"), ("flags", "<u2")]
HEADER_BYTES = 64
SIZE_BYTES = HEADER_BYTES + CAPACITY * ROW.size
MOST_QUEUED = 2**15 - 1

# Slots of `counters`. The engine resets the first three before each run.
WRITTEN = 0  # rows that have their host stamps
SETTLED = 1  # rows whose event time is in too
TAKEN = 2  # rows that the engine has copied
REQUEST = 3  # what the engine wants of the loop
PULSE = 4  # grows with each step of the worker, and is odd while the user's code runs
GO, PAUSE, STOP = 0, 1, 2


class Ring:
    def __init__(self, memory: mmap.mmap | bytearray, path: Path | None = None) -> None:
        self.memory, self.path = memory, path
        self.counters = memoryview(memory)[:HEADER_BYTES].cast("q")

    @functools.cached_property
    def rows(self) -> Rows:
        import numpy as np  # late, for the reason in samples.py

        return np.frombuffer(self.memory, ROW_FIELDS, CAPACITY, HEADER_BYTES)

    def reset(self) -> None:
        for slot in (WRITTEN, SETTLED, TAKEN, REQUEST):
            self.counters[slot] = 0

    def take(self, origin_ns: int, unsettled_too: bool = False) -> Rows:
        return as_samples(self.take_stamps(unsettled_too), origin_ns)

    def take_stamps(self, unsettled_too: bool = False) -> Rows:
        import numpy as np

        first, end = self.counters[TAKEN], self.counters[WRITTEN if unsettled_too else SETTLED]
        rows = self.rows.take(np.arange(first, end) % CAPACITY)
        self.counters[TAKEN] = end
        return rows


def as_samples(rows: Rows, origin_ns: int) -> Rows:
    import numpy as np

    stamps = rows["t"]
    samples = np.empty(len(rows), SAMPLE)
    samples["start_ms"] = (stamps[:, 0] - origin_ns) / 1e6
    for index, name in enumerate(("call_ms", "wait_ms", "after_ms")):
        samples[name] = (stamps[:, index + 1] - stamps[:, index]) / 1e6
    for name in ("event_ms", "queued", "flags"):
        samples[name] = rows[name]
    return samples
