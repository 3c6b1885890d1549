"""Makes a value that is too large fail cleanly, and not slow the machine or end other programs."""

import contextlib
import platform
from pathlib import Path

import torch

MOST_SHARE = 0.999  # torch takes 1 for no limit at all


def volunteer_for_oom_killer() -> None:
    """Asks Linux to end this process, and none of the user's, if memory runs out."""
    with contextlib.suppress(OSError):
        Path("/proc/self/oom_score_adj").write_text("1000")


def forbid_spilling(device: torch.device) -> None:
    """Holds torch to the GPU's own memory on Windows and in WSL, which go on in system memory.

    Elsewhere a GPU runs out by itself, or shares the system's memory and reports too little free.
    """
    is_windows = platform.system() == "Windows" or "microsoft" in platform.release().lower()
    if device.type == "cuda" and is_windows:
        torch.cuda.empty_cache()
        free, total = torch.cuda.mem_get_info(device)
        if not free:
            raise MemoryError("The GPU is full, and Windows would go on in system memory.")
        share = (torch.cuda.memory_reserved(device) + free) / total
        own_limit = torch.cuda.get_per_process_memory_fraction(device)
        torch.cuda.set_per_process_memory_fraction(min(share, own_limit, MOST_SHARE), device)
