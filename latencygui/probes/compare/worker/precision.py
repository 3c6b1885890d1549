"""Replays the layers of a side that computes in few bits, beside float32 copies of them."""

import contextlib
import statistics
import time
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import torch

from latencygui.probes.compare.reasons import precision_name
from latencygui.probes.compare.result import Precision
from latencygui.worker.runtimes.torch.dtype_speed import MOST_BYTES, compare_dtypes
from latencygui.worker.runtimes.torch.failures import no_warnings
from latencygui.worker.runtimes.torch.weights import modules_of
from latencygui.worker.timing.call_timer import CallTimer
from latencygui.worker.timing.caller import Caller
from latencygui.worker.timing.token_timer import shortened

TOKENS = 8  # of a request; the later ones run the same layers
SHARE_ROUNDS, REPLAY_ROUNDS = 3, 5

Calls = list[tuple[Callable[..., Any], tuple[Any, ...]]]


def examine_precision(caller: Caller) -> Precision | None:
    """Returns None for a side in float32 or wider. It leaves the model as it was."""
    conditions, modules = caller.conditions, modules_of(caller.model)
    quantized = [each for each in modules if _is_int8(each)]
    name = "int8" if quantized else precision_name(conditions)
    if name not in ("int8", "float16", "bfloat16"):
        return None
    if not conditions.model.runs_in_torch or any(hasattr(each, "_orig_mod") for each in modules):
        return Precision(name)  # A hook would make a compiled model compile again.
    short = caller.with_settings()
    if conditions.workload.new_tokens:
        short.use_inputs([shortened(caller.variants[0], TOKENS)])

    def time_call() -> float:
        timed = CallTimer(short).time_calls()[0]
        short.restore_all_inputs()
        return timed

    layers = quantized or [each for each in modules if _has_matrix(each)]
    is_on_cpu = conditions.device.computes_on_cpu  # Elsewhere a hook's clock sees only launches.
    found = Precision(name, share=_share_of(layers, time_call) if is_on_cpu else None)
    if quantized:
        return _replay_int8(found, quantized, time_call)
    # Under autocast the layers themselves are still float32.
    is_autocast = any(each.startswith("autocast") for each in conditions.settings.speedups)
    if is_autocast and conditions.workload.dtype != "float32":
        return found
    other = getattr(torch, name) if is_autocast else torch.float32
    speed = compare_dtypes(caller.model, other, time_call, caller.device.synchronize)
    return replace(found, ratio=1 / speed.ratio if is_autocast else speed.ratio) if speed else found


def _is_int8(layer: Any) -> bool:
    has_weights = hasattr(layer, "_weight_bias") and not type(layer).__name__.endswith("Params")
    return has_weights and ".quantized." in type(layer).__module__


def _has_matrix(layer: Any) -> bool:
    """Tells a linear, convolution, attention or recurrent layer."""
    weights = (each for name, each in layer.named_parameters(recurse=False) if "weight" in name)
    return any(each.ndim >= 2 for each in weights) and not hasattr(layer, "num_embeddings")


def _share_of(layers: list[Any], time_call: Callable[[], float]) -> float | None:
    """Sets the least time inside these layers against the quickest call without hooks."""
    inside_s = 0.0

    def stamp(sign: int, *_: Any) -> None:
        nonlocal inside_s
        inside_s += sign * time.perf_counter()

    rounds = []
    for _ in range(SHARE_ROUNDS):
        inside_s, call_ms = 0.0, time_call()
        with contextlib.ExitStack() as hooks:
            for layer in layers:
                hooks.enter_context(layer.register_forward_pre_hook(partial(stamp, -1)))
                hooks.enter_context(layer.register_forward_hook(partial(stamp, 1)))
            time_call()
        rounds.append((inside_s * 1e3, call_ms))
    inside_ms, call_ms = map(min, zip(*rounds, strict=True))
    return min(1.0, inside_ms / call_ms) or None  # A graph may run them without their hooks.


def _replay_int8(found: Precision, layers: list[Any], time_call: Callable[[], float]) -> Precision:
    twins: dict[Any, tuple[torch.Tensor, Any]] = {}
    linear: list[tuple[Any, torch.Tensor]] = []
    held_bytes = 0

    def note(layer: Any, args: tuple[Any, ...]) -> None:
        nonlocal held_bytes
        if isinstance(layer, torch.ao.nn.quantized.Linear) and args and held_bytes < MOST_BYTES:
            if layer not in twins:
                twins[layer] = layer.weight().dequantize(), layer.bias()
                held_bytes += twins[layer][0].nbytes
            linear.append((layer, args[0]))
            held_bytes += args[0].nbytes

    with contextlib.ExitStack() as hooks:
        for layer in layers:
            hooks.enter_context(layer.register_forward_pre_hook(note))
        time_call()
    if not linear:
        return found
    with no_warnings():
        empty, one = torch.ao.nn.quantized.dynamic.Linear(1, 1), torch.ones(1, 1)
    own_ms, float_ms, empty_ms = _replay_ms(
        [(layer.forward, (x,)) for layer, x in linear],
        [(torch.nn.functional.linear, (x.dequantize(), *twins[layer])) for layer, x in linear],
        [(empty.forward, (one,))] * len(linear),
    )
    weights = round(statistics.median(weight.numel() for weight, _ in twins.values()))
    return replace(
        found, ratio=own_ms / float_ms, weights=weights, overhead=min(1.0, empty_ms / own_ms)
    )


def _replay_ms(*series: Calls) -> list[float]:
    """Takes turns with the series, and returns the best time of each."""

    def replay(calls: Calls) -> float:
        began = time.perf_counter()
        for function, args in calls:
            function(*args)
        return (time.perf_counter() - began) * 1e3

    with torch.no_grad():
        rounds = [[replay(calls) for calls in series] for _ in range(REPLAY_ROUNDS)]
    return [min(times) for times in zip(*rounds, strict=True)]
