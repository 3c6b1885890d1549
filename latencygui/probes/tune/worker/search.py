"""Sends recipes to the bench, replaces a bench that hangs or dies, and keeps the table."""

import contextlib
import math
import statistics
import time
from typing import Any

from latencygui.probes.tune.spec import BENCHMARK, Recipe, recipe_id, title
from latencygui.probes.tune.worker.plan import GRAPH, Facts, Standing, recipes
from latencygui.records.errors import Failure
from latencygui.records.plain import from_plain
from latencygui.records.speedups import compiles
from latencygui.stats.ratio import MARGIN, Ratio
from latencygui.worker.probing.child import Cancelled, Child
from latencygui.worker.probing.context import ProbeContext

Row = dict[str, Any]

LEAST_SILENCE_S = 15.0  # before a step that compiles nothing counts as hung
MOST_FINALISTS = 2
_FIGURES = (
    *("speedup", "low", "high", "verdict", "latency_ms", "original_ms", "rounds", "output_error"),
    *("one_off_ms", "peak_bytes", "reason", "code", "snippet", "paging", "original_paging"),
)


class _OutOfBudget(Exception):
    pass


class Search:
    def __init__(self, context: ProbeContext) -> None:
        self._context = context
        self._options = context.options
        self._bench: Child | None = None
        self._about: dict[str, Any] = {}  # what the first bench found of the original
        self._standing = Standing()
        self._rows: dict[Recipe, Row] = {}
        self._best: Recipe | None = None
        self._began = time.monotonic()
        self._load_s = 0.0
        self._deadline = math.inf
        self._ran_out = False

    def run(self) -> dict[str, Any]:
        try:
            self._start_bench("")
            self._load_s = time.monotonic() - self._began
            self._context.publish(self._data())
            with contextlib.suppress(_OutOfBudget):
                self._search()
            self._deadline = math.inf
            self._confirm()
        except Cancelled:
            return self._data(is_complete=False) if self._about else {}
        finally:
            self._drop_bench()
        return self._data(is_complete=True)

    def _search(self) -> None:
        standing, facts = self._standing, from_plain(Facts, self._about["facts"])
        for recipe in recipes(facts, standing, self._options["may_compile"]):
            self._deadline = self._find_deadline()
            self._ran_out = time.monotonic() + self._least_s(recipe) > self._deadline
            if self._ran_out and self._rows:
                return
            answer = self._attempt(recipe, standing.leader, "")
            standing.outcomes[recipe] = answer["outcome"]
            self._rows[recipe] = self._row(recipe, answer)
            if answer["outcome"] == "accepted" and self._takes_the_lead(recipe, answer):
                standing.leaders.append(recipe)
            self._context.publish(self._data())

    def _find_deadline(self) -> float:
        """Loading is not counted. Time is kept back to measure the leader afresh."""
        budget_s, leader = self._options["budget_s"], self._rows.get(self._standing.leader)
        final_s = self._load_s + leader["one_off_ms"] / 2e3 + 3 if leader else 0.0
        return float(self._began + self._load_s + budget_s - min(final_s, budget_s / 4))

    def _least_s(self, recipe: Recipe) -> float:
        """A compilation is not begun with less time left than the quickest one took."""
        alike = (row for each, row in self._rows.items() if compiles(each) and row["accepted"])
        return min((row["one_off_ms"] / 1e3 for row in alike), default=0.0) * compiles(recipe)

    def _takes_the_lead(self, recipe: Recipe, answer: Row) -> bool:
        """By being faster, or as fast with a step less."""
        ratio = Ratio(**answer["against_leader"])
        if recipe < self._standing.leader:
            return ratio.value < MARGIN and answer["verdict"] == "faster"
        return ratio.verdict == "faster"

    def _confirm(self) -> None:
        """The best of many readings is too good, so the leader is measured in a fresh process."""
        for recipe in self._standing.leaders[::-1][:MOST_FINALISTS]:
            self._drop_bench()
            searched = self._rows[recipe]
            # The search paid for what the compiler now finds on its disk.
            alike = (row for each, row in self._rows.items() if each | {GRAPH} == recipe | {GRAPH})
            cold_ms = max(row["one_off_ms"] or 0 for row in alike) * compiles(recipe)
            answer = self._attempt(recipe, Recipe(), "Measuring afresh: ")
            self._rows[recipe] = row = {
                **self._row(recipe, answer),
                "found_after_s": searched["found_after_s"],
                "is_fresh": True,
            }
            if row["accepted"]:
                self._set_one_off(row, max(row["one_off_ms"], cold_ms))
            if row["verdict"] == "faster":
                self._best = recipe
                return
            self._standing.leaders.remove(recipe)
            self._context.publish(self._data())

    def _attempt(self, recipe: Recipe, leader: Recipe, prefix: str) -> Row:
        label = f"{prefix}{title(recipe_id(recipe))}: "
        bench = self._bench or self._start_bench(label)
        bench.send({"recipe": list(recipe), "leader": list(leader), "is_final": bool(prefix)})
        limit_s = self._silence_s(recipe | leader)
        try:
            answer = self._wait(bench, label, limit_s)
        except Failure as failure:
            if failure.id == "worker-died" and "was_killed" not in failure.facts:
                raise  # the fault is ours, and not the candidate's
            reason = (
                f"It hung for over {limit_s:.3g} s." if failure.id == "timeout" else failure.text
            )
            answer = {"outcome": "failed", "reason": reason, "is_spent": True}
        except _OutOfBudget:
            reason = "The budget ran out before it was ready."
            self._rows[recipe] = self._row(recipe, {"outcome": "unfinished", "reason": reason})
            raise
        if answer.get("is_spent"):
            self._drop_bench()
        return answer

    def _silence_s(self, steps: Recipe) -> float:
        original, timeout_s = self._about["original"], float(self._context.timeout_s)
        if compiles(steps):
            return timeout_s
        allowed_s = (
            LEAST_SILENCE_S + (5 * original["first_call_ms"] + 100 * original["latency_ms"]) / 1e3
        )
        return float(min(timeout_s, allowed_s * (4 if BENCHMARK in steps else 1)))

    def _start_bench(self, label: str) -> Child:
        options = {"is_bench": True, "tolerance": self._options["tolerance"]}
        self._bench = Child(self._context, "tune", options)
        about = self._wait(self._bench, label, self._context.timeout_s)
        self._about = self._about or about
        return self._bench

    def _wait(self, bench: Child, label: str, silence_s: float) -> Row:
        stage, told_at = "Starting", 0.0

        def tick() -> None:
            nonlocal told_at
            now = time.monotonic()
            if now > self._deadline and self._rows:
                self._ran_out = True
                raise _OutOfBudget
            if now - told_at > 1:
                told_at, left_s = now, self._deadline - now
                left = f" ({left_s:.0f} s left)" if 0 < left_s < math.inf else ""
                self._context.progress(f"{label}{stage.lower() if label else stage}{left}")

        def note(text: str) -> None:
            nonlocal stage
            stage = text
            tick()

        return bench.answer(note, tick, describe=not self._about, timeout_s=silence_s)

    def _drop_bench(self) -> None:
        bench, self._bench = self._bench, None
        if bench:
            bench.close()

    def _row(self, recipe: Recipe, answer: Row) -> Row:
        row = {
            "id": recipe_id(recipe),
            "outcome": answer["outcome"],
            "accepted": answer["outcome"] == "accepted",
            **{key: answer.get(key) for key in _FIGURES},
            "found_after_s": time.monotonic() - self._began,
            "is_fresh": False,
        }
        self._set_one_off(row, row["one_off_ms"])
        return row

    @staticmethod
    def _set_one_off(row: Row, one_off_ms: float | None) -> None:
        row["one_off_ms"], row["repay_calls"] = one_off_ms, None
        if one_off_ms is not None and row["verdict"] == "faster":
            saved_ms = row["latency_ms"] * (row["speedup"] - 1)
            row["repay_calls"] = math.ceil(one_off_ms / saved_ms)

    def _data(self, is_complete: bool = False) -> dict[str, Any]:
        leader, original = self._standing.leader, dict(self._about["original"])
        if beside := [row["original_ms"] for row in self._rows.values() if row["accepted"]]:
            original["latency_ms"] = statistics.median(beside)
        return {
            "candidates": list(self._rows.values()),
            "best": self._best and recipe_id(self._best),
            "leader": None if is_complete or not leader else recipe_id(leader),
            "is_complete": is_complete,
            "ran_out_of_budget": self._ran_out,
            "original": original,
            "launch_bound": self._about["facts"]["is_launch_bound"],
            "check": self._about["check"],
            "tolerance": self._options["tolerance"],
            "budget_s": self._options["budget_s"],
            "load_s": self._load_s,
            "elapsed_s": time.monotonic() - self._began,
        }
