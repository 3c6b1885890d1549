"""Judges intervals and timers by what the host and the device did between two readings."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

SOUND, TOO_LOW, TOO_HIGH, UNKNOWN = "sound", "too-low", "too-high", "unknown"
TICK_LOW, TICK_HIGH = "tick-low", "tick-high"  # the clock stepped too coarsely
CPU_LOW, CPU_HIGH = "cpu-low", "cpu-high"  # the clock counts CPU time
DEFERRED = "deferred"  # work that was made in the interval ran after it
DISCARDED = "discarded"  # work that was made in the interval never ran
# These kinds of interval are wrong, and each gives its verdict.
WRONG = {
    **dict.fromkeys((TOO_LOW, TICK_LOW, CPU_LOW, DEFERRED, DISCARDED), TOO_LOW),
    **dict.fromkeys((TOO_HIGH, TICK_HIGH, CPU_HIGH), TOO_HIGH),
}
# These kinds of interval prove nothing.
BALANCED = "balanced"  # about as much was queued at the stop as at the start
OVERLAPPED = "overlapped"  # earlier work ran meanwhile, and we saw no wait for it
STREAMS = "streams"  # several streams or devices were busy
FOREIGN = "foreign"  # a queue that we cannot see may have been busy
UNMARKED = "unmarked"  # no event could be recorded or read
UNRUN = "unrun"  # work that was made in the interval had not run, and we did not see it run

TOLERANCE = 0.05
FLOOR_MS = 0.05  # Events and the host's clock disagree by tens of microseconds.
EMPTY_MS = 0.01  # two events with nothing between them


class Interval(NamedTuple):
    reads_ms: float
    device_ms: float  # from the end of the work queued before the start, to that before the stop
    backlog_ms: float = 0.0  # how long the earlier work went on after the start; may be infinite
    waited_ms: float = 0.0  # how much of that the script was seen to spend waiting for it


class JudgedInterval(NamedTuple):
    kind: str
    reads_ms: float
    true_ms: float | None = None
    # A stopwatch with a synchronize at each end would read between these two.
    least_ms: float | None = None
    most_ms: float | None = None
    queued_at_start: bool = False
    queued_at_stop: bool = False
    deferred: str | None = None  # what had not run, such as "generator"


def margin_ms(ms: float) -> float:
    return max(TOLERANCE * ms, FLOOR_MS)


def judge(interval: Interval) -> JudgedInterval:
    reads, device, backlog, waited = interval
    margin = margin_ms(reads)
    if backlog <= margin:
        if device > reads + margin:
            return JudgedInterval(TOO_LOW, reads, device, device, device + backlog, False, True)
        true = max(reads, device)
        return JudgedInterval(SOUND, reads, true, true, true)

    # Host time behind the earlier work is invisible to events. It may be the timed code's own
    # cost, or a wait that we did not see, so it widens the bounds and decides nothing.
    hidden = max(0.0, min(backlog, reads) - waited)
    queued_at_stop = device + backlog > reads + margin
    bounds = (device, device + hidden, True, queued_at_stop)
    if device < EMPTY_MS and queued_at_stop and waited <= margin:
        return JudgedInterval(SOUND, reads, reads, reads, reads)  # Host code ran beside a busy GPU.
    if device > reads + margin:
        return JudgedInterval(TOO_LOW, reads, device, *bounds)
    if reads > device + hidden + margin:
        return JudgedInterval(
            TOO_HIGH, reads, device if hidden <= device + FLOOR_MS else None, *bounds
        )
    if device >= reads - margin:
        return JudgedInterval(BALANCED, reads, device, *bounds)
    return JudgedInterval(OVERLAPPED, reads, None, *bounds)


def misses(reads_ms: float, passed_ms: float) -> bool:
    return abs(reads_ms - passed_ms) > margin_ms(passed_ms)


def with_reading(judged: JudgedInterval, reads_ms: float, is_cpu: bool) -> JudgedInterval:
    """Puts a coarse or CPU clock's reading into an interval that was judged by a fine clock."""
    kind = judged.kind
    if kind == SOUND and misses(reads_ms, judged.reads_ms):
        low, high = (CPU_LOW, CPU_HIGH) if is_cpu else (TICK_LOW, TICK_HIGH)
        kind = low if reads_ms < judged.reads_ms else high
    return judged._replace(kind=kind, reads_ms=reads_ms)


@dataclass
class KindTotal:
    """Sums one timer's intervals of one kind."""

    count: int = 0
    reads_ms: float = 0.0
    error_ms: float = 0.0  # the least by which they can be wrong

    def add(self, judged: JudgedInterval) -> None:
        self.count += 1
        self.reads_ms += judged.reads_ms
        if judged.least_ms is not None and judged.most_ms is not None:
            below, above = judged.least_ms - judged.reads_ms, judged.reads_ms - judged.most_ms
            self.error_ms += max(0.0, below, above)


def conclude(totals: Mapping[str, KindTotal]) -> tuple[str, str]:
    """Returns a timer's verdict, and the kind of interval that it rests on."""
    seen = {kind: total for kind, total in totals.items() if kind != UNMARKED and total.count}
    if not seen:
        return UNKNOWN, UNMARKED
    count = sum(total.count for total in seen.values())
    reads_ms = sum(total.reads_ms for total in seen.values())
    wrong = sorted((kind for kind in WRONG if kind in seen), key=lambda kind: -seen[kind].count)
    for kind in wrong:
        alike = seen[kind].count
        # Once the queue is full, a stopwatch with no synchronize reads right by accident.
        if kind == TOO_LOW and BALANCED in seen:
            alike += seen[BALANCED].count
        if 2 * alike >= count or seen[kind].error_ms > TOLERANCE * reads_ms:
            return WRONG[kind], kind
    doubts = {kind: total for kind, total in totals.items() if kind not in (SOUND, *wrong)}
    doubted = sum(total.count for total in doubts.values())
    if doubted > 2 * TOLERANCE * sum(total.count for total in totals.values()):
        return UNKNOWN, max(doubts, key=lambda kind: doubts[kind].count)
    return (SOUND, SOUND) if SOUND in seen else (WRONG[wrong[0]], wrong[0])
