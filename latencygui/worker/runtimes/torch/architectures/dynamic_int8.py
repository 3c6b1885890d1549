"""Quantizes a float model as `quantize_dynamic` did the one whose state_dict is to be loaded."""

from collections.abc import Iterable
from typing import Any

import torch
from torch import nn

from latencygui.worker.runtimes.torch.architectures.keys import Weights
from latencygui.worker.runtimes.torch.failures import OR_A_LINE, Misfit, no_warnings, reported_as

_PACKED = ("._packed_params._packed_params", "._all_weight_values.0.param")


def is_packed(weights: Weights) -> bool:
    return any(key.endswith(_PACKED) for key in weights.state)


def quantize_like(model: nn.Module, choices: Iterable[Weights]) -> str:
    """Swaps the layers that the file has packed, and returns code that does the same."""
    kinds = (nn.Linear, nn.LSTM, nn.GRU)
    layers = [name for name, layer in model.named_modules() if isinstance(layer, kinds)]

    def packed(weights: Weights) -> list[str]:
        return [name for name in layers if any(name + end in weights.state for end in _PACKED)]

    weights = max(choices, key=lambda each: len(packed(each)))
    if not (names := packed(weights)):
        return ""
    state = weights.state
    # Only static quantization stores the scale of a layer's output.
    if any(float(state.get(f"{name}.scale", 1)) != 1 for name in names):
        raise Misfit().failure(
            "These weights were quantized statically, which their float class cannot take. Name "
            f"a function that prepares and converts it, as in --arch model.py:build, {OR_A_LINE}"
        )
    schemes = {name: "float16" if _is_half(state, name) else "default" for name in names}
    settings = ", ".join(
        f"{name!r}: quantization.{each}_dynamic_qconfig" for name, each in schemes.items()
    )
    code = "quantization = torch.ao.quantization\n"
    code += f"quantization.quantize_dynamic(model, {{{settings}}}, inplace=True)\n"
    variables: dict[str, Any] = {"torch": torch, "model": model}
    cure = "Use the torch that saved it."
    with reported_as("unreadable", "This torch cannot quantize the model", cure), no_warnings():
        exec(code, variables)
    return code


def _is_half(state: dict[str, Any], name: str) -> bool:
    if (cell := state.get(name + _PACKED[1])) is not None:
        return "fp16" in str(cell.__getstate__()[0][0])
    return state.get(f"{name}._packed_params.dtype") is torch.float16
