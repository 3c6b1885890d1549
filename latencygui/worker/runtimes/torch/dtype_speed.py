"""Replays a call's weighted layers in their own dtype, and in one that the device may prefer."""

import contextlib
import copy
import time
from collections.abc import Callable
from typing import Any

import torch

from latencygui.records.observations import DtypeSpeed
from latencygui.worker.runtimes.torch.inputs.arguments import dtype_name
from latencygui.worker.runtimes.torch.weights import modules_of

# So many bytes of weights do not fit in a CPU's cache, which would flatter the wider dtype.
MOST_BYTES = 128_000_000
ROUNDS = 3


def likelier_dtype(name: str, device: torch.device) -> torch.dtype | None:
    """Returns a dtype worth trying, where the device may have no fast kernels for this one."""
    if name == "float64" or (device.type == "cpu" and name in ("float16", "bfloat16")):
        return torch.float32
    is_old = device.type == "cuda" and torch.cuda.get_device_capability(device) < (8, 0)
    return torch.float16 if is_old and name == "bfloat16" else None


def compare_dtypes(
    model: Any, other: torch.dtype, time_call: Callable[[], float], wait: Callable[[], None]
) -> DtypeSpeed | None:
    """Has `time_call` make one call, and leaves the model as it was."""
    modules = modules_of(model)
    if any(hasattr(each, "_orig_mod") or each._compiled_call_impl for each in modules):
        return None  # A hook would make it compile again.
    layers = [each for each in modules if _multiplies(each)]
    chosen, weight_bytes, input_bytes = [], 0, 0
    for layer in layers:
        if weight_bytes + layer.weight.nbytes <= MOST_BYTES:
            chosen.append(layer)
            weight_bytes += layer.weight.nbytes
    calls: list[tuple[Any, torch.Tensor]] = []

    def note(layer: Any, args: tuple[Any, ...]) -> None:
        nonlocal input_bytes
        if len(args) == 1 and input_bytes < MOST_BYTES:
            calls.append((layer, args[0].detach().to(layer.weight.dtype)))  # as without autocast
            input_bytes += args[0].nbytes

    with contextlib.ExitStack() as hooks:
        for layer in chosen:
            hooks.enter_context(layer.register_forward_pre_hook(note))
        call_ms = time_call()
    if not calls:
        return None
    copies = {layer: copy.deepcopy(layer).to(other) for layer in chosen}
    converted = [(copies[layer], x.to(other)) for layer, x in calls]
    with torch.no_grad():
        rounds = [(_replay_ms(calls, wait), _replay_ms(converted, wait)) for _ in range(ROUNDS)]
    own_ms, other_ms = map(min, zip(*rounds, strict=True))
    all_ms = own_ms * sum(each.weight.nbytes for each in layers) / weight_bytes
    return DtypeSpeed(dtype_name(other), own_ms / other_ms, min(1.0, all_ms / call_ms))


def _multiplies(module: Any) -> bool:
    weight = module._parameters.get("weight")
    is_plain = not (module._modules or hasattr(module, "num_embeddings"))
    return is_plain and weight is not None and weight.ndim >= 2 and not weight.is_meta


def _replay_ms(calls: list[tuple[Any, torch.Tensor]], wait: Callable[[], None]) -> float:
    wait()
    began = time.perf_counter()
    for layer, x in calls:
        layer.forward(x)
    wait()
    return (time.perf_counter() - began) * 1e3
