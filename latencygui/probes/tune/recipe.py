"""Names and applies a recipe: a set of steps, each a speed-up or one of two settings."""

from dataclasses import replace

from latencygui.records.settings import Settings
from latencygui.records.speedups import SPEEDUPS, ordered_speedups

BENCHMARK, THREADS = "cudnn-benchmark", "threads-"  # a count follows the second

Recipe = frozenset[str]


def recipe_id(recipe: Recipe) -> str:
    speedups, settings = recipe.intersection(SPEEDUPS), recipe.difference(SPEEDUPS)
    return "+".join([*ordered_speedups(speedups), *sorted(settings)])


def recipe_title(recipe_id: str) -> str:
    return " + ".join(map(_step_title, recipe_id.split("+")))


def _step_title(step: str) -> str:
    if step.startswith(THREADS):
        return "1 thread" if step == f"{THREADS}1" else f"{step.removeprefix(THREADS)} threads"
    return SPEEDUPS[step].title if step in SPEEDUPS else step.replace("-", ".")


def recipe_settings(recipe: Recipe, original: Settings) -> Settings:
    """Returns the settings under which a run uses this recipe, and no other."""
    counts = (int(step.removeprefix(THREADS)) for step in recipe if step.startswith(THREADS))
    return replace(
        original,
        speedups=ordered_speedups(recipe.intersection(SPEEDUPS)),
        cudnn_benchmark=BENCHMARK in recipe or original.cudnn_benchmark,
        threads=next(counts, original.threads),
    )
