"""Measures the memory that one callable needs, also in a shared process, and what is free."""

import contextlib
import gc
import re
import threading
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import torch

from latencygui.worker.runtimes.torch.find_tensors import tensors_in
from latencygui.worker.runtimes.torch.weights import weights_of
from latencygui.worker.timing.caller import Caller
from latencygui.worker.timing.rounds import Side
from latencygui.worker.tokens.clock import at_each_token


def storage_sizes(values: Iterable[Any], device: torch.device) -> dict[int, int]:
    """Returns each storage's bytes by its address, so that tied weights and views count once."""
    sizes, alive = {}, list(values)
    for value in alive:
        if isinstance(value, torch.Tensor) and value.device == device:
            with contextlib.suppress(RuntimeError, ValueError):  # sparse or lazy: no one storage
                storage = value.untyped_storage()
                sizes[storage.data_ptr()] = storage.nbytes()
    return sizes


def free_ram_bytes() -> int | None:
    """Returns what Linux would still grant. It kills a process that takes too much."""
    known = []
    with contextlib.suppress(OSError, IndexError):
        memory = Path("/proc/meminfo").read_text()
        known.append(int(re.findall(r"MemAvailable:\s*(\d+)", memory)[0]) * 1024)
    with contextlib.suppress(OSError, IndexError, ValueError):  # no container, or no limit
        group = Path("/sys/fs/cgroup")
        used = re.findall(r"^anon (\d+)", (group / "memory.stat").read_text(), re.MULTILINE)[0]
        known.append(int((group / "memory.max").read_text()) - int(used))
    return min(known, default=None)


def give_back_memory() -> None:
    """Frees what can be freed, for the next model or process."""
    gc.collect()
    torch.cuda.empty_cache()


def graph_pools() -> dict[tuple[int, int], int]:
    """Returns the bytes that each CUDA graph keeps to itself; a replay allocates nothing."""
    pools: dict[tuple[int, int], int] = {}
    for segment in torch.cuda.memory_snapshot() if torch.cuda.is_initialized() else ():
        if any(pool := tuple(segment["segment_pool_id"])):
            pools[pool] = pools.get(pool, 0) + segment["total_size"]
    return pools


def peak_bytes(side: Side, pools_before: Iterable[tuple[int, int]] | None = None) -> int | None:
    """Sums weights, inputs and the most that a warm call holds; None where torch cannot tell.

    `pools_before` is `graph_pools()` from before the side's first call, if it may hold a graph.
    """
    device = side.device.torch_device
    if device.type not in ("cpu", "cuda") or side.device.info.emulated:
        return None
    if not side.caller.conditions.shows_its_parts:
        return None
    held = [*weights_of(side.caller.model), *tensors_in(side.caller.variants)]
    total = sum(storage_sizes(held, device).values())
    if pools_before is not None:
        total += sum(size for pool, size in graph_pools().items() if pool not in pools_before)
    return total + side.within(lambda: activation_bytes(side.caller))


def activation_bytes(caller: Caller) -> int:
    """Returns the most that a warm call adds to what is held before it."""

    def call_each_shape() -> None:
        for args, kwargs in caller.variants:
            caller.run(*args, **kwargs)
        caller.restore_all_inputs()

    caller.begin()  # which may copy the inputs
    device = caller.device.torch_device
    if device.type == "cuda":
        torch.cuda.reset_peak_memory_stats(device)
        resting = torch.cuda.memory_allocated(device)
        call_each_shape()
        return torch.cuda.max_memory_allocated(device) - resting
    return _peak_on_cpu(call_each_shape)


def _peak_on_cpu(work: Callable[[], None]) -> int:
    """Follows each allocation, since a CPU's allocator keeps no statistics.

    The profiler is read and begun again at each token, or a long request's events would fill the
    memory. Without CUPTI it leaves no slowness behind.
    """
    held = peak = 0
    profile: Any = None
    thread, running = threading.get_ident(), contextlib.ExitStack()

    def begin() -> Any:
        profile = torch.autograd.profiler.profile(profile_memory=True, use_kineto=True)
        return running.enter_context(profile)

    def read() -> None:
        nonlocal held, peak
        running.close()
        events = (each for each in profile.kineto_results.events() if each.name() == "[memory]")
        for event in sorted(events, key=lambda each: each.start_ns()):
            held += event.nbytes()
            peak = max(peak, held)

    def begin_again() -> None:
        nonlocal profile
        if threading.get_ident() == thread:  # A profiler belongs to its thread.
            read()
            profile = begin()

    with running, at_each_token(begin_again):
        profile = begin()
        work()
        read()
    return peak
