"""Holds a model that is ready to be called."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from latencygui.records.generation import GeneratedText
from latencygui.records.model import Workload


@dataclass
class Prepared:
    call: Callable[..., Any]  # the module or function itself: a wrapper would be timed with it
    variants: list[tuple[tuple[Any, ...], dict[str, Any]]]
    workload: Workload
    decode: Callable[[Any], GeneratedText | None] | None = None  # gives a request's text
    notes: tuple[str, ...] = ()  # on this run, beside those on the model
