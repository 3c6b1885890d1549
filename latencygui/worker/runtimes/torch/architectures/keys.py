"""Frees a state_dict's keys from wrappers' prefixes and from old spellings."""

from __future__ import annotations

import os
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from typing import Any

import torch

_MAX_PREFIX_PARTS = 6
_RETINA = r"(head\.(?:classification|regression)_head\.conv)\."
# Each has a pattern, a replacement, and a key ending whose presence shows that it is not meant.
_RENAMES = (
    (r"(?<![^.])_(?:orig_mod|(?:checkpoint|fsdp)_wrapped_module)\.", "", None),
    (r"(denselayer\d+\.(?:norm|conv))\.([12])\.", r"\1\2.", None),
    (r"(encoder_layer_\d+\.mlp)\.linear_1\.", r"\1.0.", None),
    (r"(encoder_layer_\d+\.mlp)\.linear_2\.", r"\1.3.", None),
    (r"(fpn\.(?:inner|layer)_blocks\.\d+)\.(weight|bias)$", r"\1.0.\2", None),
    (r"(rpn\.head\.conv)\.(weight|bias)$", r"\1.0.0.\2", None),
    *((rf"(mask_head)\.mask_fcn{n + 1}\.", rf"\1.{n}.0.", None) for n in range(4)),
    *(  # FCOS has the same keys, with other layers behind them.
        (rf"{_RETINA}{2 * n}\.(weight|bias)$", rf"\1.{n}.0.\2", "_head.conv.1.weight")
        for n in range(4)
    ),
)
_BOOKKEEPING = re.compile(
    r"(^|\.)(total_ops|total_params|n_averaged)$"
    r"|^(\w+\.)?((\w+_)?(loss(es)?|criterion|metrics?)(_\w+)?|(train|val|test)_acc\w*)\.",
    re.IGNORECASE,
)


@dataclass(frozen=True)
class Weights:
    """Holds a file's state_dict, or its part under a prefix, by the keys that a model would use."""

    state: dict[str, Any]
    stored_code: str = "checkpoint"  # the expression for the state_dict as the file has it
    prefix: str = ""
    renames: tuple[tuple[str, str], ...] = ()
    left_out: dict[str, Any] = field(default_factory=dict)

    def without(self, keys: list[str]) -> Weights:
        dropped = {self.prefix + key: self.state[key] for key in keys}
        kept = {key: value for key, value in self.state.items() if self.prefix + key not in dropped}
        return replace(self, state=kept, left_out=self.left_out | dropped)

    @property
    def left_out_layers(self) -> list[str]:
        """Lists what may be part of the network, unlike a loss's buffer or a normalising mean."""
        return [
            key
            for key, value in self.left_out.items()
            if isinstance(value, torch.Tensor) and not is_bookkeeping(key)
            if sum(size > 1 for size in value.shape) > 1
            or (value.ndim > 1 and key.endswith("weight"))
        ]

    def module_names(self, stored: Iterable[str]) -> set[str]:
        """Translates the names in a state_dict's `_metadata` as its keys were translated."""
        names = [f"{name}." for name in stored]
        for pattern, replacement in self.renames:
            names = [re.sub(pattern, replacement, name) for name in names]
        return {name[len(self.prefix) : -1] for name in names if name.startswith(self.prefix)}

    def loading_code(self, target: str) -> str:
        lines = ["import re"] if self.renames else []
        lines.append(f"weights = {target}.state_dict()")
        lines.append(f"for key, value in {self.stored_code}.items():")
        lines += [f"    key = re.sub({old!r}, {new!r}, key)" for old, new in self.renames]
        name = f"key.removeprefix({self.prefix!r})" if self.prefix else "key"
        condition = f"key.startswith({self.prefix!r}) and " if self.prefix else ""
        lines += [f"    if {condition}{name} in weights:", f"        weights[{name}] = value"]
        return "\n".join([*lines, f"{target}.load_state_dict(weights)\n"])


def is_bookkeeping(key: str) -> bool:
    return bool(_BOOKKEEPING.search(key))


def common_prefix(keys: Iterable[str]) -> str:
    shared = os.path.commonprefix(list(keys))  # noqa: RUF071
    return shared[: shared.rfind(".") + 1]


def readings(stored: Weights) -> Iterator[Weights]:
    """Yields every way to read the keys, those that keep the most first."""
    renamed, used = stored.state, []
    for pattern, replacement, unless in _RENAMES:
        rule = re.compile(pattern)
        is_excepted = unless and any(key.endswith(unless) for key in stored.state)
        if not is_excepted and any(map(rule.search, renamed)):
            renamed = {rule.sub(replacement, key): value for key, value in renamed.items()}
            used.append((pattern, replacement))
    if used:
        yield from _by_prefix(replace(stored, state=renamed, renames=tuple(used)))
    yield from _by_prefix(stored)


def _by_prefix(whole: Weights) -> Iterator[Weights]:
    yield whole
    state = whole.state
    counts: Counter[str] = Counter()
    for key in state:
        parts = key.split(".")[:-1][:_MAX_PREFIX_PARTS]
        counts.update(".".join(parts[: n + 1]) + "." for n in range(len(parts)))
    for prefix, _ in counts.most_common(32):
        inside = {key[len(prefix) :]: state[key] for key in state if key.startswith(prefix)}
        outside = {key: value for key, value in state.items() if not key.startswith(prefix)}
        yield replace(whole, state=inside, prefix=prefix, left_out=outside)
