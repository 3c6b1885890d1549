"""The statistics and the sentences, on made-up times."""

import dataclasses
import math

import numpy as np
import pytest
from made_runs import launch_bound_call

from latencygui.probes.compare import present as compare
from latencygui.probes.compare.layer_difference import layer_difference
from latencygui.probes.compare.result import LayerTime, Profile, RecordedRun, SideResult
from latencygui.probes.compare.worker.verdict import conclude, is_enough
from latencygui.records.model import InputInfo, ModelInfo, Workload
from latencygui.records.recording import Conditions, DeviceInfo, Environment
from latencygui.records.settings import Settings


def side(rounds=(1.0,) * 10, source="net.pth", dtype="float32", batch=1, **fields):
    workload = Workload((InputInfo((batch, 8), dtype),), dtype=dtype)
    device = DeviceInfo("cuda:0", "GPU")
    conditions = Conditions(Settings(threads=1), device, ModelInfo("Net", source), workload)
    median = float(np.median(rounds))
    made = SideResult(conditions, Environment(torch="2.6"), median, 0.001, 10, (), tuple(rounds))
    return dataclasses.replace(made, **fields)


def result(*sides, took_turns=False):
    return conclude(sides, took_turns, ())


def simulated(random, ratio, noise):
    """Drift that both share, noise of their own, and now and then a disturbed turn."""
    drift = np.cumsum(random.normal(0, 0.03, 200))
    logs = drift + random.normal(0, noise, (2, 200)) + (random.random((2, 200)) < 0.05)
    times = (np.exp(logs) * [[1], [ratio]]).tolist()
    rounds = next(n for n in range(200) if is_enough([t[:n] for t in times], n * 0.04, None))
    return result(*(side(each[:rounds]) for each in times)).comparisons[0]


def test_the_stopping_rule_keeps_false_verdicts_rare_and_finds_five_percent():
    random = np.random.default_rng(0)
    alike = [simulated(random, 1, 0.05) for _ in range(200)]
    assert sum(each.verdict in ("faster", "slower") for each in alike) <= 8
    assert sum(each.low <= 1 <= each.high for each in alike) >= 184
    assert sum(simulated(random, 1.05, 0.01).verdict == "slower" for _ in range(50)) >= 45


def test_too_few_rounds_give_no_verdict_and_break_no_budget():
    data = result(side([1.0] * 4), side([2.0] * 4))
    assert data.comparisons[0].verdict == "inconclusive"
    assert not data.over_budget(5)


def test_where_the_interval_cannot_tell_the_estimate_decides_the_budget():
    data = result(side(), side([1.04, 1.16] * 5))
    found = data.comparisons[0]
    assert 1.03 < found.low < 1.08 < found.ratio
    assert data.over_budget(3) and data.over_budget(8)
    assert "at least" in compare.budget_sentences(data, 3)[0]
    assert "breaks the budget of 8% by its estimate" in compare.budget_sentences(data, 8)[0]
    assert not data.over_budget(11)
    assert "within the budget of 11% by its estimate" in compare.budget_sentences(data, 11)[0]
    assert not result(side(), side([1.002] * 10)).over_budget(0)


@pytest.mark.parametrize(("busy", "verdict"), [(0.99, "slower"), (0.2, "inconclusive")])
def test_sides_that_were_not_interleaved_are_judged_by_what_bounds_them(busy, verdict):
    first, other = side(busy_ms=busy), side([1.1] * 10, busy_ms=1.1 * busy)
    assert result(first, other).comparisons[0].verdict == "slower"
    assert result(first, other, took_turns=True).comparisons[0].verdict == verdict
    origin, newer = RecordedRun("old.latency", 2, "2026-01-02"), Environment(torch="2.7")
    data = result(dataclasses.replace(first, recording=origin, environment=newer), other)
    assert data.comparisons[0].verdict == verdict
    assert "these differ: torch 2.7 → 2.6." in " ".join(compare.notes(data))


