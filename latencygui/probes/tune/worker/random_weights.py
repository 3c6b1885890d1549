"""Rescales a library's random weights, where they give an output that no check could fail on.

torchvision's ViT starts with a head of zeros, and in some networks the signal dies out on the way.
"""

import contextlib
from collections.abc import Callable
from typing import Any

from torch import nn

from latencygui.worker.runtimes.torch.weights import modules_of


def rescale_weights(model: Any, call: Callable[[], object]) -> None:
    """Gives the output of each linear or convolution layer a spread of 1 in that call."""

    def rescale(layer: Any, args: Any, output: Any) -> Any:
        if not layer.weight.any():
            layer.weight.data.normal_()  # `call` is seeded, so each bench gets the same ones.
        if layer.bias is not None:
            layer.bias.data.zero_()
        if (spread := layer.forward(*args).float().std()) > 0:
            layer.weight.data.div_(spread.item())
        return layer.forward(*args)

    with contextlib.ExitStack() as hooks:
        for layer in modules_of(model):
            if isinstance(layer, nn.Linear | nn.Conv1d | nn.Conv2d | nn.Conv3d):
                hooks.enter_context(layer.register_forward_hook(rescale))
        call()
