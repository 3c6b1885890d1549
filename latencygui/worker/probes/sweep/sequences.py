"""Where a sequence model's batch lies."""

from __future__ import annotations

import contextlib
from typing import Any

import torch
from torch import nn
from torch.nn.utils.rnn import PackedSequence

from latencygui.worker.models.synthetic import Arguments


def find_batch_axis(model: Any, example: Arguments, main: torch.Tensor) -> int | None:
    """0 or 1, from what a sequence-first layer is given; None if the model does not show it."""
    if main.ndim not in (2, 3) or not isinstance(model, nn.Module):
        return None
    layer = next((p for p in model.modules() if getattr(p, "batch_first", True) is False), None)
    if layer is None:
        return None
    batch = _batch_seen_by(layer, model, example)
    axes = [axis for axis in (0, 1) if main.shape[axis] == batch]
    if len(axes) == 1:
        return axes[0]
    # Unseen, so by shape: a model that transposes for its first layer has a short first axis.
    first = next((part for part in model.modules() if list(part.parameters(False))), None)
    is_bare = type(model).__module__.startswith("torch.nn.")
    is_likely = is_bare or (layer is first and main.shape[0] > main.shape[1])
    return 1 if is_likely and main.ndim == 3 else None


def _batch_seen_by(layer: nn.Module, model: nn.Module, example: Arguments) -> int | None:
    """A model may transpose for such a layer itself, so only a call can tell."""
    seen: list[int] = []

    def note(_: nn.Module, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        given = next(iter((*args, *kwargs.values())))
        if isinstance(given, PackedSequence):
            seen.append(int(given.batch_sizes[0]))
        elif given.ndim == 3:
            seen.append(given.shape[1])

    # TorchScript takes no hooks, and the sweep itself reports a model that fails.
    with contextlib.suppress(Exception), layer.register_forward_pre_hook(note, with_kwargs=True):
        call = example.map_once(torch.clone)
        model(*call.args, **call.kwargs)
    return seen[0] if seen else None
