"""Figures and findings, on traces from a real GPU and on near misses."""

import numpy as np
import pytest
from made_runs import ids, make_run, report_of, trace

from latencygui.records.recording import Stretch
from latencygui.records.samples import AFTER_PAUSE
from latencygui.text.wording import duration, duration_range


@pytest.mark.parametrize(
    ("name", "knee", "before", "cost"),
    [("rollout_naive", 12, 1.2, 12.7), ("vgg16_b64_naive", 11, 1.6, 14.8)],
)
def test_the_jump_is_found_and_both_levels_are_shown(name, knee, before, cost):
    report = report_of(make_run(trace(name), synchronize=False))
    assert report.summary.knee.iteration == knee
    assert report.summary.knee.before_ms == pytest.approx(before, abs=0.1)
    assert report.summary.latency.median == pytest.approx(cost, abs=0.1)
    assert ids(report) == ["async-illusion", "queue-full"]
    assert f"for {knee} calls, then" in report.stopwatch_note


@pytest.mark.parametrize("name", ["rollout_naive", "rollout_naive_noevents"])
def test_the_first_plateau_is_never_the_cost(name):
    for calls in range(1, 40):
        run = make_run(trace(name, calls), synchronize=False, cuda_events=name == "rollout_naive")
        summary = report_of(run).summary
        assert summary.latency is None or summary.latency.median > 12
        assert summary.knee is None or summary.knee.iteration == 12


def test_without_events_the_drain_gives_the_cost_and_leaves_the_first_call_out():
    run = make_run(trace("rollout_naive_noevents"), synchronize=False, cuda_events=False)
    run.stretches += [Stretch(0, 1, 243.0, 11.0), Stretch(1, 99, 99 * 12.7, 140.0)]
    summary = report_of(run).summary
    assert (summary.latency.median, summary.latency.source) == (pytest.approx(12.7), "drain")
    assert summary.latency.low is None and summary.knee.iteration == 12


def test_a_slow_second_call_is_not_averaged_into_the_drain():
    run = make_run({"call_ms": [90.0, 80.0, *[1.0] * 98]}, synchronize=False, cuda_events=False)
    run.stretches += [Stretch(0, 1, 90.0, 0.0), Stretch(1, 99, 178.0, 0.0)]
    assert report_of(run).summary.latency is None


@pytest.mark.parametrize(
    ("name", "setting"),
    [("rollout_naive_empty_cache", "empty_cache"), ("rollout_naive_read", "read_output")],
)
def test_a_hidden_wait_is_named(name, setting):
    report = report_of(make_run(trace(name), synchronize=False, **{setting: True}))
    assert ids(report) == ["async-illusion", "hidden-sync"]
    assert report.findings[1].try_it == {setting: False}


def test_time_over_calls_is_no_cost_when_the_loop_does_more():
    run = make_run(
        {**trace("rollout_naive_empty_cache"), "event_ms": np.nan},
        number=2,
        synchronize=False,
        cuda_events=False,
        empty_cache=True,
    )
    run.stretches.append(Stretch(1, 59, 59 * 14.8, 0.0))
    report = report_of(make_run(trace("rollout_sync")), run)
    assert (report.cost, report.cost_note) == ("unknown", "run 1 measured 13.0 ms")
    assert report_of(make_run(trace("rollout_sync"), dtype="float16"), run).cost_note == ""


@pytest.mark.parametrize(
    ("name", "settings"),
    [
        ("rollout_sync", {}),
        ("vgg16_b64_sync", {}),
        ("rollout_sync_empty_cache", {"empty_cache": True}),
        ("resnet18_b1_naive", {"synchronize": False}),
    ],
)
def test_a_true_stopwatch_is_not_called_an_illusion(name, settings):
    found = ids(report_of(make_run(trace(name), **settings)))
    assert not {"async-illusion", "queue-full", "hidden-sync", "first-call"} & set(found)


def test_a_model_that_really_slows_down_has_not_filled_a_queue():
    times = np.array([1.0] * 12 + [12.0] * 88)
    assert (
        report_of(make_run({"call_ms": times, "event_ms": times}, synchronize=False)).summary.knee
        is None
    )
    blind = make_run({"call_ms": times}, synchronize=False, cuda_events=False)
    blind.stretches.append(Stretch(1, 99, times[1:].sum(), 0.01))
    assert report_of(blind).summary.knee is None


