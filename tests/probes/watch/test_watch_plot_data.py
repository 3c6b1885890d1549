"""The stacks of the plot of passes, and the blame for one slow pass."""

import dataclasses

import numpy as np
import pytest
from made_watches import MASK, MODEL, PASS_MS, RESIZE, SAVE, make_passes, make_watch

from latencygui.probes.watch.tab.bands import Bands
from latencygui.probes.watch.tab.one_pass import examine_pass
from latencygui.probes.watch.tab.passes import Passes
from latencygui.stats.summary import summarize

BANDS = {MODEL: 0, MASK: 1, SAVE: 2}


def summed(*runs, clock="cost_ms"):
    passes = Passes()
    passes.pull(runs)
    passes.set_bands(BANDS)
    while not passes.catch_up(clock):
        pass
    return passes


@pytest.mark.parametrize("view", [(0, 5003, 10), (0, 5003, 200), (2990, 3050, 300), (70, 999, 200)])
def test_each_column_is_the_mean_of_its_passes_across_runs(view):
    random = np.random.default_rng(0)
    extra = random.uniform(0, 9, 5003)
    delays = [{i: (SAVE, ms) for i, ms in enumerate(part)} for part in np.split(extra, [3001])]
    runs = [make_passes(len(each), each, number=n) for n, each in enumerate(delays, 1)]
    stacks = summed(*runs).stacks(*view, "cost_ms")
    columns = np.split(extra, stacks.edges)[1:-1]
    np.testing.assert_allclose(stacks.slowest_ms, [PASS_MS + c.max() for c in columns], rtol=1e-5)
    expected = [[20, 1, 2 + column.mean()] for column in columns]
    np.testing.assert_allclose(stacks.bands_ms[:, :3], expected, rtol=1e-4)
    assert not stacks.is_estimate.any()


def test_a_run_without_events_shows_the_host_clock_and_our_own_slowing_is_apart():
    runs = make_passes(8, {3: (MODEL, 99)}, inspected=[3]), make_passes(8, number=2, events=False)
    passes = summed(*runs)
    stacks = passes.stacks(0, 16, 2, "cost_ms")
    assert stacks.bands_ms[:, :2].tolist() == [[20, 1], [1, 20]]
    assert stacks.slowest_ms.tolist() == [PASS_MS] * 2 and stacks.inspected_ms[0] == PASS_MS + 99
    assert passes.slowest(0, 16, "cost_ms") != 3 and passes.slowest(3, 4, "cost_ms") == 3


def test_a_long_run_keeps_its_spike_and_its_shares_and_a_frame_reads_little(monkeypatch):
    count, slow = 300_000, range(100_000, 300_000, 50)
    kept = np.arange(count)
    kept = (kept < 100_000) | (kept % 64 == 1) | (kept % 50 == 0)
    delays = dict.fromkeys(slow, (SAVE, 100)) | {299_950: (SAVE, 700)}
    passes = summed(make_passes(count, delays, kept=kept))
    passes.stacks(0, count, 200, "cost_ms")
    read, parts = [], Passes._measured_parts
    monkeypatch.setattr(Passes, "_measured_parts", lambda *a: read.append(a[3] - a[2]) or parts(*a))
    stacks = passes.stacks(0, count, 200, "cost_ms")
    assert stacks.slowest_ms.max() == PASS_MS + 700 and sum(read) < 2000
    # Most of the passes that kept their spans are slow ones, and that must not colour the rest.
    np.testing.assert_allclose(stacks.bands_ms[100, :3], [20, 1, 4], rtol=0.02)
    assert stacks.is_estimate[100] and not stacks.is_estimate[0]


def test_a_slow_pass_is_blamed_on_the_line_that_grew_and_not_on_the_largest():
    run = make_passes(50, {10: (RESIZE, 8), 20: (MODEL, 99)}, [20], np.arange(50) != 30)

    def examine(number):
        return examine_pass(run, number, "cost_ms", "It", lambda span: f"span {span}")

    assert examine(10).culprit == RESIZE and examine(10).figures[MASK] == (1, 20)
    assert "38.0 ms" in examine(10).sentence and "8.00 ms" in examine(10).sentence
    assert examine(11).culprit is None
    assert examine(20).culprit is None and "slowed it" in examine(20).sentence
    assert not examine(30).figures and "keep their lines" in examine(30).sentence


def test_a_slight_change_of_level_does_not_cut_a_stall_from_the_means():
    slight, real = (dict.fromkeys(range(40), (MODEL, ms)) | {30: (SAVE, 500)} for ms in (0.5, 10))
    assert summarize(make_passes(100, slight)).warmup_iterations == 1
    assert summarize(make_passes(100, real)).warmup_iterations == 40


def test_a_call_that_is_the_whole_pass_is_stacked_by_its_own_lines():
    watch, bands = make_watch(make_passes(5)), Bands()
    bands.follow(watch)
    assert list(bands.by_span) == [0, 1, MODEL, MASK, SAVE]
    lone = [dataclasses.replace(s, parent=s.parent and 0) for s in watch.statements[1:4]]
    bands.follow(dataclasses.replace(watch, statements=tuple(lone)))
    assert list(bands.by_span) == [RESIZE, RESIZE + 1]


def test_a_band_around_another_has_only_the_rest():
    passes = summed(make_passes(8))
    passes.set_bands({RESIZE - 1: 0, RESIZE: 1})
    assert passes.stacks(0, 8, 1, "cost_ms").bands_ms[0, :2].tolist() == [1, 2]
