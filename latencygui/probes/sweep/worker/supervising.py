"""Gathers the points from a child, and replaces one that dies or hangs. Imports no torch."""

import contextlib
import statistics
import time
from dataclasses import dataclass, field
from typing import Any

from latencygui.probes.sweep.spec import CURVE_ENDS, name_value
from latencygui.probes.sweep.worker import curve
from latencygui.records.errors import Failure
from latencygui.records.page_faults import Usage
from latencygui.records.plain import to_plain
from latencygui.worker.probing.child import Cancelled, Child
from latencygui.worker.probing.context import ProbeContext

PUBLISH_EVERY_S = 1.0  # drawing takes a core from the model


@dataclass
class _Point:
    value: float
    state: str = "waiting"  # or measured, rejected, not-tried, or one of CURVE_ENDS
    error: str | None = None
    inputs: str | None = None
    items: int | None = None
    peak_bytes: int | None = None
    warm_ms: float | None = None  # stands in until the first round
    rounds_ms: list[float] = field(default_factory=list)
    usage: Usage = field(default_factory=Usage)

    def describe(self, budget_ms: float | None) -> curve.Point:
        latency = statistics.median(self.rounds_ms) if self.rounds_ms else self.warm_ms
        low, high = curve.median_interval(self.rounds_ms)
        point = {
            "value": self.value,
            "latency_ms": latency,
            "low": low,
            "high": high,
            "items": self.items,
            "items_per_s": self.items * 1e3 / latency if latency and self.items else None,
            "peak_bytes": self.peak_bytes,
            "error": self.error,
            "state": self.state,
            "inputs": self.inputs,
            "rounds": len(self.rounds_ms),
            "paging": self.usage.paging and to_plain(self.usage.paging),
        }
        return {**point, "budget": curve.against_budget(point, budget_ms)}


class Supervisor:
    def __init__(self, context: ProbeContext) -> None:
        self._context = context
        self._over = context.options["over"]
        self._points = {value: _Point(value) for value in context.options["values"]}
        self._about: dict[str, Any] = {"changes": "", "item": "", "notes": []}
        self._at: float | None = None  # the value that the child is working on
        self._published_at = 0.0
        self._is_bad_input = True

    def run(self) -> dict[str, Any]:
        with contextlib.suppress(Cancelled):
            while self._remaining() and not self._follow_child():
                self._publish()
        if not self._remaining():
            self._publish()
            first = next(iter(self._points.values()))
            where = name_value(self._over, first.value)
            text = f"No value could be measured. At {where}: {first.error}"
            raise Failure("needs-input" if self._is_bad_input else "model-failed", text)
        return self._data()

    def _remaining(self) -> list[float]:
        return [value for value, point in self._points.items() if point.error is None]

    def _follow_child(self) -> bool:
        """Whether it finished. If not, it has cost a value, so the restarts come to an end."""
        options = {**self._context.options, "values": self._remaining(), "is_child": True}
        self._at = None
        child = Child(self._context, "sweep", options)
        try:
            while "finished" not in (news := child.answer(self._context.progress, describe=True)):
                self._take(news)
            return bool(news["finished"])
        except Failure as failure:
            is_lost = failure.id == "timeout" or "was_killed" in failure.facts
            if not is_lost or self._at is None:
                raise
            self._note_death(self._at, failure)
            return False
        finally:
            child.close()

    def _take(self, news: dict[str, Any]) -> None:
        now = time.monotonic()
        if "at" in news:
            self._at = news["at"]
            return
        if "about" in news:
            self._about = news["about"]
        elif "warm" in news:  # also after a restart: rounds of two processes do not mix
            self._points[news["warm"]["value"]] = _Point(state="measured", **news["warm"])
        elif "lost" in news:
            self._lose(**news["lost"])
        else:
            for value, ms, usage in news["round"]:
                self._points[value].rounds_ms.append(ms)
                self._points[value].usage += Usage(**usage)
            if now - self._published_at < PUBLISH_EVERY_S:
                return
        self._publish()

    def _note_death(self, value: float, failure: Failure) -> None:
        if failure.id == "timeout":
            self._lose(value, "timed-out", failure.text)
        elif failure.facts.get("was_killed"):
            text = "Its process was killed, as the system does when it runs out of memory."
            self._lose(value, "out-of-memory", text)
        else:
            self._lose(value, "crashed", f"The model crashed. {failure.text}")

    def _lose(
        self,
        value: float,
        state: str,
        error: str,
        inputs: str | None = None,
        is_bad_input: bool = False,
    ) -> None:
        self._is_bad_input &= is_bad_input
        self._points[value] = _Point(value, state, error, inputs)
        if state in CURVE_ENDS:
            what = "ran out of memory" if state == "out-of-memory" else CURVE_ENDS[state]
            text = f"Not tried, since {name_value(self._over, value)} {what}."
            for larger in self._remaining():
                if larger > value:
                    self._points[larger] = _Point(larger, "not-tried", text)

    def _publish(self) -> None:
        self._published_at = time.monotonic()
        self._context.publish(self._data())

    def _data(self) -> dict[str, Any]:
        budget_ms = self._context.options["budget_ms"]
        points = [point.describe(budget_ms) for point in self._points.values()]
        return {
            "over": self._over,
            "points": points,
            "knee": curve.find_knee(self._over, points),
            "budget_ms": budget_ms,
            "best": curve.best_value(self._over, points),
            **self._about,
            "doubt": "",  # a sweep that cannot tell its axes asks for them
        }
