"""A long run's figures come from thinned blocks, and must stay far inside their interval."""

import tracemalloc
from dataclasses import replace

import numpy as np
import pytest
from made_runs import make_run, report_of

from latencygui.findings.run_report import report_runs
from latencygui.records.recording import Run
from latencygui.records.samples import AFTER_HOLD, AFTER_PAUSE
from latencygui.stats import calls as thinning
from latencygui.stats.calls import scattered_positions
from latencygui.stats.steady import estimate, quantile
from latencygui.stats.summary import counted_indices, summarize

CALLS = 520_000
INDEX = np.arange(CALLS)
SHAPES = {
    "plain": 1.0,
    "drifting": np.linspace(1, 1.02, CALLS),
    "three shapes": 1 + INDEX % 3,
    "in step with the thinning": 1 + INDEX % thinning.THINNING / 10,
    "a slow call in each block": 1 + 50 * (INDEX % thinning.BLOCK == 5),
    "a slow call in fifty": 1 + 9 * (INDEX % 50 == 0),
    "warming up": 1 + (INDEX < 30_000),
}


def noise(seed=0, calls=CALLS):
    return np.random.default_rng(seed).lognormal(0, 0.05, calls)


def assert_close_to_exact(run):
    summary, rows = summarize(run), run.samples.view()
    times = rows["call_ms"][counted_indices(rows, summary.warmup_iterations)].astype(float)
    ours, exact = summary.latency, estimate(times, "timer", summary.steady)
    assert (ours.samples, ours.provisional) == (len(times), exact.provisional)
    margin = (exact.high - exact.low) / 2
    assert abs(ours.median - exact.median) < 0.15 * margin
    assert ours.high - ours.low == pytest.approx(2 * margin, rel=0.2)
    for figure, share in ((ours.median, 0.5), (ours.p90, 0.9), (ours.p99, 0.99)):
        assert np.mean(times < figure) - 0.0003 < share < np.mean(times <= figure) + 0.0003
    return summary


@pytest.mark.parametrize("shape", SHAPES)
def test_thinned_figures_agree_with_exact_ones(shape):
    paused = INDEX % 64 == 63
    columns = {"call_ms": noise() * SHAPES[shape] * (1 + paused), "flags": paused * AFTER_PAUSE}
    summary = assert_close_to_exact(make_run(columns))
    if shape == "warming up":
        assert 29_700 < summary.warmup_iterations < 31_000 and summary.steady


def test_figures_do_not_depend_on_when_the_run_was_looked_at_and_take_little_memory():
    whole = make_run({"call_ms": noise(1, 2_000_000)})
    growing = Run(1, whole.conditions, outcome="finished")
    for part in np.split(whole.samples.view(), [7, 490_000, 1_234_567]):
        growing.samples.extend(part)
        live = summarize(growing)
    tracemalloc.start()
    afresh = summarize(whole)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert live == afresh == assert_close_to_exact(whole)
    assert peak < 5 * len(whole.samples)


def test_a_long_queued_run_keeps_its_knee_its_holds_and_its_true_cost():
    cost = 12 * noise()
    columns = {
        "call_ms": np.where(INDEX < 12, 1, cost),
        "event_ms": np.where(INDEX < CALLS - 9, cost, np.nan),  # the worker died
        "flags": (INDEX % 1000 == 999) * AFTER_HOLD,
    }
    summary = summarize(make_run(columns, synchronize=False))
    assert (summary.knee.iteration, summary.holds) == (12, 520)
    assert summary.latency.samples == CALLS - 9 - summary.warmup_iterations
    for figure in (summary.latency.median, summary.timer_ms, summary.knee.after_ms):
        assert figure == pytest.approx(np.median(cost), rel=1e-4)


@pytest.mark.parametrize(
    ("factor", "title"),
    [
        (1 + INDEX % 2, "Calls take either 1.00 ms or 2.00 ms"),
        (1 + (INDEX > CALLS * 0.7), "The cost moved from 1.00 ms to 2.00 ms"),
    ],
)
def test_a_long_run_still_shows_its_levels(factor, title):
    (finding,) = report_of(make_run({"call_ms": noise() ** 0.1 * factor})).findings
    assert finding.title == title


@pytest.mark.parametrize("period", [2, 3, 5, 10, 100])
def test_scattered_positions_do_not_fall_in_step(period):
    positions = scattered_positions(7, 6_000_007, 20_000)
    assert positions[0] >= 7 and positions[-1] < 6_000_007 and (np.diff(positions) > 0).all()
    assert np.bincount(positions % period) == pytest.approx(20_000 / period, rel=0.25)


@pytest.mark.parametrize("size", [1, 2, 7, 100])
def test_quantiles_equal_numpys(size):
    values, shares = np.sort(noise(size, size)), (0, 0.15, 0.5, 0.99, 1)
    assert [quantile(values, q) for q in shares] == pytest.approx(np.quantile(values, shares))


def test_a_kept_report_follows_a_nearer_reference():
    known = summarize(make_run({"call_ms": [5.0] * 20}))
    blind = make_run({"call_ms": [1.0] * 20}, 3, synchronize=False, cuda_events=False)
    summaries = [known, summarize(blind)]
    before = report_runs(summaries)
    after = report_runs([*summaries, replace(known, number=4)], before)
    assert after[0] is before[0]
    assert (before[1].reference.number, after[1].reference.number) == (1, 4)
