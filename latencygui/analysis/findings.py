"""Small rules, each of which explains one observation with the run's own figures."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from latencygui.analysis.summary import Summary
from latencygui.records.wording import count, duration, times

SMALLEST_GAP_MS = 0.03  # below this, a gap is the cost of the events themselves
SMALLEST_RATIO = 1.5


@dataclass(frozen=True)
class Finding:
    id: str
    title: str
    seen: str  # the observation and its cause
    advice: str  # the next step
    try_it: dict[str, Any] = field(default_factory=dict)  # settings that put it to the test

    @property
    def text(self) -> str:
        return f"{self.seen} {self.advice}"


@dataclass(frozen=True)
class Evidence:
    summary: Summary
    reference: Summary | None  # the run that knows the cost, if any does

    @property
    def cost_ms(self) -> float | None:
        return self.reference.latency.median if self.reference and self.reference.latency else None

    @property
    def cost_text(self) -> str:
        borrowed = self.reference and self.reference.number != self.summary.number
        origin = f" (from run {self.reference.number})" if self.reference and borrowed else ""
        return duration(self.cost_ms) + origin

    @property
    def device(self) -> str:
        return "the emulated queue" if self.summary.conditions.device.emulated else "the GPU"

    @property
    def wait_line(self) -> str:
        kind = self.summary.conditions.device.kind
        return f"torch.{kind if kind in ('mps', 'xpu') else 'cuda'}.synchronize()"


def async_illusion(evidence: Evidence) -> Finding | None:
    summary, cost = evidence.summary, evidence.cost_ms
    reading = summary.knee.before_ms if summary.knee else summary.timer_ms
    if summary.conditions.stopwatch_is_true or not reading or cost is None:
        return None
    if cost < SMALLEST_RATIO * reading or cost - reading < SMALLEST_GAP_MS:
        return None
    span = f" for its first {count(summary.knee.iteration, 'call')}" if summary.knee else ""
    return Finding(
        "async-illusion",
        f"Your stopwatch reads {times(cost / reading)} too low",
        f"The stopwatch read {duration(reading)}{span}, but a call costs {evidence.cost_text}: "
        f"{times(cost / reading)} more. model(x) only queues work for {evidence.device}, and "
        "returns before it is done.",
        f"Call {evidence.wait_line} before you start and before you stop the clock.",
        {"synchronize": True},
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
    )


def hidden_sync(evidence: Evidence) -> Finding | None:
    summary, conditions = evidence.summary, evidence.summary.conditions
    after, reading = summary.after_ms, summary.timer_ms
    if conditions.stopwatch_is_true or after is None or reading is None:
        return None
    if conditions.settings.read_output:  # it comes first, so it does the waiting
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
        f"because it waits for {evidence.device} to finish the model. The queue never fills, so "
        "the stopwatch never jumps, but nothing got faster.",
        f"Stop the clock after {evidence.wait_line}, and that wait moves back to the model.",
        {key: False},
    )


def first_call(evidence: Evidence) -> Finding | None:
    first = _slow_first_call_ms(evidence)
    conditions = evidence.summary.conditions
    if not conditions.cold or first is None or evidence.cost_ms is None:
        return None
    causes = "allocates memory and sets up its operators"
    if conditions.device.kind == "cuda":
        tuning = "times cuDNN's algorithms" if conditions.is_on("cudnn_benchmark") else "plans"
        causes = f"loads libraries and kernels, allocates memory and {tuning} for each layer"
    return Finding(
        "first-call",
        f"The first call took {duration(first)}",
        f"The first call took {duration(first)}, {times(first / evidence.cost_ms)} the steady "
        f"{evidence.cost_text}. It {causes}, once.",
        "Leave it out of a benchmark; in a service, make one call at start-up.",
    )


def new_thread(evidence: Evidence) -> Finding | None:
    first = _slow_first_call_ms(evidence)
    conditions = evidence.summary.conditions
    if not conditions.new_thread or conditions.cold or first is None:
        return None
    cause = "planned each layer again"
    if conditions.is_on("cudnn_benchmark"):
        cause = "timed its algorithms for each layer"
    return Finding(
        "new-thread",
        f"This run's first call took {duration(first)}",
        f"cuDNN keeps its plans per thread, so we moved the loop to a fresh one. There cuDNN "
        f"{cause}: {duration(first)}, against {evidence.cost_text} afterwards. The thread's own "
        "set-up is part of that, and is our cost, not yours.",
        "In your own code, set cudnn.benchmark before the first call: later it changes nothing.",
    )


def held_back(evidence: Evidence) -> Finding | None:
    holds = evidence.summary.holds
    if not holds:
        return None
    return Finding(
        "held-back",
        "We held the loop back",
        f"latencygui waited {count(holds, 'time')} between calls, outside the stopwatch, so that "
        "no more than 10 s of work could pile up.",
        "Your own loop would go on queueing until the launch queue was full.",
    )


def _slow_first_call_ms(evidence: Evidence) -> float | None:
    summary, cost = evidence.summary, evidence.cost_ms
    first = max(summary.first_call_ms or 0.0, summary.first_call_true_ms or 0.0)
    return first if cost and first > max(2 * cost, cost + 1) else None


RULES: tuple[Callable[[Evidence], Finding | None], ...] = (
    async_illusion,
    queue_full,
    hidden_sync,
    first_call,
    new_thread,
    held_back,
)
