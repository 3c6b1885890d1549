"""Sends recipes to the bench, a child, and replaces one that hangs or dies. Imports no torch."""

import math
import shutil
import statistics
import time
from dataclasses import replace
from pathlib import Path

from latencygui.probes.tune.recipe import BENCHMARK, Recipe, recipe_id, recipe_title
from latencygui.probes.tune.result import Candidate, TuneResult, is_accepted
from latencygui.probes.tune.spec import TuneSpec
from latencygui.probes.tune.worker.orders import Attempt, Baseline, Order, WinnersFiles
from latencygui.probes.tune.worker.plan import GRAPH, Standing, recipes
from latencygui.probes.tune.worker.request_plan import NO_CUDNN, request_recipes
from latencygui.protocol.file_messages import file_messages
from latencygui.records.errors import Failure
from latencygui.records.export_code import PACKAGE
from latencygui.records.plain import Json, from_plain
from latencygui.records.speedups import compiles, exports
from latencygui.stats.ratio import MARGIN
from latencygui.worker.probing.child import Cancelled, Child
from latencygui.worker.probing.context import ProbeContext

LEAST_SILENCE_S = 15.0  # before a step that compiles nothing counts as hung
USUAL_FINALISTS = 2
HOPELESS = 0.33  # A speed-up below this is an emulation, which no other step can make up for.


def takes_the_lead(recipe: Recipe, leader: Recipe, attempt: Attempt) -> bool:
    """Tells whether a recipe is faster than the leader, or as fast with a step less."""
    if (ratio := attempt.against_leader) is None:
        return False
    # Without a graph, leaving cuDNN out pays at each new length, which one prompt cannot show.
    if recipe < leader or (recipe - leader == {NO_CUDNN} and GRAPH not in leader):
        return ratio.value < MARGIN and attempt.candidate.verdict == "faster"
    return ratio.verdict == "faster"


def finalists(leaders: list[Recipe], rows: dict[Recipe, Candidate]) -> list[Recipe]:
    """Returns the recipes to measure afresh, in order, until one holds."""
    faster = (recipe for recipe, each in rows.items() if each.verdict == "faster")
    others = sorted(faster, key=lambda recipe: -(rows[recipe].low or 0))
    ranked = list(dict.fromkeys([*reversed(leaders), *others]))
    best, rest = ranked[:USUAL_FINALISTS], ranked[USUAL_FINALISTS:]
    # A step that they share may be what fails, as more threads do once the machine is busy.
    return best + [each for each in rest if not each.intersection(*best)][:1]


class _OutOfBudget(Exception):
    pass


def _unfinished(name: str, reason: str) -> Attempt:
    return Attempt(Candidate(name, "unfinished", reason=reason), needs_new_bench=True)


