"""Takes apart and rebuilds the containers that a call's tensors may be nested in."""

import dataclasses
from collections import UserDict
from typing import Any

# This serves mappings and dataclasses, even frozen ones. It is text, since the user is shown it.
WITH_PARTS_CODE = """\
import collections
import copy

def with_parts(holder, parts):
    holder = copy.copy(holder)
    for key, part in parts.items():
        if isinstance(holder, (dict, collections.UserDict)):
            holder[key] = part
        else:
            object.__setattr__(holder, key, part)
    return holder
"""

_variables: dict[str, Any] = {}
exec(WITH_PARTS_CODE, _variables)


def is_record(value: Any) -> bool:
    """Tells whether a value is a namedtuple or a dataclass, whose parts are attributes."""
    if isinstance(value, dict | UserDict | type):
        return False
    is_named_tuple = isinstance(value, tuple) and hasattr(value, "_fields")
    return is_named_tuple or dataclasses.is_dataclass(value)


def parts_of(value: Any) -> dict[Any, Any] | None:
    """Returns a container's parts by index, key or field, and None for any other value."""
    if type(value) in (tuple, list):
        return dict(enumerate(value))
    if isinstance(value, dict | UserDict):
        return dict(value)
    if not is_record(value):
        return None
    if isinstance(value, tuple):
        return dict(value._asdict())  # type: ignore[attr-defined]
    return {each.name: getattr(value, each.name) for each in dataclasses.fields(value)}


def with_parts(value: Any, parts: dict[Any, Any]) -> Any:
    """Returns a copy of a container, of the same class, that holds these parts."""
    if isinstance(value, tuple | list):
        return type(value)(*parts.values()) if is_record(value) else type(value)(parts.values())
    return _variables["with_parts"](value, parts)
