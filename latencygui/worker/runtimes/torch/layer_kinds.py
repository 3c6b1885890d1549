"""Tells what kinds of layer a model has."""

from typing import Any

from torch import nn

from latencygui.worker.runtimes.torch.placement import held_modules


def has_sequence_first_layer(model: Any) -> bool:
    layers = (layer for module in held_modules(model).values() for layer in module.modules())
    return any(getattr(layer, "batch_first", True) is False for layer in layers)


def weight_ranks(model: Any) -> set[int] | None:
    """Returns how many axes its weights have, which shows convolutions, or None for a function."""
    if not isinstance(model, nn.Module):
        return None
    return {weight.ndim for layer in model.modules() for weight in layer.parameters(recurse=False)}


def has_batch_norm(model: Any) -> bool:
    layers = model.modules() if isinstance(model, nn.Module) else ()
    return any(isinstance(layer, nn.modules.batchnorm._BatchNorm) for layer in layers)


def has_int8_layers(model: Any) -> bool:
    """Tells whether dynamic quantization would swap a layer. It passes over subclasses."""
    layers = model.modules() if isinstance(model, nn.Module) else ()
    return any(type(each) in (nn.Linear, nn.LSTM, nn.GRU) for each in layers)
