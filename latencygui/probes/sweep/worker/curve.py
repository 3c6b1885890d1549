"""What the points of a sweep show: each one's interval, the knee, and the best within a budget."""

import math
from collections.abc import Sequence
from typing import Any

Point = dict[str, Any]

FEWEST_ROUNDS = 6  # with fewer, even the extremes do not hold the median 95 times in 100
LEVEL = 1.1  # figures within this factor count as level
CLEAR = 1.25  # a change is clear, or ruled out, when the intervals put it past or within this
SPAN = 1.5  # values that lie closer together are level on any curve


def median_interval(values: Sequence[float]) -> tuple[float, float] | tuple[None, None]:
    """95% or more, from order statistics, so that a disturbed round cannot drag it."""
    ordered, count = sorted(values), len(values)
    outside, ways = 0, 0
    while (ways := ways + math.comb(count, outside)) <= 0.025 * 2**count:
        outside += 1
    return (ordered[outside - 1], ordered[-outside]) if outside else (None, None)


def find_knee(over: str, points: Sequence[Point]) -> float | None:
    known = [point for point in points if point["low"] is not None]
    if len(known) < 3:
        return None
    knee = _end_of_gain(known) if over in ("batch", "threads") else _end_of_level(known)
    return knee["value"] if knee else None


def _end_of_gain(points: list[Point]) -> Point | None:
    """Throughput clearly rises up to here, and clearly rises little afterwards."""
    top = max(point["items_per_s"] for point in points)
    knee = next(point for point in points if point["items_per_s"] * LEVEL >= top)
    later, least = points[points.index(knee) + 1 :], knee["items"] / knee["high"]
    rose = least > CLEAR * points[0]["items"] / points[0]["low"]
    stays = all(point["items"] / point["low"] <= CLEAR * least for point in later)
    return knee if rose and stays and points[-1]["value"] >= SPAN * knee["value"] else None


def _end_of_level(points: list[Point]) -> Point | None:
    """Latency is clearly level up to here, and stays higher afterwards."""
    first = points[0]
    level = [point for point in points if point["latency_ms"] <= LEVEL * first["latency_ms"]]
    knee = level[-1]
    if len(level) < 2 or level != points[: len(level)] or knee["value"] < SPAN * first["value"]:
        return None
    is_level = max(p["high"] for p in level) <= CLEAR * min(p["low"] for p in level)
    return knee if is_level and points[-1]["low"] > CLEAR * knee["high"] else None


def against_budget(point: Point, budget_ms: float | None) -> str | None:
    """Within or over only if the whole interval is."""
    if budget_ms is None or point["latency_ms"] is None:
        return None
    if point["low"] is None or point["low"] <= budget_ms < point["high"]:
        return "unsure"
    return "within" if point["high"] <= budget_ms else "over"


def best_value(over: str, points: Sequence[Point]) -> float | None:
    """Within the budget: the batch of most throughput, the fewest threads, else the largest."""
    fitting = [point for point in points if point["budget"] == "within"]
    if not fitting:
        return None
    if over == "batch":
        return max(fitting, key=lambda point: point["items_per_s"])["value"]
    return fitting[0 if over == "threads" else -1]["value"]
