"""Measures how fast a device moves its own memory."""

import time
from collections.abc import Callable
from typing import Any

# These are several times a last-level cache.
BYTES_ON_CPU, BYTES_ON_GPU = 128 * 2**20, 256 * 2**20
COPIES_ON_GPU = 8  # for each wait, which takes as long as a tenth of one
ROUNDS = 4


def copy_rate(torch: Any, device: Any, synchronize: Callable[[], None]) -> float | None:
    """Returns the bytes read and written a second in the best of a few copies, if they fit."""
    size, copies = (BYTES_ON_CPU, 1) if str(device) == "cpu" else (BYTES_ON_GPU, COPIES_ON_GPU)
    try:
        source, target = torch.ones(2, size // 4, dtype=torch.float32, device=device)
    except (RuntimeError, MemoryError):
        return None
    times_s = []
    for _ in range(ROUNDS):
        synchronize()
        began = time.perf_counter()
        for _ in range(copies):
            target.copy_(source)
        synchronize()
        times_s.append(time.perf_counter() - began)
    return 2 * size * copies / min(times_s)
