"""Describes a call's inputs to the user: as specs that can be edited, and as code."""

import keyword
from collections import Counter
from collections.abc import Hashable
from typing import Any

import torch

from latencygui.records.inputs import DTYPES, InputSpec
from latencygui.records.model import InputInfo, Workload
from latencygui.worker.runtimes.torch.inputs.arguments import (
    LEAVES,
    Arguments,
    Leaf,
    Stored,
    Stretched,
    Synthetic,
    dtype_name,
    identity,
    leaf_dtype,
    leaves_of,
)
from latencygui.worker.runtimes.torch.inputs.containers import WITH_PARTS_CODE, is_record, parts_of
from latencygui.worker.runtimes.torch.inputs.stretching import (
    NEW_IDS_CODE,
    NEW_NOISE_CODE,
    STRETCHED_CODE,
)

_GENERATOR = "generator = torch.Generator().manual_seed(0)"
# Each helper's code is listed with the calls that need it.
_HELPERS = {
    STRETCHED_CODE: ("stretched(", "new_ids(", "new_noise("),
    NEW_IDS_CODE: ("new_ids(",),
    NEW_NOISE_CODE: ("new_noise(",),
    WITH_PARTS_CODE: ("with_parts(",),
}
# The loop's code has variables of its own, which an input must not hide.
_SAFE_NAME_ENDINGS = ("_ids", "_mask", "_values", "_features")


def input_infos(call: Arguments) -> tuple[InputInfo, ...]:
    return tuple(
        InputInfo(tuple(tensor.shape), dtype_name(tensor.dtype), name)
        for name, value in call.items()
        for tensor in leaves_of(value)
    )


def input_specs(plan: Arguments) -> tuple[str, ...]:
    """Returns the inputs as --input takes them, or nothing if one of them cannot be typed."""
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


def calling_code(
    plans: list[Arguments], own_inputs: Any, floating: torch.dtype | None, own_stay: bool
) -> Workload:
    """Returns a workload that has only the code that makes and passes the inputs.

    `own_inputs` is what the model's code has left in the variable `inputs`, if the plans follow it.
    `floating` is None where its tensors keep their dtypes. With `own_stay` they keep their devices.
    """
    names = _variable_names(plans[0])
    rows = [_expressions(plan, own_inputs, floating, own_stay) for plan in plans]
    lines = [_GENERATOR] if any(isinstance(leaf, Synthetic) for leaf in plans[-1].leaves()) else []
    sources = (leaf.example if isinstance(leaf, Stretched) else leaf for leaf in plans[0].leaves())
    lines += dict.fromkeys(
        each.setup for each in sources if isinstance(each, Stored) and each.setup
    )
    text = str(rows)
    lines += [f"\n{code}" for code, calls in _HELPERS.items() if any(c in text for c in calls)]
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


def _expressions(
    plan: Arguments, own_inputs: Any, floating: torch.dtype | None, own_stay: bool
) -> list[str]:
    """Returns code for each argument. A tensor passed twice is named where it is first made."""
    counts, shared = Counter(map(identity, plan.leaves())), dict[Hashable, str]()
    is_own = own_inputs is not None

    def tensor(leaf: Any, source: str) -> str:
        if counts[key := identity(leaf)] < 2:
            return _leaf_code(leaf, source, floating, own_stay)
        if key in shared:
            return shared[key]
        shared[key] = f"shared{len(shared) + 1}"
        return f"({shared[key]} := {_leaf_code(leaf, source, floating, own_stay)})"

    def expression(value: Any, source: str) -> str:
        if isinstance(value, LEAVES):
            return tensor(value, source)
        if not leaves_of(value):  # Lengths may have been scaled.
            return source if is_own and not _is_integers(value) else repr(value)
        parts = {
            key: expression(part, f"{source}.{key}" if is_record(value) else f"{source}[{key!r}]")
            for key, part in (parts_of(value) or {}).items()
        }
        if isinstance(value, list | tuple):
            items = ", ".join(parts.values())
            if is_record(value) and is_own:
                return f"type({source})({items})"
            if isinstance(value, list):
                return f"[{items}]"
            return f"({items},)" if len(parts) == 1 else f"({items})"
        pairs = f"{{{', '.join(f'{key!r}: {code}' for key, code in parts.items())}}}"
        return pairs if type(value) is dict else f"with_parts({source}, {pairs})"

    is_single = not plan.kwargs and not isinstance(own_inputs, tuple | Arguments)
    return [
        expression(value, "inputs" if is_single else f"inputs[{at if key is None else key!r}]")
        for at, (key, value) in enumerate(plan.items())
    ]


def _leaf_code(leaf: Leaf, source: str, floating: torch.dtype | None, own_stay: bool) -> str:
    if isinstance(leaf, Synthetic):
        return leaf.code(floating or torch.float32)
    if isinstance(leaf, Stretched):
        return f"{leaf.fill}({_leaf_code(leaf.example, source, floating, own_stay)}, {leaf.shape})"
    if isinstance(leaf, Stored):
        return f"{leaf.code}.to(device, {leaf_dtype(leaf, floating)})"
    targets = [] if own_stay else ["device"]
    targets += [str(floating)] if floating is not None and leaf.is_floating_point() else []
    return f"{source}.to({', '.join(targets)})" if targets else source


def _is_integers(value: Any) -> bool:
    return all(type(each) is int for each in (value if type(value) in (list, tuple) else [value]))


def _is_plain_name(name: Any) -> bool:
    return isinstance(name, str) and name.isidentifier() and not keyword.iskeyword(name)


def _variable_names(call: Arguments) -> list[str]:
    items = call.items()
    return [
        str(name)
        if _is_plain_name(name) and str(name).endswith(_SAFE_NAME_ENDINGS)
        else ("x" if len(items) == 1 else f"x{index + 1}")
        for index, (name, _) in enumerate(items)
    ]


def _arguments_code(call: Arguments, names: list[str]) -> str:
    parts = []
    for variable, (key, _) in zip(names, call.items(), strict=True):
        if key is None:
            parts.append(variable)
        elif _is_plain_name(key):
            parts.append(f"{key}={variable}")
        else:
            parts.append(f"**{{{key!r}: {variable}}}")
    return ", ".join(parts)
