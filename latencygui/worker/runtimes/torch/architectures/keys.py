"""A state_dict's keys, freed from wrappers' prefixes and from old spellings."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

import torch

_MAX_PREFIX_PARTS = 6
_RETINA = r"(head\.(?:classification|regression)_head\.conv)\."
# Pattern, replacement, and a key ending whose presence shows that the rule is not meant.
_RENAMES = (
    (r"(?<![^.])_(?:orig_mod|(?:checkpoint|fsdp)_wrapped_module)\.", "", None),
    (r"(denselayer\d+\.(?:norm|conv))\.([12])\.", r"\1\2.", None),
    (r"(encoder_layer_\d+\.mlp)\.linear_1\.", r"\1.0.", None),
    (r"(encoder_layer_\d+\.mlp)\.linear_2\.", r"\1.3.", None),
    (r"(fpn\.(?:inner|layer)_blocks\.\d+)\.(weight|bias)$", r"\1.0.\2", None),
    (r"(rpn\.head\.conv)\.(weight|bias)$", r"\1.0.0.\2", None),
    *((rf"(mask_head)\.mask_fcn{n + 1}\.", rf"\1.{n}.0.", None) for n in range(4)),
    *(
        (rf"{_RETINA}{2 * n}\.(weight|bias)$", rf"\1.{n}.0.\2", "_head.conv.1.weight")  # not FCOS
        for n in range(4)
    ),
)
_BOOKKEEPING = re.compile(
    r"(^|\.)(total_ops|total_params|n_averaged)$"
    r"|^(\w+\.)?((\w+_)?(loss(es)?|criterion|metrics?)(_\w+)?|(train|val|test)_acc\w*)\.",
    re.IGNORECASE,
)


@dataclass(frozen=True)
class View:
    """The weights under one prefix, by the names that the model itself would give them."""

    state: dict[str, Any]
    prefix: str = ""
    renames: tuple[tuple[str, str], ...] = ()
    left_out: dict[str, Any] = field(default_factory=dict)

    def without(self, keys: list[str]) -> View:
        left_out = {**self.left_out, **{self.prefix + key: self.state[key] for key in keys}}
        state = {
            key: value for key, value in self.state.items() if self.prefix + key not in left_out
        }
        return View(state, self.prefix, self.renames, left_out)

    @property
    def left_out_layers(self) -> list[str]:
        """What may be part of the network, unlike a loss's buffer or a normalising mean."""
        return [
            key
            for key, value in self.left_out.items()
            if isinstance(value, torch.Tensor) and not is_bookkeeping(key)
            if sum(size > 1 for size in value.shape) > 1
            or (value.ndim > 1 and key.endswith("weight"))
        ]

    def module_names(self, stored: Iterable[str]) -> set[str]:
        """Translate the names in a state_dict's `_metadata` as its keys were translated."""
        names = [f"{name}." for name in stored]
        for pattern, replacement in self.renames:
            names = [re.sub(pattern, replacement, name) for name in names]
        return {name[len(self.prefix) : -1] for name in names if name.startswith(self.prefix)}

    def code(self, state_code: str, target: str = "model") -> str:
        lines = [f"weights = {target}.state_dict()", f"for key, value in {state_code}.items():"]
        if self.renames:
            lines.insert(0, "import re")
        lines += [f"    key = re.sub({old!r}, {new!r}, key)" for old, new in self.renames]
        name = f"key.removeprefix({self.prefix!r})" if self.prefix else "key"
        condition = f"key.startswith({self.prefix!r}) and " if self.prefix else ""
        lines += [f"    if {condition}{name} in weights:", f"        weights[{name}] = value"]
        return "\n".join([*lines, f"{target}.load_state_dict(weights)\n"])


def is_bookkeeping(key: str) -> bool:
    return bool(_BOOKKEEPING.search(key))


def views(state: Mapping[str, Any]) -> Iterator[View]:
    """Every way to read the keys, those that keep the most first."""
    renamed, used = dict(state), []
    for pattern, replacement, unless in _RENAMES:
        rule = re.compile(pattern)
        if any(map(rule.search, renamed)) and not (
            unless and any(k.endswith(unless) for k in state)
        ):
            renamed = {rule.sub(replacement, key): value for key, value in renamed.items()}
            used.append((pattern, replacement))
    if used:
        yield from _by_prefix(renamed, tuple(used))
    yield from _by_prefix(dict(state), ())


def _by_prefix(state: dict[str, Any], renames: tuple[tuple[str, str], ...]) -> Iterator[View]:
    yield View(state, "", renames)
    counts: Counter[str] = Counter()
    for key in state:
        parts = key.split(".")[:-1][:_MAX_PREFIX_PARTS]
        counts.update(".".join(parts[: n + 1]) + "." for n in range(len(parts)))
    for prefix, _ in counts.most_common(32):
        inside = {key[len(prefix) :]: state[key] for key in state if key.startswith(prefix)}
        outside = {key: value for key, value in state.items() if not key.startswith(prefix)}
        yield View(inside, prefix, renames, outside)
