"""Gathers the points from a child, and replaces a child that dies or hangs. It imports no torch."""

import contextlib
import statistics
import time
from dataclasses import dataclass, replace
from typing import Literal

from latencygui.probes.sweep.result import CURVE_ENDS, Point, SweepResult
from latencygui.probes.sweep.spec import SweepSpec, Value, name_value
from latencygui.probes.sweep.worker import curve
from latencygui.records.errors import Failure
from latencygui.records.page_faults import Usage
from latencygui.records.plain import from_plain
from latencygui.stats.probe_tokens import TimedTokens, summarize_turns
from latencygui.worker.probing.child import Cancelled, Child
from latencygui.worker.probing.context import ProbeContext

PUBLISH_EVERY_S = 1.0  # drawing takes a core from the model


@dataclass(frozen=True)
class Turn:
    """Holds what one value's calls took in one round."""

    value: Value
    median_ms: float
    usage: Usage
    tokens: TimedTokens | None = None


@dataclass(frozen=True)
class News:
    """Carries one piece of news from the child."""

    working_on: Value | None = None  # the value to blame, should the child die
    outline: SweepResult | None = None  # its sentences, with no points
    point: Point | None = None  # one that is now warm, or has failed
    is_bad_input: bool = False  # why that point failed
    round: tuple[Turn, ...] = ()
    ending: Literal["finished", "device-lost"] | None = None


class Supervisor:
    def __init__(self, context: ProbeContext, spec: SweepSpec) -> None:
        self._context = context
        self._spec = spec
        self._outline = SweepResult(spec.over, ())
        self._points = {value: Point(value) for value in spec.values}
        self._turns: dict[Value, list[Turn]] = {value: [] for value in spec.values}
        self._published_at = 0.0
        self._only_inputs_failed = True

    def run(self) -> SweepResult:
        with contextlib.suppress(Cancelled):
            while self._remaining() and not self._follow_child():
                self._publish()
        if not self._remaining():
            self._publish()
            first = self._points[self._spec.values[0]]
            where = name_value(self._spec.over, first.value)
            text = f"No value could be measured. At {where}: {first.error}"
            raise Failure("needs-input" if self._only_inputs_failed else "model-failed", text)
        return self._result()

    def _remaining(self) -> tuple[Value, ...]:
        return tuple(value for value, point in self._points.items() if point.error is None)

    def _follow_child(self) -> bool:
        """Runs a new child, and tells whether it finished. One that did not has cost a value."""
        spec, working_on = replace(self._spec, values=self._remaining(), is_child=True), None
        with contextlib.closing(Child(self._context, "sweep", spec)) as child:
            try:
                while True:
                    news = from_plain(News, child.answer(self._context.progress, describe=True))
                    if news.ending:
                        return news.ending == "finished"
                    if news.working_on is None:
                        self._take(news)
                    else:
                        working_on = news.working_on
            except Failure as failure:
                is_lost = failure.id == "timeout" or "was_killed" in failure.facts
                if not is_lost or working_on is None:
                    raise
                self._set_point(_fatal_point(working_on, failure))
                return False

    def _take(self, news: News) -> None:
        self._outline = news.outline or self._outline
        if news.point:
            self._set_point(news.point, news.is_bad_input)
        for turn in news.round:
            self._turns[turn.value].append(turn)
        if not news.round or time.monotonic() - self._published_at >= PUBLISH_EVERY_S:
            self._publish()

    def _set_point(self, point: Point, is_bad_input: bool = False) -> None:
        self._points[point.value] = point
        self._turns[point.value] = []  # after a restart, rounds of two processes must not mix
        if point.state not in ("measured", "not-tried"):
            self._only_inputs_failed &= is_bad_input
        if point.state in CURVE_ENDS:
            is_memory = point.state == "out-of-memory"
            what = "ran out of memory" if is_memory else CURVE_ENDS[point.state]
            text = f"Not tried, since {name_value(self._spec.over, point.value)} {what}."
            for value in self._remaining():
                if value > point.value:
                    self._set_point(Point(value, state="not-tried", error=text))

    def _publish(self) -> None:
        self._published_at = time.monotonic()
        self._context.publish(self._result())

    def _result(self) -> SweepResult:
        over, budget_ms = self._spec.over, self._spec.budget_ms
        points = tuple(map(self._with_figures, self._points.values()))
        knee, best = curve.find_knee(over, points), curve.best_value(over, points)
        return replace(self._outline, points=points, knee=knee, budget_ms=budget_ms, best=best)

    def _with_figures(self, point: Point) -> Point:
        turns = self._turns[point.value]
        rounds_ms = [turn.median_ms for turn in turns]
        latency_ms = statistics.median(rounds_ms) if rounds_ms else point.latency_ms
        low, high = curve.median_interval(rounds_ms)
        point = replace(
            point,
            latency_ms=latency_ms,
            low=low,
            high=high,
            items_per_s=point.items * 1e3 / latency_ms if latency_ms and point.items else None,
            rounds=len(turns),
            paging=sum((turn.usage for turn in turns), Usage()).paging,
            generation=summarize_turns([turn.tokens for turn in turns]) or point.generation,
        )
        return replace(point, budget=curve.against_budget(point, self._spec.budget_ms))


def _fatal_point(value: Value, failure: Failure) -> Point:
    """Returns the point of the value at which the child hung or died."""
    if failure.id == "timeout":
        return Point(value, state="timed-out", error=failure.text)
    if failure.facts["was_killed"]:
        text = "Its process was killed, as the system does when it runs out of memory."
        return Point(value, state="out-of-memory", error=text)
    return Point(value, state="crashed", error=f"The model crashed. {failure.text}")
