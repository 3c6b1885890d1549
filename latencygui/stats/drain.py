"""Works out a call's cost as time over calls, where neither the stopwatch nor events know it."""

import numpy as np

from latencygui.records.recording import Conditions, Stretch
from latencygui.records.samples import Rows
from latencygui.stats.steady import Latency, block_medians, interval, margin_of_mean


def is_plain_loop(conditions: Conditions) -> bool:
    """Tells whether the loop only calls the model. Anything else would count as its time."""
    settings = conditions.settings
    extras = (settings.idle_ms, settings.read_output, conditions.workload.changed_inputs)
    return not (any(extras) or conditions.is_on("empty_cache"))


def drain_cost(stretches: list[Stretch], rows: Rows) -> tuple[Latency, int] | None:
    """Returns the cost of a call, and the number of calls left out as warm-up."""
    usable = [item for item in stretches if item.first > 0]
    if usable and usable[0].first == 1 and _still_warming_up(usable[0], rows):
        del usable[0]
    if len(usable) > 1:
        later = usable[len(usable) // 2 :]
        late_ms = sum(item.ms for item in later) / sum(item.calls for item in later)
        while usable[0] is not later[0] and usable[0].ms > 1.15 * late_ms * usable[0].calls:
            del usable[0]
    if not usable:
        return None
    # The stub at a run's end or after a pause says more about the edges than about the model.
    usual_calls = np.quantile([item.calls for item in usable], 0.6)
    usable = [item for item in usable if item.calls >= usual_calls / 2]
    costs = np.array([item.ms / item.calls for item in usable])
    calls = sum(item.calls for item in usable)
    low = high = None
    if len(usable) < 3:
        cost = sum(item.ms for item in usable) / calls
    else:
        cost = float(np.median(costs))
        margin = margin_of_mean(block_medians(np.log(costs), min(10, len(costs))))
        low, high = interval(cost, margin, "drain")
    return Latency(cost, low, high, None, None, len(usable) < 5, "drain", calls), usable[0].first


def _still_warming_up(stretch: Stretch, rows: Rows) -> bool:
    """Tells whether a stretch's first calls held the host far longer than a call costs."""
    calls_ms = rows["call_ms"][stretch.first : stretch.first + stretch.calls]
    if len(calls_ms) < 2:
        return False
    first_half, second_half = np.array_split(calls_ms, 2)
    if first_half.mean() - second_half.mean() > 0.25 * stretch.ms / stretch.calls:
        return True
    early = calls_ms[: min(8, len(calls_ms) // 2)]
    usual_ms = (stretch.ms - early.max()) / (stretch.calls - 1)
    return bool(np.sum(early[early > 3 * usual_ms] - usual_ms) > 0.02 * stretch.ms)