def test_names_say_what_differs_and_unlike_inputs_are_pointed_out():
    data = result(side(), side(dtype="float16"), side(source="/runs/b/other.pth"))
    names = [each.name for each in data.sides]
    assert names == ["net.pth (float32)", "net.pth (float16)", "other.pth"]
    assert "inputs differ" not in " ".join(compare.notes(data))
    assert "inputs differ (1x8 against 4x8)" in " ".join(
        compare.notes(result(side(), side(batch=4)))
    )


def test_later_sides_are_named_by_what_they_change():
    data = result(side(), side(dtype="float16"), side(batch=4))
    names = [each.name for each in data.sides]
    assert names == ["net.pth (float32, 1x8)", "net.pth (float16)", "net.pth (4x8)"]
    assert "inputs differ (1x8 against 4x8)" in " ".join(compare.notes(data))


def test_medians_that_drift_has_moved_away_from_the_ratio_are_explained():
    first = side([1.0] * 5 + [2.0] * 6)
    steady, drifted = side([1.2] * 5 + [2.4] * 6), side([1.2] * 6 + [2.4] * 5)
    assert "round by round" not in " ".join(compare.notes(result(first, steady)))
    assert "round by round" in " ".join(compare.notes(result(first, drifted)))


def profiled(*rows, by="module"):
    total = math.fsum(row[2] for row in rows)
    return side([total] * 10, profile=Profile(by, "host", tuple(LayerTime(*row) for row in rows)))


def test_layers_are_matched_by_path_else_by_type_else_not_at_all():
    first = profiled(("a", "Conv", 1), ("b", "Conv", 2))
    deeper = profiled(("a", "Conv", 1), ("b", "Conv", 2.5), ("c", "Norm", 4))
    assert layer_difference(first, deeper, "slower").rows[:2] == (
        ("c (Norm)", None, 4),
        ("b (Conv)", 2, 2.5),
    )
    assert layer_difference(first, profiled(("x", "Conv", 5)), "slower").rows == (("Conv", 3, 5),)
    unrelated = dataclasses.replace(deeper, latency_ms=2.0)
    assert "do not explain" in layer_difference(first, unrelated, "faster").sentence
    for other in (side(), profiled(("aten::mm", "operator", 1), by="operator")):
        sentence, rows = layer_difference(first, other, "faster")
        assert "cannot be known" in sentence and not rows


def test_between_launch_bound_sides_the_layer_whose_python_ran_has_the_difference():
    call = launch_bound_call()
    *others, last = call.layers
    dawdling = dataclasses.replace(last, idle_ms=last.idle_ms + 2)
    slower = dataclasses.replace(call, layers=(*others, dawdling), idle_ms=call.idle_ms + 2)

    def timed(profiled, latency_ms):
        return dataclasses.replace(side(profile=Profile.of(profiled, None)), latency_ms=latency_ms)

    # The profiler stretched one side's waits, and its real calls were no slower.
    stretched = tuple(dataclasses.replace(each, idle_ms=2 * each.idle_ms) for each in call.layers)
    noisy = dataclasses.replace(call, layers=stretched, idle_ms=2 * call.idle_ms)
    rows = layer_difference(timed(call, 4), timed(noisy, 4), "same").rows
    assert abs(rows[0].ms) < 1e-6 and sum(row.other_ms for row in rows) == pytest.approx(4)

    first, other = timed(call, call.total_ms), timed(slower, call.total_ms + 2)
    rows = layer_difference(first, other, "slower").rows
    assert (rows[0].name, rows[0].ms) == (f"{last.path} ({last.type})", pytest.approx(2))
    assert [row.ms for row in rows[1:]] == pytest.approx([0] * len(rows[1:]), abs=1e-6)
    assert sum(row.first_ms for row in rows) == pytest.approx(call.total_ms, rel=1e-3)
    assert {row.name: row.first_ms for row in rows}["(other idle time)"] < 0.1 * call.total_ms

    uncharged = tuple(dataclasses.replace(each, idle_ms=None) for each in call.layers)
    older = timed(dataclasses.replace(call, layers=uncharged), call.total_ms)
    changed = [row for row in layer_difference(older, other, "slower").rows if row.ms]
    assert [(row.name, row.ms) for row in changed] == [("(device idle)", pytest.approx(2))]
