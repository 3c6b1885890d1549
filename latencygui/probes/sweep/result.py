"""Holds what a sweep found. The fields are the keys of its JSON."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal, cast

from latencygui.probes.sweep.spec import Value
from latencygui.records.page_faults import Paging
from latencygui.stats.probe_tokens import TokenTimes

State = Literal[
    "waiting", "measured", "rejected", "not-tried", "out-of-memory", "crashed", "timed-out"
]
Budget = Literal["within", "unsure", "over"]
# No larger value is tried after a point in one of these states. Each comes with its words.
CURVE_ENDS = {"out-of-memory": "out of memory", "crashed": "crashed", "timed-out": "timed out"}


@dataclass(frozen=True)
class Point:
    value: Value
    latency_ms: float | None = None  # that of the warm-up, until there is a round
    low: float | None = None  # the 95% interval of the latency
    high: float | None = None
    items: int | None = None  # in one call
    items_per_s: float | None = None
    peak_bytes: int | None = None
    error: str | None = None
    state: State = "waiting"
    inputs: str | None = None
    rounds: int = 0
    paging: Paging | None = None
    budget: Budget | None = None
    generation: TokenTimes | None = None  # set if a call makes one request


class MeasuredPoint(Point):
    """Tells mypy that a point has a latency."""

    latency_ms: float
    items: int
    items_per_s: float


class BoundedPoint(MeasuredPoint):
    """Tells mypy that a point has had enough rounds for an interval."""

    low: float
    high: float


@dataclass(frozen=True)
class SweepResult:
    over: str
    points: tuple[Point, ...]
    knee: Value | None = None
    budget_ms: float | None = None
    best: Value | None = None  # within the budget
    changes: str = ""  # says how the inputs were resized
    item: str = ""  # says what counts as an item
    notes: tuple[str, ...] = ()
    doubt: str = ""  # only in older recordings: a sweep that cannot tell its axes now asks

    @property
    def generates(self) -> bool:
        return any(point.generation for point in self.points)

    @property
    def curve_end(self) -> Point | None:
        return next((point for point in self.points if point.state in CURVE_ENDS), None)


def measured(points: Iterable[Point]) -> list[MeasuredPoint]:
    return [cast(MeasuredPoint, point) for point in points if point.latency_ms is not None]


def with_interval(points: Iterable[Point]) -> list[BoundedPoint]:
    return [cast(BoundedPoint, point) for point in points if point.low is not None]
