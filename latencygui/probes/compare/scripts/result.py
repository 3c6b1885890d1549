"""Holds a script's side of a comparison, and the change of each line. The fields are JSON keys."""

from dataclasses import dataclass
from pathlib import PureWindowsPath
from typing import Literal

from latencygui.probes.watch.result import Ending, Loop

Edit = Literal["same", "moved", "edited", "only-first", "only-this"]


@dataclass(frozen=True)
class Line:
    """Holds one statement of a pass, as reached through one chain of callers."""

    file: str
    line: int
    source: str
    function: str
    part: str  # as in a watch
    parent: int | None  # an earlier line
    count: float | None  # in a pass; known only for the run that the watch ended with
    own_ms: float  # without its children
    margin_ms: float  # half its 95% interval, within this run
    calls_model: bool = False


@dataclass(frozen=True)
class ScriptSide:
    loop: Loop
    loops: tuple[Loop, ...]
    ending: Ending
    runs: int  # of the script, in the recording
    has_inspected: bool  # There were too few other passes.
    lines: tuple[Line, ...]


@dataclass(frozen=True)
class LineChange:
    """Sets a statement against its partner in the first side. Times include the rows under it."""

    file: str | None  # None where this side has no such statement
    line: int | None
    source: str | None
    count: float | None
    first_file: str | None  # None where the first side has none
    first_line: int | None
    first_source: str | None
    first_count: float | None
    part: str
    edit: Edit
    parent: int | None  # an earlier row
    first_ms: float
    this_ms: float
    verdict: Literal["faster", "slower", "inconclusive"]

    @property
    def change_ms(self) -> float:
        return self.this_ms - self.first_ms


def file_name(path: str) -> str:
    """Returns the end of a path from any system, since a recording may come from another."""
    return PureWindowsPath(path).name
