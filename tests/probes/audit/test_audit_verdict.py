import math

import pytest

from latencygui.probes.audit.worker.timer_stats import SAMPLE_SIZE, TimerStats
from latencygui.probes.audit.worker.verdict import Interval, JudgedInterval, conclude, judge

SOUND, LOW = Interval(12, 12), Interval(1, 12)
HIGH, BALANCED = Interval(36, 12, 24, 23), Interval(12, 12, 150)
OVERLAPPED = Interval(36, 12, 24)


@pytest.mark.parametrize(
    ("interval", "kind", "true_ms"),
    [
        (SOUND, "sound", 12),
        (LOW, "too-low", 12),
        (Interval(1, 12, math.inf), "too-low", 12),
        (Interval(11.3, 12), "too-low", 12),
        (Interval(11.5, 12), "sound", 12),  # within 5%
        (Interval(0.005, 0.03), "sound", 0.03),  # below what events can tell
        (Interval(2.3, 2.3, 0.04), "sound", 2.3),  # launch-bound
        (HIGH, "too-high", 12),
        (Interval(12.5, 12, 0.5, 0.5), "sound", 12.5),  # a wait under 5%
        (OVERLAPPED, "overlapped", None),  # the same events as HIGH, but no wait was seen
        (Interval(36, 12, 24, 1), "overlapped", None),
        (Interval(24.5, 0.5, 24, 21), "too-high", None),  # 3 ms of host work were hidden
        (Interval(3, 0.002, 24), "sound", 3),  # host code beside a busy device
        (Interval(3, 1, 24), "overlapped", None),
        (BALANCED, "balanced", 12),
        (Interval(12, 12, 11, 11), "balanced", 12),  # waits for the last call, leaves its own
    ],
)
def test_an_interval_is_judged(interval, kind, true_ms):
    judged = judge(interval)
    assert (judged.kind, judged.true_ms) == (kind, true_ms)


def timer_of(*runs):
    timer = TimerStats((), ())
    for each, count in runs:
        for _ in range(count):
            timer.add(JudgedInterval(each, 1.0) if isinstance(each, str) else judge(each))
    return timer


@pytest.mark.parametrize(
    ("runs", "verdict"),
    [
        ([(LOW, 12), (BALANCED, 1000)], "too-low"),
        ([(BALANCED, 1000)], "unknown"),
        ([(SOUND, 1), (LOW, 9)], "too-low"),
        ([(HIGH, 1), (SOUND, 9)], "too-high"),  # one reading spoils the mean
        ([(HIGH, 1), (SOUND, 999)], "sound"),
        ([(LOW, 9), (HIGH, 1)], "too-low"),
        ([(SOUND, 99), (OVERLAPPED, 1)], "sound"),
        ([(SOUND, 7), (OVERLAPPED, 3)], "unknown"),
        ([(LOW, 100), ("unmarked", 900)], "too-low"),
        ([(SOUND, 100), ("unmarked", 900)], "unknown"),
        ([("unmarked", 1)], "unknown"),
    ],
)
def test_a_timer_is_concluded(runs, verdict):
    assert conclude(timer_of(*runs).totals)[0] == verdict


def test_a_timer_with_no_sound_interval_is_not_called_sound():
    # Neither kind of error is half of the intervals, and neither moves the total by 5%.
    timer = timer_of((Interval(11, 12), 9), (Interval(13, 12, 1, 1), 9), (OVERLAPPED, 1))
    verdict, kind = conclude(timer.totals)
    assert (verdict, timer.basis(kind).count) == ("too-low", 9)


def test_a_long_loop_keeps_a_bounded_and_fair_sample():
    timer = timer_of(*((Interval(float(ms), ms), 1) for ms in range(20_000)))
    assert timer.count == 20_000 and len(timer.sample.kept) == SAMPLE_SIZE
    assert timer.sample.median_reading() == pytest.approx(10_000, rel=0.15)
