"""Defines what a handler of a rewritten place may give back to the script."""

import functools
import operator
from collections.abc import Callable
from typing import Any

MISS: Any = object()  # It says that a value was of no interest to the audit.
Handler = Callable[..., Any]  # It returns what the script goes on with, or MISS.
Call = functools.partial[Any]


def followed_by(call: Call, after: Callable[[Any], object]) -> Call:
    """Returns a call that also shows its result to `after`, with no Python frame around it."""

    def show(result: Any) -> Any:
        after(result)
        return result

    return functools.partial(next, map(show, map(operator.methodcaller("__call__"), [call])))
