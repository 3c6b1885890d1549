"""Describes a call's inputs to the user: as specs that can be edited, and as code."""

from __future__ import annotations

import keyword
from collections import Counter
from collections.abc import Hashable
from typing import Any

import torch

from latencygui.records.inputs import DTYPES, InputSpec
from latencygui.records.model import InputInfo, Workload
from latencygui.worker.models.synthetic import (
    LEAVES,
    Arguments,
    Stored,
    Synthetic,
    dtype_name,
    identity,
    leaves_of,
)

_GENERATOR = "generator = torch.Generator().manual_seed(0)"
# The loop's code has variables of its own, which an input must not hide.
_SAFE_ENDINGS = ("_ids", "_mask", "_values", "_features")


class _Repeats:
    """Names a tensor that one call passes twice where it is first made, and then uses the name."""

    def __init__(self, call: Arguments) -> None:
        self._counts = Counter(map(identity, call.leaves()))
        self._names: dict[Hashable, str] = {}

    def code(self, leaf: Any, making: str) -> str:
        if self._counts[key := identity(leaf)] < 2:
            return making
        if key in self._names:
            return self._names[key]
        self._names[key] = f"shared{len(self._names) + 1}"
        return f"({self._names[key]} := {making})"


def input_infos(call: Arguments) -> tuple[InputInfo, ...]:
    return tuple(
        InputInfo(tuple(tensor.shape), dtype_name(tensor.dtype), name)
        for name, value in call.items()
        for tensor in leaves_of(value)
    )


def input_specs(plan: Arguments) -> tuple[str, ...]:
    """Empty where some argument cannot be typed."""
    specs = [_spec(name, value) for name, value in plan.items()]
    return () if None in specs else tuple(map(str, specs))


def _spec(name: str | None, value: Any) -> InputSpec | None:
    if value is None or type(value) in (bool, int, float):
        return InputSpec("value", name, value=value)
    items = value if isinstance(value, list) else [value]
    if not items or not all(isinstance(item, LEAVES) and 0 not in item.shape for item in items):
        return None
    first = items[0]
    is_plain = isinstance(first, torch.Tensor) and first.is_floating_point()
    dtype = None if is_plain or first.dtype is None else dtype_name(first.dtype)
    shapes = tuple(tuple(item.shape) for item in items)
    if dtype not in (None, *DTYPES) or (items is value and len(shapes[0]) < 2):
        return None
    return InputSpec("list" if items is value else "tensor", name, shapes, dtype)


def planned_code(plans: list[Arguments], floating: torch.dtype) -> Workload:
    """Only the code fields of the result are filled in."""
    names = _variable_names(plans[0])
    rows = [_expressions(plan, floating) for plan in plans]
    lines = [_GENERATOR] if any(isinstance(leaf, Synthetic) for leaf in plans[-1].leaves()) else []
    targets = ", ".join(names)
    if len(plans) == 1:
        lines += [f"{name} = {value}" for name, value in zip(names, rows[0], strict=True)]
    else:
        entries = [row[0] if len(row) == 1 else f"({', '.join(row)})" for row in rows]
        lines += ["variants = [", *(f"    {entry}," for entry in entries), "]"]
        lines.append(f"{targets} = variants[0]")
    return Workload(
        setup_code="\n".join(lines),
        next_input_code=f"{targets} = variants[i % {len(plans)}]" if len(plans) > 1 else "",
        arguments_code=_arguments_code(plans[0], names),
        feedback_target_code=names[0] if names else "x",
    )


def own_code(inputs: Any, converted: torch.dtype | None) -> Workload:
    """For inputs that the model's code has left in the variable `inputs`."""
    call = Arguments.of(inputs)
    names = _variable_names(call)
    is_single = not call.kwargs and not isinstance(inputs, tuple)
    lines, repeats = [], _Repeats(call)
    for index, (name, (key, value)) in enumerate(zip(names, call.items(), strict=True)):
        source = "inputs" if is_single else f"inputs[{index if key is None else key!r}]"
        lines.append(f"{name} = {_moved(source, value, converted, repeats)}")
    return Workload(
        setup_code="\n".join(lines),
        arguments_code=_arguments_code(call, names),
        feedback_target_code=names[0] if names else "x",
    )


def _moved(source: str, value: Any, converted: torch.dtype | None, repeats: _Repeats) -> str:
    def part(path: str, item: Any) -> str:
        return _moved(source + path, item, converted, repeats)

    if isinstance(value, torch.Tensor):
        dtype = f", {converted}" * (converted is not None and value.is_floating_point())
        return repeats.code(value, f"{source}.to(device{dtype})")
    if not leaves_of(value):
        return source
    if isinstance(value, list | tuple):
        items = [part(f"[{at}]", item) for at, item in enumerate(value)]
        if hasattr(value, "_fields"):
            return f"type({source})({', '.join(items)})"
        return _sequence(value, items)
    if hasattr(value, "keys"):
        pairs = (f"{key!r}: {part(f'[{key!r}]', value[key])}" for key in value)
        return f"{{{', '.join(pairs)}}}"
    fields = (
        f"{name}={part(f'.{name}', getattr(value, name))}" for name in value.__dataclass_fields__
    )
    return f"type({source})({', '.join(fields)})"


def _expressions(plan: Arguments, floating: torch.dtype) -> list[str]:
    repeats = _Repeats(plan)

    def expression(value: Any) -> str:
        if isinstance(value, Synthetic):
            return repeats.code(value, value.code(floating))
        if isinstance(value, Stored):
            return repeats.code(value, f"{value.code}.to(device, {value.dtype_beside(floating)})")
        if isinstance(value, list | tuple):
            return _sequence(value, [expression(item) for item in value])
        if isinstance(value, dict):
            pairs = (f"{key!r}: {expression(item)}" for key, item in value.items())
            return f"{{{', '.join(pairs)}}}"
        return repr(value)

    return [expression(value) for _, value in plan.items()]


def _sequence(like: Any, items: list[str]) -> str:
    text = ", ".join(items)
    return f"[{text}]" if isinstance(like, list) else f"({text}{',' * (len(items) == 1)})"


def _is_plain_name(name: Any) -> bool:
    return isinstance(name, str) and name.isidentifier() and not keyword.iskeyword(name)


def _variable_names(call: Arguments) -> list[str]:
    items = call.items()
    return [
        str(name)
        if _is_plain_name(name) and str(name).endswith(_SAFE_ENDINGS)
        else ("x" if len(items) == 1 else f"x{index + 1}")
        for index, (name, _) in enumerate(items)
    ]


def _arguments_code(call: Arguments, names: list[str]) -> str:
    parts = []
    for variable, (key, _) in zip(names, call.items(), strict=True):
        if key is None:
            parts.append(variable)
        else:
            parts.append(
                f"{key}={variable}" if _is_plain_name(key) else f"**{{{key!r}: {variable}}}"
            )
    return ", ".join(parts)