def test_a_noisy_launch_has_not_filled_a_queue():
    columns = {"call_ms": [0.04] * 3 + [0.08] * 40, "event_ms": 10.0, "after_ms": 10.0}
    assert report_of(make_run(columns, synchronize=False, empty_cache=True)).summary.knee is None


@pytest.mark.parametrize(("pace_ms", "is_full"), [(1.9, True), (0.3, False)])
def test_events_that_absorb_the_jump_are_named(pace_ms, is_full):
    columns = {"call_ms": [0.25] * 99, "event_ms": 1.9, "start_ms": np.arange(99) * pace_ms}
    (finding,) = report_of(make_run(columns, synchronize=False)).findings
    assert ("recording an event" in finding.text) == is_full


def test_a_queue_cannot_fill_in_a_loop_that_sleeps_longer_than_a_call():
    columns = {
        "call_ms": [0.04] * 9 + [0.12] * 40,
        "event_ms": 0.15,
        "start_ms": np.arange(49) * 2.2,
    }
    assert report_of(make_run(columns, synchronize=False, idle_ms=2)).summary.knee is None


@pytest.mark.parametrize(
    ("stretches", "cost"),
    [([(1, 31, 1190.0), (32, 168, 840.0)], 5.0), ([(1, 199, 2030.0)], None)],
)
def test_a_queued_warm_up_is_not_averaged_into_the_drain(stretches, cost):
    calls = [0.01] * 12 + [50.0] * 24 + [5.0] * 164
    run = make_run({"call_ms": calls}, synchronize=False, cuda_events=False)
    run.stretches += [Stretch(*each, lag_ms=60.0) for each in stretches]
    assert getattr(report_of(run).summary.latency, "median", None) == cost


def test_a_slow_empty_cache_that_waits_for_nothing_is_no_hidden_sync():
    columns = {"call_ms": [2.0] * 50, "event_ms": 2.1, "after_ms": 9.0}
    assert "hidden-sync" not in ids(
        report_of(make_run(columns, synchronize=False, empty_cache=True))
    )


def test_the_first_call_finding_belongs_to_a_load():
    report = report_of(make_run(trace("rollout_first_calls"), cold=True))
    assert ids(report) == ["first-call"] and "243 ms" in report.findings[0].text
    assert report.summary.latency.median == pytest.approx(13.0, abs=0.15)
    assert ids(report_of(make_run(trace("rollout_first_calls")))) == []
    assert ids(report_of(make_run(trace("rollout_sync"), cold=True))) == []


def test_warm_up_is_marked_and_left_out():
    noise = np.random.default_rng(0).normal(1, 0.01, 600)
    summary = report_of(make_run({"call_ms": noise * ([8.0] * 100 + [5.0] * 500)})).summary
    assert 100 <= summary.warmup_iterations <= 150 and summary.steady
    assert summary.latency.low < 5 < summary.latency.high


def test_a_drift_is_not_steady():
    noise = np.random.default_rng(0).normal(1, 0.01, 600)
    summary = report_of(make_run({"call_ms": noise * np.linspace(5, 8, 600)})).summary
    assert not summary.steady and summary.latency.provisional


def test_calls_after_our_own_pauses_do_not_count():
    after_pause = np.arange(2000) % 20 == 10
    run = make_run({"call_ms": np.where(after_pause, 2.0, 1.0), "flags": after_pause * AFTER_PAUSE})
    assert report_of(run).summary.latency.p99 == 1


@pytest.mark.parametrize(
    ("ms", "text"),
    [
        (0.00012, "0.120 µs"),
        (0.09996, "0.100 ms"),
        (9.996, "10.0 ms"),
        (999.7, "1.00 s"),
        (None, "–"),
    ],
)
def test_durations(ms, text):
    assert duration(ms) == text


def test_an_interval_shows_enough_digits():
    assert duration_range(15.382, 15.391) == "15.38 to 15.39 ms"
