"""Holds the options of Compare."""

import math
from dataclasses import dataclass

from latencygui.probes.compare.result import SideResult
from latencygui.records.errors import Failure
from latencygui.records.model import ModelRequest
from latencygui.records.settings import Settings


@dataclass(frozen=True)
class SideSpec:
    request: ModelRequest
    settings: Settings
    label: str  # as "Side 2"; empty where its messages need not name it
    recorded: SideResult | None = None  # set if it is a recording, and so is not measured
    name: str = ""  # the user's own, if any
    names_run: bool = False  # The user chose which run of the recording.

    def named(self, text: str) -> str:
        """Returns the text of a failure with this side's name before it."""
        return f"{self.label}, {self.request.source}: {text}" if self.label else text


@dataclass(frozen=True)
class CompareSpec:
    sides: tuple[SideSpec, ...] = ()
    seconds: float | None = None
    take_turns: bool = False
    details: bool = False
    fail_slower: float | None = None  # in percent
    child_side: SideSpec | None = None  # set only for a process that serves one side

    def __post_init__(self) -> None:
        percent = self.fail_slower
        if percent is not None and not (math.isfinite(percent) and percent >= 0):
            raise Failure("usage", f"--fail-slower must be a percentage from 0, not {percent:g}.")
