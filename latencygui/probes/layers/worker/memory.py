"""Reads what the memory is used for, before any profiler has taken some."""

import re
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import torch

from latencygui.probes.layers.result import Memory
from latencygui.worker.runtimes.torch.find_tensors import tensors_in
from latencygui.worker.runtimes.torch.weights import weights_of
from latencygui.worker.timing.call_timer import CallTimer
from latencygui.worker.timing.caller import Caller
from latencygui.worker.timing.footprint import storage_sizes


def gpu_memory_used() -> dict[str, int]:
    """Returns the bytes that all processes use, by UUID. torch would need a context to tell."""
    query = ["nvidia-smi", "--query-gpu=uuid,memory.used", "--format=csv,noheader,nounits"]
    try:
        text = subprocess.run(query, capture_output=True, text=True, timeout=10).stdout
    except (OSError, subprocess.TimeoutExpired):
        return {}
    return {uuid: int(mib) << 20 for uuid, mib in re.findall(r"(GPU-\S+), (\d+)", text)}


class MemoryWatch:
    def __init__(self, caller: Caller, used_before: dict[str, int]) -> None:
        self._caller, self._used_before = caller, used_before
        self._device = caller.device.torch_device
        self._first_peak = self._first_reserved = 0
        if caller.device.is_cuda:
            torch.cuda.reset_peak_memory_stats(self._device)

    def after_first_call(self) -> None:
        if self._caller.device.is_cuda:
            self._first_peak = torch.cuda.max_memory_allocated(self._device)
            self._first_reserved = torch.cuda.max_memory_reserved(self._device)
            torch.cuda.reset_peak_memory_stats(self._device)

    def read(self) -> Memory:
        """Reads the memory after the steady calls. On a CPU, `with_cpu_peak` completes it."""
        caller, device = self._caller, self._device
        weights = storage_sizes(weights_of(caller.model), device)
        inputs = storage_sizes(tensors_in(caller.variants), device)
        weights_bytes = sum(weights.values())
        input_bytes = sum(size for key, size in inputs.items() if key not in weights)
        if not caller.device.is_cuda:
            return Memory(
                weights_bytes,
                input_bytes,
                needed_bytes=max(0, _process_peak() - caller.copied_bytes),
            )
        caller.restore_all_inputs()
        torch.cuda.reset_peak_memory_stats(device)
        resting = torch.cuda.memory_allocated(device)
        CallTimer(caller).time_calls()  # The timed calls each held the output before them.
        steady_peak = torch.cuda.max_memory_allocated(device)
        peak = max(steady_peak, self._first_peak)
        reserved = max(torch.cuda.max_memory_reserved(device), self._first_reserved)
        context = self._context_bytes()
        return Memory(
            weights_bytes,
            input_bytes,
            kept_bytes=max(0, resting - weights_bytes - input_bytes),
            activations_bytes=steady_peak - resting,
            first_call_bytes=peak - steady_peak,
            peak_bytes=peak,
            reserve_bytes=reserved - peak,
            context_bytes=context,
            needed_bytes=reserved + (context or 0),
        )

    def _context_bytes(self) -> int | None:
        uuid = self._caller.device.info.uuid
        before, now = self._used_before.get(uuid), gpu_memory_used().get(uuid)
        if before is None or now is None:
            return None
        context = now - before - torch.cuda.memory_reserved(self._device)
        return context if context > 0 else None  # Another process may have freed some meanwhile.


def with_cpu_peak(memory: Memory, activations: int) -> Memory:
    """Adds the activations of a traced call, since a CPU's allocator keeps no statistics."""
    peak, process = memory.weights_bytes + memory.input_bytes + activations, memory.needed_bytes
    return replace(
        memory,
        activations_bytes=activations,
        peak_bytes=peak,
        context_bytes=process - peak if process > peak else None,
        needed_bytes=max(process, peak),
    )


def _process_peak() -> int:
    """Returns the most bytes that this process has held, or 0 if the system does not tell."""
    if sys.platform == "darwin":
        import resource

        return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    try:  # On Linux, getrusage starts from the peak of the process that launched us.
        found = re.search(r"VmHWM:\s*(\d+) kB", Path("/proc/self/status").read_text())
    except OSError:
        return 0
    return int(found[1]) * 1024 if found else 0
