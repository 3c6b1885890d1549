"""Holds what a watch found. docs/formats.md describes each field, as a key of its JSON.

The passes themselves are the samples of the recording's runs, and their statements are its spans.
"""

from dataclasses import dataclass
from typing import Literal

from latencygui.probes.watch.spec import Toggles
from latencygui.records.plain import Json, from_plain
from latencygui.records.script import LineFinding
from latencygui.stats.tokens import Tokens

Ending = Literal["running", "finished", "failed", "stopped"]


@dataclass(frozen=True)
class Loop:
    """Describes a loop or a function that can be the pass, or the whole script as one pass."""

    file: str
    line: int
    kind: Literal["loop", "function", "script"]
    source: str
    passes: int
    total_ms: float


@dataclass(frozen=True)
class Statement:
    """Holds one statement's figures for a steady pass. They include its children's."""

    file: str
    line: int
    last_line: int  # of the statement, or of the header of one that has a body
    source: str  # on one line
    parent: int | None  # an earlier statement
    function: str  # the one that it stands in; empty at a file's top level
    span: int  # its number in the spans of the runs
    count: float
    host_ms: float
    cost_ms: float | None
    p99_ms: float | None
    calls_model: bool = False
    part: Literal["statement", "fetch", "empty_cache"] = "statement"  # The last is the toggle's.


@dataclass(frozen=True)
class Excerpt:
    """Holds consecutive lines of a file, as they were when the script ran."""

    file: str
    first_line: int
    lines: tuple[str, ...]


@dataclass(frozen=True)
class Budget:
    fps: float
    ms: float
    missed: float | None  # the share of steady passes that took longer


@dataclass(frozen=True)
class Generation:
    """Holds the token figures of a line that calls `generate()`, but for its first request."""

    file: str
    line: int
    requests: int
    tokens: Tokens
    copy_rate: float | None  # known once the script has ended


@dataclass(frozen=True, kw_only=True)
class Watch:
    script: str
    is_module: bool
    arguments: tuple[str, ...]  # storage/privacy.py knows this and `output` by name
    folder: str
    ending: Ending
    exit_status: int | None
    loop: Loop | None  # the pass; None until one has ended
    loops: tuple[Loop, ...]  # the longest first, but large loops before functions
    run: int | None  # whose steady passes the figures are of
    steady_passes: int
    pass_ms: float | None  # None if the cost is unknown
    pass_host_ms: float | None
    interval_ms: tuple[float, float] | None  # 95%, of `pass_ms`
    statements: tuple[Statement, ...]  # each after its parent, in the order of the source
    excerpts: tuple[Excerpt, ...]  # of the pass, and of each function that it opens into
    findings: tuple[LineFinding, ...]
    generations: tuple[Generation, ...] = ()
    budget: Budget | None
    toggles: Toggles
    inert: dict[str, str]  # the card's toggles that cannot work now, each with its reason
    notes: tuple[str, ...]
    output: str


def from_json(values: Json) -> Watch:
    watch = from_plain(Watch, values)
    for index, statement in enumerate(watch.statements):
        if statement.parent is not None and not 0 <= statement.parent < index:
            raise ValueError(f"statement {index} has no such parent")
    return watch
