"""Whether the sides fit in memory together."""

from collections.abc import Sequence

from latencygui.records.errors import Failure
from latencygui.worker.failures import is_out_of_memory
from latencygui.worker.runtimes.torch.weights import weights_of
from latencygui.worker.timing.footprint import free_ram_bytes, storage_sizes
from latencygui.worker.timing.rounds import Side


def ran_out(error: BaseException | None) -> bool:
    """A loader's failure may keep the allocator's words only in its cause."""
    if isinstance(error, Failure) and error.facts.get("was_killed"):
        return True
    return error is not None and (is_out_of_memory(error) or ran_out(error.__cause__))


def check_room(loaded: Sequence[Side]) -> None:
    """Takes the next model to be like the largest so far, and to need as much again to load."""
    sizes = [
        sum(storage_sizes(weights_of(side.caller.model), side.device.torch_device).values())
        for side in loaded
        if side.device.torch_device.type == "cpu"
    ]
    if sizes and (free := free_ram_bytes()) is not None and free < 2 * max(sizes):
        raise MemoryError
