"""Where a sequence model's batch lies, and which of its inputs are lengths."""

from __future__ import annotations

import contextlib
import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import nn
from torch.nn.utils.rnn import PackedSequence

from latencygui.worker.models.synthetic import Arguments

_LENGTH = re.compile(r"(?:^|_)(i?lens?|lengths?|seqlens?)(?:$|_)", re.I)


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


@dataclass(frozen=True)
class Lengths:
    """Arguments that say how long the sequences are. Left alone, they would keep the work fixed."""

    names: dict[int, str] = field(default_factory=dict)  # by the argument's place
    example_size: int = 1

    @classmethod
    def among(cls, example: Arguments, names: Sequence[str], size: int, batch: int) -> Lengths:
        found = {
            place: name
            for place, (name, (_, value)) in enumerate(zip(names, example.items(), strict=True))
            if _holds_lengths(value, bool(_LENGTH.search(name)), size, batch)
        }
        return cls(found, size)

    def scaled(self, call: Arguments, size: int) -> Arguments:
        def scale(lengths: Any) -> Any:
            if isinstance(lengths, list | tuple):
                return type(lengths)(map(scale, lengths))
            if isinstance(lengths, torch.Tensor):
                whole = torch.div(-size * lengths.long(), self.example_size, rounding_mode="floor")
                return (-whole).to(lengths.dtype)
            return -(-size * lengths // self.example_size)  # rounded up, so that none becomes 0

        values = [scale(v) if at in self.names else v for at, (_, v) in enumerate(call.items())]
        split = len(call.args)
        return Arguments(tuple(values[:split]), dict(zip(call.kwargs, values[split:], strict=True)))


NO_LENGTHS = Lengths()


def _holds_lengths(value: Any, is_named_so: bool, size: int, batch: int) -> bool:
    if isinstance(value, torch.Tensor):
        value = value.tolist() if value.ndim <= 1 and value.numel() in (1, batch) else None
    if type(value) is int:  # such as max_len, which may be a limit of another kind
        return is_named_so and value == size
    if type(value) not in (list, tuple) or {*map(type, value)} != {int} or len(value) != batch:
        return False
    return min(value) > 0 and (max(value) == size or (is_named_so and max(value) < size))
