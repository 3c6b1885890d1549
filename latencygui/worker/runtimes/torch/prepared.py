"""Holds a model that is ready to be called."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from latencygui.records.model import Workload


@dataclass
class Prepared:
    call: Callable[..., Any]  # the module or function itself: a wrapper would be timed with it
    variants: list[tuple[tuple[Any, ...], dict[str, Any]]]
    workload: Workload
    decode: Callable[[Any], str | None] | None = None  # gives the text of a request's output
