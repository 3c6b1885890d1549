"""Frozen dataclasses to and from JSON values."""

from __future__ import annotations

import dataclasses
import functools
import types
import typing
from typing import Any, TypeVar

T = TypeVar("T")

_hints = functools.cache(typing.get_type_hints)


def to_plain(record: Any) -> dict[str, Any]:
    return dataclasses.asdict(record)


def from_plain(kind: type[T], values: Any) -> T:
    """Unknown keys are ignored and absent ones take their default; wrong types raise TypeError."""
    if not isinstance(values, dict):
        raise TypeError(f"expected a {kind.__name__}, found {values!r}")
    hints = _hints(kind)  # type: ignore[arg-type]
    return kind(**{key: _convert(hints[key], values[key]) for key in hints.keys() & values.keys()})


def _convert(hint: Any, value: Any) -> Any:
    origin, arguments = typing.get_origin(hint), typing.get_args(hint)
    if origin in (types.UnionType, typing.Union):
        return None if value is None else _convert(arguments[0], value)
    if origin is tuple and isinstance(value, list | tuple):
        return tuple(_convert(arguments[0], item) for item in value)
    if isinstance(hint, type) and dataclasses.is_dataclass(hint):
        return from_plain(hint, value)
    if hint is float and isinstance(value, int):
        return float(value)
    if origin is tuple or not isinstance(value, origin or hint):
        raise TypeError(f"expected {hint}, found {value!r}")
    return value
