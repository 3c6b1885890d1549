"""What the model writes about each of its calls, in a mapped file that survives a kill."""

from __future__ import annotations

import mmap
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

SEEN = ("grad", "threads", "batch", "bits", "cudnn_benchmark", "kind")
# The loop's own lines, and how often each comes between two calls when it is on.
LINES = {"synchronize": 2, "cuda_events": 2, "empty_cache": 1, "read_output": 1}
CALL = np.dtype([(name, "<i8") for name in ("turn", "enter_ns", "exit_ns", *SEEN, *LINES)])
CALLS, TURNS_ENDED, HELPER_PID = range(3)  # the header; a turn is one pass through the loop
HEADER_BYTES, MOST_CALLS = 24, 500_000


class CallLog:
    def __init__(self, path: Path, create: bool = False) -> None:
        with path.open("x+b" if create else "r+b") as file:
            file.truncate(HEADER_BYTES + MOST_CALLS * CALL.itemsize)  # sparse
            memory = mmap.mmap(file.fileno(), 0)
        self.header = np.frombuffer(memory, "<i8", 3)
        self._calls = np.frombuffer(memory, CALL, MOST_CALLS, HEADER_BYTES)

    def add(self, *values: int) -> None:
        self._calls[self.header[CALLS]] = values
        self.header[CALLS] += 1

    def calls(self) -> NDArray[np.void]:
        return self._calls[: self.header[CALLS]]
