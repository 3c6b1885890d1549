"""Tells when the sides do not fit in memory together."""

from collections.abc import Collection

from latencygui.probes.compare.worker.loaded_side import LoadedSide
from latencygui.records.errors import Failure
from latencygui.worker.failures import is_out_of_memory
from latencygui.worker.runtimes.torch.weights import weights_of
from latencygui.worker.timing.footprint import free_ram_bytes, storage_sizes


def ran_out_of_memory(error: BaseException | None) -> bool:
    """Tells whether the error, or any of its causes, is a lack of memory or a killed process."""
    if isinstance(error, Failure) and error.facts.get("was_killed"):
        return True
    return error is not None and (is_out_of_memory(error) or ran_out_of_memory(error.__cause__))


def check_free_ram(loaded: Collection[LoadedSide]) -> None:
    """Raises MemoryError unless there is room to load another model: twice the largest so far."""
    sizes = [
        sum(storage_sizes(weights_of(side.caller.model), side.device.torch_device).values())
        for side in loaded
        if side.device.torch_device.type == "cpu"
    ]
    if sizes and (free := free_ram_bytes()) is not None and free < 2 * max(sizes):
        raise MemoryError
