"""Holds what is known of one piece of deferred work, and what it means for an interval."""

import math
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field
from typing import Any

from latencygui.probes.audit.worker.call_sites import Stack
from latencygui.probes.audit.worker.queues import QueueMark, interval_between
from latencygui.probes.audit.worker.verdict import (
    DEFERRED,
    DISCARDED,
    UNRUN,
    JudgedInterval,
    judge,
    margin_ms,
)

GENERATOR, ASYNC_GENERATOR, ITERATOR = "generator", "async generator", "lazy iterator"
COROUTINE, FUTURE = "coroutine", "future"
MOST_QUEUED_STEPS = 100  # Each holds two of our events.


@dataclass(eq=False)
class Work:
    noun: str
    get: Callable[[], Any]  # gives the script's object, or None once that is gone
    owner: Hashable  # the thread or task that made it
    made_ms: float
    is_discarded: bool  # The statement that made it kept nothing.
    was_unrun: bool = False  # at some reading
    is_over: bool = False
    # When the script first used it, and the latest reading of each stack by then.
    used_ms: float | None = None
    latest: dict[Stack, int] = field(default_factory=dict)
    ended_ms: float | None = None  # of a coroutine or a future
    steps_ms: float = 0.0  # of an iterator, where no GPU work was queued
    queued_steps: list[tuple[QueueMark, QueueMark]] = field(default_factory=list)
    is_exact: bool = True

    @property
    def is_settled(self) -> bool:
        has_ended = self.ended_ms is not None and self.used_ms is not None
        is_read = not self.queued_steps or self.queued_steps[-1][1].event is None
        return (self.is_over or has_ended) and is_read

    def add_step(self, start: QueueMark, stop: QueueMark) -> None:
        is_idle = all(mark.busy is None and not mark.doubt for mark in (start, stop))
        if not is_idle and len(self.queued_steps) < MOST_QUEUED_STEPS:
            self.queued_steps.append((start, stop))
        elif is_idle:
            self.steps_ms += stop.at_ms - start.at_ms
        else:
            self.is_exact = False

    def steps_cost(self) -> tuple[float, bool]:
        """Returns the least that an iterator's steps cost, and whether that is all."""
        cost_ms, is_exact = self.steps_ms, self.is_exact
        for start, stop in self.queued_steps:
            seen = interval_between(start, stop, stop.at_ms - start.at_ms)
            true_ms = None if isinstance(seen, str) else judge(seen).true_ms
            cost_ms, is_exact = cost_ms + (true_ms or 0.0), is_exact and true_ms is not None
        return cost_ms, is_exact


def with_deferred(
    judged: JudgedInterval, works: Sequence[Work], start: Stack, stop: Stack, stop_ms: float
) -> JudgedInterval:
    """Adds the work that was made in an interval and had not run at its stop."""
    # What a later interval of the same timer uses is counted there, as in prefetching.
    late = [w for w in works if w.used_ms and w.latest.get(start, 0) < w.latest.get(stop, 0)]
    costs = [work.steps_cost() for work in late]
    extra_ms, is_exact = sum(ms for ms, _ in costs), all(is_all for _, is_all in costs)
    spans = []
    for work in late:
        if work.noun in (COROUTINE, FUTURE):
            began_ms = stop_ms if work.noun == FUTURE else work.used_ms or stop_ms
            spans.append((began_ms, work.ended_ms or began_ms))
            is_exact &= work.ended_ms is not None
    extra_ms += _covered_ms(spans)
    if extra_ms > margin_ms(judged.reads_ms):
        least_ms = (judged.least_ms or 0.0) + extra_ms
        true_ms = judged.true_ms + extra_ms if is_exact and judged.true_ms is not None else None
        judged = judged._replace(true_ms=true_ms, least_ms=least_ms, most_ms=true_ms)
        return judged._replace(kind=DEFERRED, deferred=late[0].noun)
    # Nobody need wait for a future, and an iterator does not show whether it has run.
    unseen = [w for w in works if w.used_ms is None and w.noun not in (FUTURE, ITERATOR)]
    if unseen or not is_exact:
        work = (unseen or late)[0]
        kind = DISCARDED if work.is_discarded and work.is_over else UNRUN
        return judged._replace(kind=kind, true_ms=None, most_ms=None, deferred=work.noun)
    return judged


def _covered_ms(spans: list[tuple[float, float]]) -> float:
    """Returns the time that these spans cover, counting once where they overlap."""
    covered_ms, reached_ms = 0.0, -math.inf
    for began_ms, ended_ms in sorted(spans):
        covered_ms += max(0.0, ended_ms - max(began_ms, reached_ms))
        reached_ms = max(reached_ms, ended_ms)
    return covered_ms
