"""Reads facts of this machine and this process, without importing torch."""

import contextlib
import importlib.util
import mmap
import os
import platform
import sys
from pathlib import Path
from typing import Any

from latencygui.records.place import VIA_VARIABLE


def cpu_name() -> str:
    try:
        for line in Path("/proc/cpuinfo").read_text().splitlines():
            if line.startswith("model name"):
                return line.partition(":")[2].strip()
    except OSError:
        pass
    return platform.processor() or platform.machine()


def how_reached() -> dict[str, Any]:
    """Returns the fields of an `Environment` that are set for a worker behind a prefix."""
    via = os.environ.get(VIA_VARIABLE)
    return {"via": via, "machine": platform.node()} if via else {}


def process_bytes() -> int | None:
    try:
        return int(Path("/proc/self/statm").read_text().split()[1]) * mmap.PAGESIZE
    except OSError:
        psutil = importlib.util.find_spec("psutil") and importlib.import_module("psutil")
        return int(psutil.Process().memory_info().rss) if psutil else None


def compiled_graphs() -> int:
    counters = getattr(sys.modules.get("torch._dynamo.utils"), "counters", None)
    return int(counters.get("stats", {}).get("unique_graphs", 0)) if counters else 0


def usable_cores(root: Path = Path("/")) -> int | None:
    """Returns the smaller of the affinity mask and any cgroup quota; torch knows only the first."""
    affinity = getattr(os, "sched_getaffinity", None)
    limits = [len(affinity(0)) if affinity else os.cpu_count(), *_quotas(root)]
    return min((max(1, round(limit)) for limit in limits if limit), default=None)


def _quotas(root: Path) -> list[float]:
    try:
        entries = [
            line.split(":", 2) for line in (root / "proc/self/cgroup").read_text().splitlines()
        ]
    except OSError:
        return []
    quotas = []
    for _, controllers, group in entries:
        if controllers and "cpu" not in controllers.split(","):
            continue
        own = Path(group.lstrip("/"))
        for level in (own, *own.parents):  # a parent's quota binds its children
            folder = root / "sys/fs/cgroup" / controllers / level
            names = ("cpu.cfs_quota_us", "cpu.cfs_period_us") if controllers else ("cpu.max",)
            with contextlib.suppress(OSError, ValueError):  # absent, or "max"
                quota, period = map(int, " ".join((folder / n).read_text() for n in names).split())
                quotas += [quota / period] if quota > 0 else []
    return quotas
