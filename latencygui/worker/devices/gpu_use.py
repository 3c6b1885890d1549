"""Sees what this process does with NVIDIA GPUs, without making a context on one."""

import torch

from latencygui.records.errors import Failure


def held_share() -> float:
    """Returns the share of the fullest GPU's memory that torch holds in this process."""
    shares = (
        torch.cuda.memory_reserved(index) / torch.cuda.get_device_properties(index).total_memory
        for index in _in_use()
    )
    return max(shares, default=0.0)


class StrayWork:
    """Catches GPU work in a call that is timed on the CPU, where only its launching would be read.

    A function may keep a GPU model where we cannot see it. Make one of these just before a call.
    """

    def __init__(self, measured: torch.device) -> None:
        self._before = _activity() if measured.type == "cpu" else None

    def check(self) -> None:
        """Raises a Failure if the GPU has been used. Only the first check looks."""
        before, self._before = self._before, None
        # A graph's replay allocates nothing, but leaves work in the queue.
        if before and any(now > then for now, then in zip(_activity(), before, strict=True)):
            raise Failure(
                "usage",
                "The model does work on the GPU, which a measurement on the CPU does not wait "
                "for. Choose the device cuda.",
            )


def _in_use() -> list[int]:
    count = torch.cuda.device_count() if torch.cuda.is_initialized() else 0
    return [index for index in range(count) if torch.cuda.memory_reserved(index)]


def _activity() -> tuple[int, bool]:
    """Returns the allocations so far, and whether work is queued."""
    gpus = _in_use()
    return (
        sum(torch.cuda.memory_stats(index).get("allocation.all.allocated", 0) for index in gpus),
        any(not torch.cuda.current_stream(index).query() for index in gpus),
    )
