"""Tune's options, and its recipes: speed-ups, with the two settings that it also tries."""

import math
from collections.abc import Iterable
from typing import Any

from latencygui.records.errors import Failure
from latencygui.records.settings import Settings
from latencygui.records.speedups import SPEEDUPS, ordered_speedups

DEFAULT_TOLERANCE = 1e-2
DEFAULT_BUDGET_S = 180.0
BENCHMARK, THREADS = "cudnn-benchmark", "threads-"

Recipe = frozenset[str]


def probe_options(
    tolerance: float = DEFAULT_TOLERANCE,
    budget_s: float = DEFAULT_BUDGET_S,
    may_compile: bool = True,
) -> dict[str, Any]:
    if not (math.isfinite(tolerance) and tolerance >= 0):
        raise Failure("usage", f"The tolerance cannot be {tolerance:g}. Give 0 or more, as 0.01.")
    if not (math.isfinite(budget_s) and budget_s > 0):
        raise Failure("usage", f"The budget cannot be {budget_s:g}. Give seconds, more than 0.")
    return {
        "tolerance": tolerance,
        "budget_s": budget_s,
        "may_compile": may_compile,
    }


def steps_of(recipe: Iterable[str]) -> list[str]:
    steps = set(recipe)
    return [*ordered_speedups(steps & SPEEDUPS.keys()), *sorted(steps - SPEEDUPS.keys())]


def recipe_id(recipe: Iterable[str]) -> str:
    return "+".join(steps_of(recipe))


def title(name: str) -> str:
    """Of a recipe's id."""
    return " + ".join(map(_step_title, name.split("+")))


def _step_title(step: str) -> str:
    if step.startswith(THREADS):
        return "1 thread" if step == f"{THREADS}1" else f"{step.removeprefix(THREADS)} threads"
    return SPEEDUPS[step].title if step in SPEEDUPS else step.replace("-", ".")


def changes(recipe: Iterable[str], original: Settings) -> dict[str, Any]:
    """The settings under which a run uses the recipe, and no other."""
    steps = steps_of(recipe)
    counts = (int(step.removeprefix(THREADS)) for step in steps if step.startswith(THREADS))
    return {
        "speedups": tuple(step for step in steps if step in SPEEDUPS),
        "cudnn_benchmark": BENCHMARK in steps or original.cudnn_benchmark,
        "threads": next(counts, original.threads),
    }
