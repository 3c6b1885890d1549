"""However a series is reduced for drawing, no spike is lost and no value invented."""

import numpy as np
import pytest

from latencygui.records.samples import GrowingArray
from latencygui.ui.plots.envelope import Envelope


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
