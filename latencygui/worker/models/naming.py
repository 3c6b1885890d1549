"""The `NAME` or `NAME(literal, key=literal)` that follows a colon in a MODEL."""

from __future__ import annotations

import ast
from dataclasses import dataclass, field
from typing import Any

from latencygui.records.errors import Failure


@dataclass(frozen=True)
class Named:
    name: str
    args: tuple[Any, ...] = ()
    kwargs: dict[str, Any] = field(default_factory=dict)
    is_call: bool = False

    @property
    def arguments_code(self) -> str:
        keywords = (f"{key}={value!r}" for key, value in self.kwargs.items())
        return ", ".join([*map(repr, self.args), *keywords])

    def __str__(self) -> str:
        return f"{self.name}({self.arguments_code})" if self.args or self.kwargs else self.name


def parse_named(text: str) -> Named:
    name, bracket, rest = text.strip().partition("(")
    if not bracket:
        return Named(name)
    try:
        call = ast.parse(f"f({rest}", mode="eval").body
        if not isinstance(call, ast.Call) or not isinstance(call.func, ast.Name):
            raise ValueError("not one call")
        if any(item.arg is None for item in call.keywords):
            raise ValueError("unpacked keywords")
        args = tuple(ast.literal_eval(item) for item in call.args)
        kwargs = {str(item.arg): ast.literal_eval(item.value) for item in call.keywords}
    except (SyntaxError, ValueError, TypeError, RecursionError, MemoryError) as error:
        raise Failure(
            "usage",
            f"Cannot read the arguments in {text!r}. They must be literals, as in "
            "UNet(3, classes=21); for anything else, write a function that builds the model.",
        ) from error
    return Named(name.strip(), args, kwargs, is_call=True)
