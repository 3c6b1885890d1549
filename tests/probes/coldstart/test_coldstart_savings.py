import random

import pytest

from latencygui.probes.coldstart.worker.savings import judge_saving

USUAL = {"read": 500, "construct": 2000, "call": 300}


def processes(count, generator, **changes):
    means = {**USUAL, **changes}
    return [{k: generator.gauss(ms, 0.03 * ms) for k, ms in means.items()} for _ in range(count)]


@pytest.mark.parametrize(
    ("changes", "verdict", "saved", "moved"),
    [
        ({"construct": 20}, "saves", 1980, 0),
        ({"read": 10, "call": 790}, "moves", 0, 490),
        ({"read": 10, "call": 400}, "saves", 390, 100),
        ({"call": 3000}, "costs", -2700, 0),
    ],
)
def test_saved_time_is_told_from_moved_time(changes, verdict, saved, moved):
    generator = random.Random(1)
    found = judge_saving(processes(5, generator), processes(5, generator, **changes), list(USUAL))
    assert found.verdict == verdict
    assert found.saved_low_ms < saved < found.saved_high_ms
    assert found.moved_ms == pytest.approx(moved, abs=40)


@pytest.mark.parametrize(("usual", "remedy"), [(2, 2), (4, 1), (5, 3)])
def test_noise_seldom_passes_for_a_difference(usual, remedy):
    generator = random.Random(0)
    verdicts = [
        judge_saving(processes(usual, generator), processes(remedy, generator), list(USUAL)).verdict
        for _ in range(400)
    ]
    assert verdicts.count("noise") >= 0.92 * len(verdicts)


def test_one_process_gives_no_verdict():
    generator = random.Random(0)
    found = judge_saving(processes(1, generator), processes(3, generator, construct=1), list(USUAL))
    assert (found.verdict, found.saved_low_ms) == ("unknown", None)
