"""Names the values of a call, and finds those that say how long its sequences are."""

from __future__ import annotations

import contextlib
import inspect
import itertools
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import torch

from latencygui.worker.runtimes.torch.inputs.arguments import LEAVES, Arguments, Stored, leaves_of
from latencygui.worker.runtimes.torch.inputs.containers import parts_of, with_parts

LENGTH_NAME = re.compile(r"(?:^|[_.])(i?lens?|lengths?|seqlens?)(?:$|[_.])", re.I)

Named = Sequence[tuple[str, Any]]


def named_values(model: Any, call: Arguments) -> Named:
    """Names a call's tensors and the values beside them, as `x` or `batch.lengths`."""
    declared: list[str] = []
    with contextlib.suppress(TypeError, ValueError):  # A built-in may have no signature.
        parameters = inspect.signature(getattr(model, "forward", model)).parameters.values()
        declared = [each.name for each in parameters if each.kind < each.VAR_POSITIONAL]
    found: list[tuple[str, Any]] = []

    def note(name: str, value: Any) -> Any:
        found.append((name, value))
        return value

    for index, (key, value) in enumerate(call.items()):
        name = key or (declared[index] if index < len(declared) else f"argument {index + 1}")
        _map_named(str(name), value, note)
    return found


def named_tensors(values: Named) -> list[tuple[str, Any]]:
    """Picks out the values that are or describe tensors. A `Stored` one is given as its tensor."""
    leaves = ((name, value) for name, value in values if isinstance(value, LEAVES))
    return [(name, leaf.tensor if isinstance(leaf, Stored) else leaf) for name, leaf in leaves]


@dataclass(frozen=True)
class Lengths:
    """Scales a call's lengths with its sequences. Left alone, they would keep the work fixed."""

    names: dict[int, str] = field(default_factory=dict)  # by their place among the named values
    example_size: int = 1

    @classmethod
    def among(cls, values: Named, size: int, batch: int) -> Lengths:
        found = {
            place: name
            for place, (name, value) in enumerate(values)
            if _holds_lengths(value, bool(LENGTH_NAME.search(name)), size, batch)
        }
        return cls(found, size)

    def scaled(
        self, call: Arguments, size: int, wrap: Callable[[torch.Tensor], Any] = lambda each: each
    ) -> Arguments:
        def scale(lengths: Any) -> Any:
            if isinstance(lengths, list | tuple):
                return type(lengths)(map(scale, lengths))
            if isinstance(lengths, Stored):
                return scale(lengths.tensor)
            if isinstance(lengths, torch.Tensor):
                whole = torch.div(-size * lengths.long(), self.example_size, rounding_mode="floor")
                return wrap((-whole).to(lengths.dtype))
            return -(-size * lengths // self.example_size)  # Rounding up keeps it above 0.

        places = itertools.count()

        def change(_: str, value: Any) -> Any:
            return scale(value) if next(places) in self.names else value

        values = [_map_named("", value, change) for _, value in call.items()]
        split = len(call.args)
        return Arguments(tuple(values[:split]), dict(zip(call.kwargs, values[split:], strict=True)))


NO_LENGTHS = Lengths()


def _map_named(name: str, value: Any, change: Callable[[str, Any], Any]) -> Any:
    if isinstance(value, LEAVES) or not leaves_of(value):
        return change(name, value)
    parts = {  # The items of a list share its name.
        key: _map_named(f"{name}.{key}" if isinstance(key, str) else name, part, change)
        for key, part in (parts_of(value) or {}).items()
    }
    return with_parts(value, parts)


def _holds_lengths(value: Any, has_length_name: bool, size: int, batch: int) -> bool:
    if isinstance(value, Stored):
        value = value.tensor
    if isinstance(value, torch.Tensor):
        value = value.tolist() if value.ndim <= 1 and value.numel() in (1, batch) else None
    if type(value) is int:  # A number such as max_len may be a limit of another kind.
        return has_length_name and value == size
    if type(value) not in (list, tuple) or {*map(type, value)} != {int} or len(value) != batch:
        return False
    return min(value) > 0 and (max(value) == size or (has_length_name and max(value) < size))
