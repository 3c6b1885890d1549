"""Whether the sides fit in memory together."""

from __future__ import annotations

import contextlib
import gc
import re
from pathlib import Path

import torch

from latencygui.records.errors import Failure

_OUT_OF_MEMORY = re.compile(r"out of memory|can't allocate memory|ALLOC_FAILED|MemoryError", re.I)


def ran_out(failure: Failure) -> bool:
    return bool(_OUT_OF_MEMORY.search(f"{failure.text}\n{failure.detail}"))


def free_ram_bytes() -> int | None:
    """Linux kills a process that takes too much, so there it has to be foreseen."""
    known = []
    with contextlib.suppress(OSError, IndexError):
        memory = Path("/proc/meminfo").read_text()
        known.append(int(re.findall(r"MemAvailable:\s*(\d+)", memory)[0]) * 1024)
    with contextlib.suppress(OSError, IndexError, ValueError):  # no container, or no limit
        group = Path("/sys/fs/cgroup")
        used = re.findall(r"^anon (\d+)", (group / "memory.stat").read_text(), re.MULTILINE)[0]
        known.append(int((group / "memory.max").read_text()) - int(used))
    return min(known, default=None)


def give_back() -> None:
    gc.collect()
    torch.cuda.empty_cache()
