"""However a series is reduced for drawing, no spike is lost and no value invented."""

import numpy as np
import pytest
from made_runs import make_run

from latencygui.records.recording import Recording, Run
from latencygui.records.samples import GrowingArray
from latencygui.ui.plots.envelope import Envelope
from latencygui.ui.plots.timeline import Timeline


@pytest.mark.parametrize("seed", range(20))
def test_columns_equal_plain_numpy(seed):
    random = np.random.default_rng(seed)
    values = random.lognormal(size=int(10 ** random.uniform(0, 5.3))).astype(np.float32)
    growing = GrowingArray(np.float32)
    envelope = Envelope(growing)
    for part in np.split(values, np.sort(random.integers(0, len(values), 9))):
        growing.extend(part)
        envelope.catch_up()
    first = int(random.integers(len(values)))
    for end in (len(values), int(random.integers(first, len(values))) + 1):
        most = int(random.integers(5, 300))
        columns = envelope.columns(first, end, most)
        assert columns.edges[0] <= first and columns.edges[-1] >= end
        assert len(columns.mean) <= most + 2
        parts = np.split(values, columns.edges)[1:-1]
        np.testing.assert_array_equal(columns.high, [part.max() for part in parts])
        np.testing.assert_array_equal(columns.low, [part.min() for part in parts])
        np.testing.assert_allclose(columns.mean, [part.mean() for part in parts], rtol=1e-5)


@pytest.mark.parametrize("seed", range(5))
def test_a_timeline_reads_across_runs_that_grow(seed):
    random, recording, expected = np.random.default_rng(seed), Recording(), []
    timeline = Timeline(recording)
    for number in range(1, 30):
        call, synchronize = random.random(random.choice([0, 1, 40, 700])), bool(number % 3)
        run = make_run({"call_ms": call, "wait_ms": 2.0}, number, synchronize=synchronize)
        recording.runs.append(Run(number, run.conditions))
        for part in np.array_split(run.samples.view(), 2):
            recording.runs[-1].samples.extend(part)
            timeline.pull()
        expected += list(call + 2 if synchronize else call)
    for first, end in np.sort(random.integers(0, len(expected) + 9, (20, 2))):
        read = timeline.series["timer_ms"].values.view(first, end)
        np.testing.assert_allclose(read, expected[first:end], rtol=1e-6)
    columns = timeline.series["timer_ms"].columns(0, len(expected), 40)
    highs = [part.max() for part in np.split(expected, columns.edges)[1:-1]]
    np.testing.assert_allclose(columns.high, highs, rtol=1e-6)
    assert np.isnan(timeline.series["queued"].columns(0, len(expected), 40).high).all()
