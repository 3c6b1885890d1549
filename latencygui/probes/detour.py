"""Lets a probe have part of its work done on another machine, before its own worker starts."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Protocol, runtime_checkable

from latencygui.records.place import Place
from latencygui.records.plain import Json


@dataclass(frozen=True)
class Detour:
    place: Place
    options: Any  # for the same probe, there
    finish: Callable[[Json], Any]  # takes its result, and returns the options to go on with


@runtime_checkable
class TakesDetours(Protocol):
    def next_detour(self) -> Detour | None: ...