class Search:
    def __init__(self, context: ProbeContext, spec: TuneSpec, folder: Path) -> None:
        self._context, self._spec, self._folder = context, spec, folder
        self._bench: Child | None = None
        self._baseline: Baseline | None = None  # from the first bench
        self._standing = Standing()
        self._candidates: dict[Recipe, Candidate] = {}
        self._began = time.monotonic()
        self._load_s = 0.0
        self._deadline = math.inf
        self._ran_out = False
        self._files: WinnersFiles | None = None

    def run(self) -> TuneResult | None:
        try:
            self._start_bench("")
            self._load_s = time.monotonic() - self._began
            self._context.publish(self._result())
            self._search()
            self._deadline = math.inf
            self._confirm_leader()
        except Cancelled:
            return self._result() if self._baseline else None
        finally:
            self._close_bench()
        self._context.publish(result := self._result(is_complete=True))
        self._send_files()
        return result

    def _search(self) -> None:
        assert self._baseline
        standing, facts = self._standing, self._baseline.facts
        plan = request_recipes if facts.decoder else recipes
        for recipe in plan(facts, standing, self._spec.may_compile):
            self._deadline = self._find_deadline()
            if self._candidates and time.monotonic() + self._least_s(recipe) > self._deadline:
                self._leave_out(recipe)
                continue
            has_tried_one = any(each.outcome != "dropped" for each in self._candidates.values())
            if not (has_tried_one or compiles(recipe) or exports(recipe)):
                self._deadline = math.inf  # Otherwise a slow model would get no figure at all.
            attempt = self._attempt(recipe, standing.leader, is_final=False)
            self._record(recipe, attempt.candidate)
            standing.outcomes[recipe] = attempt.candidate.outcome
            if is_accepted(attempt.candidate) and attempt.candidate.high < HOPELESS:
                standing.far_slower.add(recipe)
            if takes_the_lead(recipe, standing.leader, attempt):
                standing.leaders.append(recipe)
            else:
                shutil.rmtree(self._folder / recipe_id(recipe), ignore_errors=True)
            self._context.publish(self._result())

    def _leave_out(self, recipe: Recipe) -> None:
        """Gives a recipe that there is no time for a row, if it has a step that no other has."""
        self._ran_out, self._standing.outcomes[recipe] = True, "unfinished"
        if recipe.difference(*self._candidates):
            reason = "The budget left no time to try it."
            self._record(recipe, Candidate(recipe_id(recipe), "unfinished", reason=reason))

    def _find_deadline(self) -> float:
        """Returns the search's end, not counting loading, and with time to confirm the leader."""
        budget_s, leader = self._spec.budget_s, self._candidates.get(self._standing.leader)
        final_s = 0.0
        if is_accepted(leader):  # An export is only loaded again, and the compiler has a cache.
            final_s = self._load_s + (leader.load_ms or leader.one_off_ms / 2) / 1e3 + 3
        return self._began + self._load_s + budget_s - min(final_s, budget_s / 4)

    def _least_s(self, recipe: Recipe) -> float:
        """Returns the least time for a recipe: if it compiles, the quickest compilation so far."""
        if not (compiles(recipe) or PACKAGE in recipe):
            return 0.0
        compiled = (candidate for each, candidate in self._candidates.items() if compiles(each))
        return min((each.one_off_ms / 1e3 for each in filter(is_accepted, compiled)), default=0.0)

    def _confirm_leader(self) -> None:
        """Measures the leader in a fresh process, since the best of many readings is too good."""
        leaders = self._standing.leaders
        for recipe in finalists(leaders, self._candidates):
            self._close_bench()
            attempt = self._attempt(recipe, Recipe(), is_final=True)
            fresh, earlier = attempt.candidate, self._candidates[recipe]
            if is_accepted(fresh) and earlier.build_ms:  # It has loaded what the search built.
                total_ms = earlier.build_ms + (fresh.load_ms or 0)
                fresh = replace(fresh, build_ms=earlier.build_ms, one_off_ms=total_ms)
            if is_accepted(fresh) and compiles(recipe):
                # The search paid for what the compiler now finds on its disk.
                alike = (each for each in self._candidates if each | {GRAPH} == recipe | {GRAPH})
                cold_ms = max(self._candidates[each].one_off_ms or 0 for each in alike)
                fresh = replace(fresh, one_off_ms=max(fresh.one_off_ms, cold_ms))
            self._record(recipe, replace(fresh, is_fresh=True, search_speedup=earlier.speedup))
            if fresh.verdict == "faster":
                self._files = attempt.files
                return
            leaders[:] = (each for each in leaders if each != recipe)
            self._context.publish(self._result())

    def _send_files(self) -> None:
        for name, path in self._files.paths.items() if self._files else ():
            self._context.progress(f"Keeping {name}")
            for message in file_messages(name, Path(path)):
                self._context.pulse.beat()
                self._context.send(message)

    def _attempt(self, recipe: Recipe, leader: Recipe, is_final: bool) -> Attempt:
        name = recipe_id(recipe)
        label = f"{'Measuring afresh: ' if is_final else ''}{recipe_title(name)}: "
        assert self._baseline
        floor_ms, limit_s = self._baseline.original.floor_ms, self._silence_limit_s(recipe | leader)
        try:
            bench = self._bench or self._start_bench(label)
        except _OutOfBudget:
            return _unfinished(name, "The budget left no time to try it.")
        bench.send(Order(tuple(recipe), tuple(leader), is_final, floor_ms, str(self._folder)))
        try:
            attempt = from_plain(Attempt, self._wait(bench, label, limit_s))
        except Failure as error:
            if error.id == "worker-died" and "was_killed" not in error.facts:
                raise  # the fault is ours, and not the candidate's
            has_hung = error.id == "timeout" and not (compiles(recipe) or exports(recipe))
            reason = f"It hung for over {limit_s:.3g} s." if has_hung else error.text
            attempt = Attempt(Candidate(name, "failed", reason=reason), needs_new_bench=True)
        except _OutOfBudget:
            attempt = _unfinished(name, "The budget ran out before it was ready.")
        if attempt.needs_new_bench:
            self._close_bench()
        return attempt

    def _silence_limit_s(self, steps: Recipe) -> float:
        assert self._baseline
        original, timeout_s = self._baseline.original, self._context.timeout_s
        if compiles(steps) or exports(steps):
            return timeout_s
        allowed_s = LEAST_SILENCE_S + (5 * original.first_call_ms + 100 * original.latency_ms) / 1e3
        return min(timeout_s, 4 * allowed_s if BENCHMARK in steps else allowed_s)

    def _start_bench(self, label: str) -> Child:
        self._bench = Child(self._context, "tune", replace(self._spec, is_child=True))
        baseline = from_plain(Baseline, self._wait(self._bench, label, self._context.timeout_s))
        self._baseline = self._baseline or baseline
        return self._bench

    def _wait(self, bench: Child, label: str, limit_s: float) -> Json:
        """Waits for the bench's answer, and shows its stage and the time left once a second."""
        stage, told_at = "Starting", 0.0

        def tick(new_stage: str = "") -> None:
            nonlocal stage, told_at
            stage, now = new_stage or stage, time.monotonic()
            if now > self._deadline:
                self._ran_out = True
                raise _OutOfBudget
            if now - told_at > 1:
                told_at, left_s = now, self._deadline - now
                left = f" ({left_s:.0f} s left)" if 0 < left_s < math.inf else ""
                self._context.progress(f"{label}{stage.lower() if label else stage}{left}")

        return bench.answer(tick, tick, describe=not self._baseline, timeout_s=limit_s)

    def _close_bench(self) -> None:
        bench, self._bench = self._bench, None
        if bench:
            bench.close()

    def _record(self, recipe: Recipe, candidate: Candidate) -> None:
        """Keeps the candidate. One that is measured afresh keeps the time of its first finding."""
        earlier, calls = self._candidates.get(recipe), None
        after_s = earlier.found_after_s if earlier else time.monotonic() - self._began
        if is_accepted(candidate) and candidate.verdict == "faster":
            saved_ms = candidate.latency_ms * (candidate.speedup - 1)
            calls = math.ceil(candidate.one_off_ms / saved_ms)
        self._candidates[recipe] = replace(candidate, found_after_s=after_s, repay_calls=calls)

    def _result(self, is_complete: bool = False) -> TuneResult:
        assert self._baseline
        candidates, original = tuple(self._candidates.values()), self._baseline.original
        if beside_ms := [each.original_ms for each in candidates if is_accepted(each)]:
            original = replace(original, latency_ms=statistics.median(beside_ms))
        if tokens_ms := [each.original_token_ms for each in candidates if each.original_token_ms]:
            original = replace(original, token_ms=statistics.median(tokens_ms))
        confirmed = (each.id for each in candidates if each.is_fresh and each.verdict == "faster")
        leader = self._standing.leader
        return TuneResult(
            candidates=candidates,
            best=next(confirmed, None),
            leader=None if is_complete or not leader else recipe_id(leader),
            is_complete=is_complete,
            ran_out_of_budget=self._ran_out,
            original=original,
            launch_bound=self._baseline.facts.is_launch_bound,
            check=self._baseline.check,
            tolerance=self._spec.tolerance,
            budget_s=self._spec.budget_s,
            load_s=self._load_s,
            elapsed_s=time.monotonic() - self._began,
            outside_paths=self._files.outside_paths if self._files else (),
        )
