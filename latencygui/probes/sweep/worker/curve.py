"""Works out each point's interval, the knee of the curve, and the best value within a budget."""

import math
import statistics
from collections.abc import Sequence

from latencygui.probes.sweep.result import BoundedPoint, Budget, Point, measured, with_interval
from latencygui.probes.sweep.spec import LEVEL

FEWEST_ROUNDS = 6  # with fewer, even the extremes do not hold the median 95 times in 100
CLEAR = 1.25  # a change is clear, or ruled out, when the intervals put it past or within this
WOBBLE = 1.5  # the intervals of a level stretch lie within this factor
SPAN = 1.5  # values that lie closer together are level on any curve


def median_interval(values: Sequence[float]) -> tuple[float, float] | tuple[None, None]:
    """Returns an interval of 95% or more from order statistics, which one bad round cannot drag."""
    ordered, count = sorted(values), len(values)
    outside, tail = 0, 0
    while (tail := tail + math.comb(count, outside)) <= 0.025 * 2**count:
        outside += 1
    return (ordered[outside - 1], ordered[-outside]) if outside else (None, None)


def find_knee(over: str, points: Sequence[Point]) -> float | None:
    if len(bounded := with_interval(points)) < 3:
        return None
    if over == "threads":
        return _end_of_gain(bounded)
    # Throughput may still be rising at the last batch, well after the latency has bent.
    return (_end_of_gain(bounded) if over == "batch" else None) or _end_of_level(bounded)


def _end_of_gain(points: list[BoundedPoint]) -> float | None:
    """Returns the value up to which throughput clearly rises, and after which it rises little."""
    top = max(point.items_per_s for point in points)
    knee = next(point for point in points if point.items_per_s * LEVEL >= top)
    later, least = points[points.index(knee) + 1 :], knee.items / knee.high
    rose = least > CLEAR * points[0].items / points[0].low
    stays = all(point.items / point.low <= CLEAR * least for point in later)
    return knee.value if rose and stays and points[-1].value >= SPAN * knee.value else None


def _end_of_level(points: list[BoundedPoint]) -> float | None:
    """Returns the value up to which latency is clearly level, and after which it stays higher."""
    times_ms = [point.latency_ms for point in points]

    def rise(index: int) -> float:  # A level is a median, since the first point may be a stray.
        return times_ms[index] / statistics.median(times_ms[:index])

    end = next((index for index in range(1, len(points)) if rise(index) > CLEAR), 0)
    while end > 1 and rise(end - 1) > LEVEL:  # These are the start of the rise.
        end -= 1
    if end < 2:
        return None
    level, knee = points[:end], points[end - 1]
    is_level = max(point.high for point in level) <= WOBBLE * min(point.low for point in level)
    stays_higher = min(times_ms[end:]) > knee.latency_ms and points[-1].low > LEVEL * knee.high
    return (
        knee.value if is_level and stays_higher and knee.value >= SPAN * points[0].value else None
    )


def against_budget(point: Point, budget_ms: float | None) -> Budget | None:
    """Calls a point within the budget, or over it, only if its whole interval is."""
    if budget_ms is None or point.latency_ms is None:
        return None
    if point.low is None or point.high is None or point.low <= budget_ms < point.high:
        return "unsure"
    return "within" if point.high <= budget_ms else "over"


def best_value(over: str, points: Sequence[Point]) -> float | None:
    """Returns the batch of most throughput, the fewest threads, or the largest value that fits."""
    fitting = [point for point in measured(points) if point.budget == "within"]
    if not fitting:
        return None
    if over == "batch":
        return max(fitting, key=lambda point: point.items_per_s).value
    return fitting[0 if over == "threads" else -1].value
