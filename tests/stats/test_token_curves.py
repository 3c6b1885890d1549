"""The plots of tokens draw what numpy finds at each position."""

import numpy as np
import pytest

from latencygui.records.samples import SPAN
from latencygui.stats.token_curves import MOST_POINTS, token_curves
from latencygui.stats.tokens import MOST_SPANS


def spans_of(requests):
    spans = np.zeros(sum(map(len, requests)), SPAN)
    spans["sample"] = np.repeat(np.arange(len(requests)), list(map(len, requests)))
    spans["span"] = np.concatenate([np.arange(len(each)) for each in requests])
    spans["cost_ms"] = np.concatenate(requests)
    return spans


def test_requests_of_any_length_give_numpys_percentiles_without_their_warm_up():
    random = np.random.default_rng(0)
    requests = [random.lognormal(size=random.integers(1, 12)) for _ in range(40)]
    curves = token_curves(spans_of(requests), warmup=3)
    assert curves.first.median_ms == pytest.approx(requests[0])
    steady = curves.steady
    assert list(steady.positions) == list(range(1, 12))
    for index, drawn in enumerate(
        zip(steady.low_ms, steady.median_ms, steady.high_ms, strict=True)
    ):
        times_ms = [each[index] for each in requests[3:] if index < len(each)]
        assert drawn == pytest.approx(np.percentile(times_ms, (10, 50, 90)))
    assert token_curves(np.zeros(0, SPAN), 0) is None
    assert not len(token_curves(spans_of(requests[:1]), 1).steady.positions)


def test_a_long_run_keeps_its_first_request_and_its_prefill_apart():
    request = np.array([900, *range(2, 2001)], float)  # A token takes as long as its position.
    later = [request] * (MOST_SPANS // 2000)
    curves = token_curves(spans_of([request * 2, *[request * 9] * 60, *later]), warmup=1)
    steady = curves.steady
    assert curves.new_tokens == 2000 and len(steady.positions) <= MOST_POINTS + 1
    assert steady.median_ms == pytest.approx([900, *steady.positions[1:]])
    assert curves.first.median_ms == pytest.approx(2 * steady.median_ms)


@pytest.mark.parametrize(
    ("first", "steady", "extent"),
    [
        ([25, 10, 10, 10], [20, 10, 10, 10], (4, 25)),
        ([9000, 30_000, 50, 50], [500, 10, 10, 10], (4, 150)),  # It compiled.
        ([700], [500], (4, 700)),
    ],
)
def test_the_axis_reaches_the_floor_and_is_not_flattened_by_a_prefill(first, steady, extent):
    assert token_curves(spans_of([first, steady, steady]), 1).extent_ms(4) == extent
