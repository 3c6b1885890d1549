"""Holds what an audit found. docs/formats.md describes each field, as a key of its JSON."""

import functools
from dataclasses import dataclass, replace

from latencygui.records.plain import Json, from_plain, to_plain
from latencygui.records.script import LineFinding


@dataclass(frozen=True)
class SourceLine:
    line: int
    text: str


@dataclass(frozen=True)
class FileLine:
    file: str
    line: int
    text: str


@dataclass(frozen=True)
class UnpairedReading(FileLine):
    count: int


@dataclass(frozen=True)
class Basis:
    """Holds the medians of the one kind of interval that a timer's verdict rests on."""

    kind: str
    count: int
    reads_ms: float
    true_ms: float | None
    least_ms: float | None
    most_ms: float | None


@dataclass(frozen=True, kw_only=True)
class Timer:
    file: str
    start_line: int
    stop_file: str
    stop_line: int
    count: int
    reads_ms: float
    true_ms: float | None
    verdict: str
    basis: Basis
    tick_ms: float | None = None
    overhead_share: float | None = None
    intervals: dict[str, int]  # how many there were of each kind
    wrong_count: int
    clock: str | None = None
    calls: int | None = None  # of timeit, in each reading
    deferred: str | None = None  # what had not run at a stop, such as "generator"
    called_from: tuple[FileLine, ...]
    source: tuple[SourceLine, ...]

    @functools.cached_property
    def as_json(self) -> Json:
        return to_plain(self)


@dataclass(frozen=True)
class Gpu:
    id: str
    name: str


@dataclass(frozen=True)
class Audit:
    script: str
    arguments: tuple[str, ...]  # storage/privacy.py knows this and `output` by name
    ending: str  # running, finished, failed or stopped
    exit_status: int | None
    timers: tuple[Timer, ...]
    unpaired: tuple[UnpairedReading, ...]
    diff: str
    diff_folder: str | None
    devices: tuple[Gpu, ...]
    notes: tuple[str, ...]
    output: str
    findings: tuple[LineFinding, ...] = ()
    folder: str | None = None  # in which the script ran
    python: str | None = None


def from_json(values: Json) -> Audit:
    return from_plain(Audit, values)


def to_json(audit: Audit) -> Json:
    # Each timer is converted only once, since the running script waits for Python's lock meanwhile.
    timers = [timer.as_json for timer in audit.timers]
    return to_plain(replace(audit, timers=())) | {"timers": timers}
