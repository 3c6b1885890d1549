import random
from dataclasses import replace

import pytest

from latencygui.probes.sweep import present as sweep
from latencygui.probes.sweep.result import Point, SweepResult
from latencygui.probes.sweep.worker import curve

DOUBLING = (1, 2, 4, 8, 16, 32, 64)


def make_points(over, law, values=DOUBLING, spread=0.02, budget_ms=None):
    points = []
    for value in values:
        ms, items = law(value), value if over == "batch" else 1
        low, high = ms / (1 + spread), ms * (1 + spread)
        point = Point(value, ms, low, high, items, items * 1e3 / ms, state="measured")
        points.append(replace(point, budget=curve.against_budget(point, budget_ms)))
    return points


@pytest.mark.parametrize(
    ("over", "law", "knee"),
    [
        ("batch", lambda n: max(n, 8), 8),
        ("batch", lambda n: 3 * n, None),
        ("size", lambda n: 4 + n, None),
        ("batch", lambda n: max(n, 40), 32),  # Throughput is still gaining.
        ("batch", lambda n: {1: 5.0, 4: 5.5, 64: 9.5}.get(n, 5.9), 32),
        ("batch", lambda n: 5, None),  # still gaining at the end
        ("batch", lambda n: n**0.7, None),
        ("batch", lambda n: n**1.2, None),
        ("threads", lambda n: 12 / min(n, 4), 4),
        ("threads", lambda n: 12 / n, None),
        ("threads", lambda n: 12, None),
        ("size", lambda n: max(n, 16) ** 2, 16),
        ("size", lambda n: n**2, None),
        ("size", lambda n: 4, None),
        ("idle-ms", lambda n: 1 + (n > 4), 4),
    ],
)
def test_a_knee_is_named_only_where_the_curve_has_one(over, law, knee):
    assert curve.find_knee(over, make_points(over, law)) == knee
    assert curve.find_knee(over, make_points(over, law, spread=0.5)) is None


@pytest.mark.parametrize(
    ("law", "sentence"),
    [
        (lambda n: max(n, 40), "Latency is level up to batch 32, and higher beyond: up to there"),
        (lambda n: max(n, 8), "Latency is level up to batch 8, which is nearly free. Throughput"),
        (lambda n: 5, "Throughput is still rising at batch 64."),
    ],
)
def test_the_words_fit_the_curve(law, sentence):
    points = tuple(make_points("batch", law))
    (said,) = sweep.details(SweepResult("batch", points, curve.find_knee("batch", points)))
    assert said.startswith(sentence)


def test_close_values_do_not_make_a_plateau():
    assert curve.find_knee("batch", make_points("batch", lambda n: 5, (1, 2, 32, 33))) is None
    assert curve.find_knee("size", make_points("size", lambda n: n, (32, 33, 128))) is None


def test_the_best_batch_fits_with_its_whole_interval():
    def judged(budget_ms):
        points = make_points("batch", lambda n: 4 + n, budget_ms=budget_ms)
        best = curve.best_value("batch", points)
        return SweepResult("batch", tuple(points), budget_ms=budget_ms, best=best)

    assert judged(20.5).best == 16
    assert judged(20.1).best == 8
    assert sweep.headline(judged(20.1)) == (
        "Within 20.1 ms, the best is batch 8: 12.0 ms a call, 667 items/s."
    )
    assert sweep.details(judged(20.1))[0] == "Too close to the budget to call: 16."
    assert sweep.headline(judged(5)).startswith("Nothing surely fits")
    assert sweep.headline(judged(4)).startswith("Nothing fits")


@pytest.mark.parametrize("rounds", [6, 9, 17, 40])
def test_the_interval_holds_the_median(rounds):
    draw = random.Random(rounds)
    found = [curve.median_interval([draw.gauss(0, 1) for _ in range(rounds)]) for _ in range(1000)]
    assert 935 <= sum(low <= 0 <= high for low, high in found) <= 985
    assert curve.median_interval([1.0] * 5) == (None, None)
