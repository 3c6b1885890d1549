"""Holds the options of Compare."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace

from latencygui.probes.compare.result import CompareResult, SideResult
from latencygui.probes.detour import Detour
from latencygui.records.errors import Failure
from latencygui.records.model import ModelRequest
from latencygui.records.place import Place
from latencygui.records.plain import Json, from_plain
from latencygui.records.settings import Settings

# The rounds always synchronize, and do nothing else between calls.
FIXED_IN_ROUNDS = ("synchronize", "cuda_events", "empty_cache", "read_output")


@dataclass(frozen=True)
class SideSpec:
    request: ModelRequest
    settings: Settings
    label: str  # as "Side 2"; empty where its messages need not name it
    recorded: SideResult | None = None  # set for a recording, and once it was measured elsewhere
    name: str = ""  # the user's own, if any
    names_run: bool = False  # The user chose which run of the recording.
    place: Place | None = None  # set if it is not that of the comparison's own worker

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
    notes: tuple[str, ...] = ()  # from measuring sides elsewhere
    child_side: SideSpec | None = None  # set only for a process that serves one side

    def __post_init__(self) -> None:
        percent = self.fail_slower
        if percent is not None and not (math.isfinite(percent) and percent >= 0):
            raise Failure("usage", f"--fail-slower must be a percentage from 0, not {percent:g}.")

    def next_detour(self) -> Detour | None:
        """Has the next side that belongs elsewhere measured there, alone."""
        index, side = next((each for each in enumerate(self.sides) if each[1].place), (0, None))
        if not (side and side.place):
            return None
        there = replace(side, place=None)

        def finish(data: Json) -> CompareSpec:
            found = from_plain(CompareResult, data)
            done = replace(there, recorded=replace(found.sides[0], was_elsewhere=True))
            sides = (*self.sides[:index], done, *self.sides[index + 1 :])
            return replace(self, sides=sides, notes=self.notes + found.notes)

        return Detour(side.place, CompareSpec((there,), self.seconds, details=self.details), finish)
