"""Converts frozen dataclasses to and from JSON values."""

import dataclasses
import functools
import types
import typing
from typing import Any, Literal, TypeVar

T = TypeVar("T")
Json = dict[str, Any]  # only on the wire and in files

_hints = functools.cache(typing.get_type_hints)


def to_plain(record: Any) -> Json:
    """Converts a dataclass. JSON values pass through."""
    return record if isinstance(record, dict) else dataclasses.asdict(record)


def from_plain(kind: type[T], values: Any) -> T:
    """Builds a dataclass, passing over unknown keys. Anything else amiss is a TypeError."""
    if not isinstance(values, dict):
        raise TypeError(f"expected a {kind.__name__}, found {values!r}")
    hints = _hints(kind)  # type: ignore[arg-type]
    return kind(**{key: _convert(hints[key], values[key]) for key in hints.keys() & values.keys()})


@functools.cache
def _parts(hint: Any) -> tuple[Any, tuple[Any, ...]]:
    return typing.get_origin(hint), typing.get_args(hint)


def _convert(hint: Any, value: Any) -> Any:
    if type(value) is hint or hint is Any:
        return value
    if isinstance(hint, TypeVar):  # a probe's result, which only that probe can read
        hint = dict
    origin, arguments = _parts(hint)
    if origin in (types.UnionType, typing.Union):
        return None if value is None else _convert(arguments[0], value)
    if origin is tuple and isinstance(value, list | tuple):
        hints = arguments[:1] * len(value) if arguments[-1] is ... else arguments
        if len(hints) == len(value):
            return tuple(map(_convert, hints, value))
    if origin is dict and isinstance(value, dict):
        return {key: _convert(arguments[1], item) for key, item in value.items()}
    if origin is Literal and value in arguments:
        return value
    if isinstance(hint, type) and dataclasses.is_dataclass(hint):
        return from_plain(hint, value)
    if hint is float and isinstance(value, int):
        return float(value)
    if origin or not isinstance(value, hint):
        raise TypeError(f"expected {hint}, found {value!r}")
    return value
