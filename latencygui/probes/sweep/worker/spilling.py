"""Makes a GPU run out of memory where its driver would go on in system memory, far slower."""

import platform

import torch

MOST_SHARE = 0.999  # torch takes 1 for no limit at all


def forbid_spilling(device: torch.device) -> None:
    """Hold torch's allocator to what it has and what is free, on Windows and in WSL.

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
