"""Finds what goes wrong when a stopwatch does not wait for the device."""

from latencygui.findings.finding import Evidence, Finding
from latencygui.stats.drain import is_plain_loop
from latencygui.text.wording import count, duration, times

SMALLEST_GAP_MS = 0.03  # A smaller gap is the cost of the events themselves.
SMALLEST_RATIO = 1.5


def async_illusion(evidence: Evidence) -> Finding | None:
    summary, cost = evidence.summary, evidence.cost_ms
    reading = summary.knee.before_ms if summary.knee else summary.timer_ms
    if summary.conditions.stopwatch_is_true or not reading or cost is None:
        return None
    if cost < SMALLEST_RATIO * reading or cost - reading < SMALLEST_GAP_MS:
        return None
    span = f" for its first {count(summary.knee.iteration, 'call')}" if summary.knee else ""
    absorbed = ""
    if (
        summary.knee is None
        and summary.conditions.is_on("cuda_events")
        and is_plain_loop(summary.conditions)
        and not summary.holds
        and (summary.pace_ms or 0) > 0.8 * cost
        and reading < cost / 2.5
    ):
        absorbed = (
            " The queue is full by now, but it is recording an event that waits for room, off the "
            "clock. With CUDA events off, the stopwatch would jump."
        )
    return Finding(
        "async-illusion",
        f"Your stopwatch reads {times(cost / reading)} too low",
        f"The stopwatch read {duration(reading)}{span}, but a call costs {evidence.cost_text}: "
        f"{times(cost / reading)} more. model(x) only queues work for {evidence.device_noun}, "
        f"and returns before it is done.{absorbed}",
        f"Call {evidence.synchronize_code} before you start and before you stop the clock.",
        {"synchronize": True},
        ((0, summary.knee.iteration),) if summary.knee else None,
    )


def queue_full(evidence: Evidence) -> Finding | None:
    knee = evidence.summary.knee
    if knee is None:
        return None
    pending = f" with {count(knee.queued, 'call')} pending" if knee.queued else ""
    return Finding(
        "queue-full",
        f"The queue filled at iteration {knee.iteration}",
        f"At iteration {knee.iteration} the stopwatch jumped from {duration(knee.before_ms)} to "
        f"{duration(knee.after_ms)}. The model did not slow down: the launch queue was full"
        f"{pending}, so each new call waits for an old one.",
        "Do not look for a leak; synchronize, and every call shows its real cost.",
        {"synchronize": True},
        ((knee.iteration, knee.iteration + 1),),
    )


def hidden_sync(evidence: Evidence) -> Finding | None:
    summary, conditions = evidence.summary, evidence.conditions
    after, reading = summary.after_ms, summary.timer_ms
    if conditions.stopwatch_is_true or after is None or reading is None:
        return None
    if conditions.settings.read_output:  # It comes first, so it does the waiting.
        line, key = "Reading the output", "read_output"
    elif conditions.is_on("empty_cache"):
        line, key = "empty_cache()", "empty_cache"
    else:
        return None
    # Freeing memory takes time of its own, so only time that the model lacks is proof of a wait.
    cost = evidence.cost_ms
    missing = after if cost is None else cost - reading
    if missing < max(SMALLEST_GAP_MS, (SMALLEST_RATIO - 1) * reading) or after < missing / 2:
        return None
    if cost is None and after < 2 * reading:
        return None
    return Finding(
        "hidden-sync",
        f"{line} is where the time went",
        f"{line} takes {duration(after)} after the stopwatch has stopped at {duration(reading)}, "
        f"because it waits for {evidence.device_noun} to finish the model. The queue never fills, "
        "so the stopwatch never jumps, but nothing got faster.",
        f"Stop the clock after {evidence.synchronize_code}, and that wait moves back to the model.",
        {key: False},
    )


def held_back(evidence: Evidence) -> Finding | None:
    holds = evidence.summary.holds
    if not holds:
        return None
    return Finding(
        "held-back",
        "We held the loop back",
        f"latencygui waited {count(holds, 'time')} between calls, outside the stopwatch, so that "
        "no more than 10 s of work could pile up, or than the run had time for.",
        "Your own loop would go on queueing until the launch queue was full.",
    )
