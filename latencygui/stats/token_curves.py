"""Works out a token's time at each position of a request, for the plots."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from latencygui.records.samples import Rows
from latencygui.stats.tokens import MOST_SPANS

MOST_POINTS = 256  # In a longer request, neighbouring positions share a point.
FARTHEST_PREFILL = 3  # times a token. Beyond that it would flatten the tokens.


@dataclass(frozen=True)
class Curve:
    """Holds percentiles 10, 50 and 90 at positions that count from 1, which is the prefill."""

    positions: NDArray
    low_ms: NDArray
    median_ms: NDArray
    high_ms: NDArray


@dataclass(frozen=True)
class TokenCurves:
    steady: Curve  # of the requests after warm-up
    first: Curve  # of the run's first request
    new_tokens: int  # in the longest request
    pooled: int  # how many positions share a point

    def extent_ms(self, floor_ms: float | None) -> tuple[float, float]:
        """Returns the times that an axis should span. A slow prefill or a compilation is beyond."""
        curves = (self.steady, self.first)
        lows = np.concatenate([*(each.low_ms for each in curves), [floor_ms or np.inf]])
        highs = [floor_ms or 0, *self.steady.high_ms[1:]]
        if len(cold := self.first.median_ms[1:]):
            highs.append(min(cold.max(), FARTHEST_PREFILL * np.median(cold)))
        prefills = [ms for each in curves for ms in each.high_ms[:1]]
        reach = FARTHEST_PREFILL * max(highs) if self.new_tokens > 1 else np.inf
        return float(lows.min()), float(max(highs + [ms for ms in prefills if ms <= reach]))


def token_curves(spans: Rows, warmup: int) -> TokenCurves | None:
    """Reads only the first and the latest spans, so its cost does not grow with the run."""
    earliest, latest = spans[:MOST_SPANS], spans[-MOST_SPANS:]
    first = earliest[: np.searchsorted(earliest["sample"], 1)]
    steady = latest[np.searchsorted(latest["sample"], max(warmup, 1)) :]
    if not len(first) + len(steady):
        return None
    new_tokens = 1 + max(int(each["span"].max(initial=0)) for each in (first, steady))
    pooled = math.ceil(new_tokens / MOST_POINTS)
    return TokenCurves(_curve(steady, pooled), _curve(first, pooled), new_tokens, pooled)


def _curve(spans: Rows, pooled: int) -> Curve:
    points = (spans["span"] + (pooled - 1)) // pooled  # The prefill has one to itself.
    # A positive float sorts as its bits do, so one sort of these keys orders every point's times.
    bits = np.fmax(spans["cost_ms"], np.float32(0)).view(np.uint32)
    keys = np.sort(points.astype(np.uint64) << np.uint64(32) | bits)
    times_ms = keys.astype(np.uint32).view(np.float32)
    counts = np.bincount(points)
    is_seen = counts > 0
    sums, counts = np.bincount(points, spans["span"])[is_seen], counts[is_seen]

    def percentile(share: float) -> NDArray:
        ranks = np.cumsum(counts) - counts + (counts - 1) * share
        below, above = times_ms[np.floor(ranks).astype(int)], times_ms[np.ceil(ranks).astype(int)]
        return np.asarray(below + (above - below) * (ranks % 1))

    return Curve(sums / counts + 1, percentile(0.1), percentile(0.5), percentile(0.9))
