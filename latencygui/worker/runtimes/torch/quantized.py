"""Notices quantized models, whose packed weights `parameters()` misses and only the CPU runs."""

from typing import Any

import torch
from torch import nn

from latencygui.worker.runtimes.torch.built import Built

_PACKAGES = ("torch.ao.nn.quantized.", "torch.ao.nn.intrinsic.quantized.")


def mark_if_quantized(built: Built) -> None:
    if not isinstance(built.model, nn.Module):
        return
    layers = [layer for layer in built.model.modules() if _is_quantized(layer)]
    if not built.cpu_only and not layers:
        return
    built.cpu_only, built.fixed_dtype = True, torch.float32
    packed = sum(
        tensor.numel() for layer in built.model.modules() for tensor in _packed_weights(layer)
    )
    built.parameters = packed + sum(weight.numel() for weight in built.model.parameters())
    built.notes.append("A quantized model: integer weights, float32 inputs, and the CPU only.")


def _is_quantized(layer: nn.Module) -> bool:
    home = type(layer).__module__
    return home.startswith(_PACKAGES) and not home.endswith("functional_modules")


def _packed_weights(layer: Any) -> list[torch.Tensor]:
    if _is_quantized(layer) and hasattr(layer, "_all_weight_values"):  # It is an LSTM or a GRU.
        return [*layer.get_weight().values(), *layer.get_bias().values()]
    packed: Any = getattr(layer, "_packed_params", None)
    if type(packed).__name__ != "ScriptObject" or not packed._has_method("unpack"):
        return []
    return [tensor for tensor in packed.unpack() if tensor is not None]
