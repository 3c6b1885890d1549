"""Works out the time to the first token, and for each later one, from a run's spans."""

from dataclasses import dataclass

import numpy as np

from latencygui.records.generation import Decoding
from latencygui.records.observations import Observations
from latencygui.records.samples import Rows

MOST_SPANS = 100_000  # the latest
FEWEST_FOR_P90, FEWEST_FOR_P99 = 10, 100


@dataclass(frozen=True)
class Tokens:
    """Sums up the steady requests. A token's time is that of any but a request's first."""

    new_tokens: int
    decoding: Decoding
    floor_ms: float | None = None
    cold_token_ms: float | None = None  # the median in the run's first request, if it is typical
    first_token_ms: float | None = None
    median_ms: float | None = None
    p90_ms: float | None = None
    p99_ms: float | None = None
    per_s: float | None = None  # of the whole batch, while it decodes

    @property
    def times_floor(self) -> float | None:
        return self.median_ms / self.floor_ms if self.median_ms and self.floor_ms else None


def summarize_tokens(spans: Rows, counted: np.ndarray, seen: Observations) -> Tokens | None:
    """Sums up the requests whose numbers are `counted`. Span 0 of each is its prefill."""
    if not len(spans):
        return None
    decoding = seen.decoding or Decoding()
    floor_ms = None
    if decoding.step_bytes and seen.copy_rate:
        floor_ms = decoding.step_bytes / seen.copy_rate * 1e3
    cold = spans[: np.searchsorted(spans["sample"][:MOST_SPANS], 1)]["cost_ms"][1:]
    latest = spans[-MOST_SPANS:]
    steady = latest[np.isin(latest["sample"], counted)]
    is_prefill = steady["span"] == 0
    firsts, later = steady["cost_ms"][is_prefill], steady["cost_ms"][~is_prefill].astype(float)
    lengths = np.unique((steady if len(steady) else latest)["sample"], return_counts=True)[1]
    return Tokens(
        int(np.median(lengths)),
        decoding,
        floor_ms,
        cold_token_ms=None if decoding.prompts_vary else _percentile(cold, 50),
        first_token_ms=_percentile(firsts, 50),
        median_ms=_percentile(later, 50),
        p90_ms=_percentile(later, 90, FEWEST_FOR_P90),
        p99_ms=_percentile(later, 99, FEWEST_FOR_P99),
        per_s=decoding.batch * 1e3 / float(later.mean())
        if decoding.batch and later.any()
        else None,
    )


def _percentile(times_ms: np.ndarray, percent: int, fewest: int = 1) -> float | None:
    return float(np.percentile(times_ms, percent)) if len(times_ms) >= fewest else None
