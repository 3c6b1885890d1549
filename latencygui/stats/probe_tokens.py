"""Sums up the tokens of a probe's requests, as a run's are summed up."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from latencygui.records.generation import Decoding
from latencygui.records.observations import Observations
from latencygui.records.samples import SPAN
from latencygui.stats.tokens import MOST_SPANS, Tokens, summarize_tokens


@dataclass(frozen=True)
class TimedTokens:
    """Holds the time of each token of some requests. A request's first includes its prefill."""

    decoding: Decoding
    requests_ms: tuple[tuple[float, ...], ...]
    calls_ms: tuple[float, ...]  # of the calls that made them


@dataclass(frozen=True)
class Percentiles:
    median: float | None = None
    p90: float | None = None
    p99: float | None = None


@dataclass(frozen=True)
class TokenTimes:
    """Holds a result's `generation`, under the keys that a run has for it."""

    prompt_tokens: int | None
    new_tokens: int
    batch: int | None
    first_token_ms: float | None
    token_ms: Percentiles
    tokens_per_s: float | None

    @classmethod
    def of(cls, tokens: Tokens) -> TokenTimes:
        return cls(
            tokens.decoding.prompt_tokens,
            tokens.new_tokens,
            tokens.decoding.batch,
            tokens.first_token_ms,
            Percentiles(tokens.median_ms, tokens.p90_ms, tokens.p99_ms),
            tokens.per_s,
        )


def summarize_turns(turns: Sequence[TimedTokens | None]) -> TokenTimes | None:
    """Returns None if no turn made a token."""
    made = [turn for turn in turns if turn]
    requests = [request for turn in made for request in turn.requests_ms]
    if not requests:
        return None
    requests = requests[-max(1, MOST_SPANS // max(map(len, requests))) :]
    rows = [(n, at, ms, ms) for n, times in enumerate(requests) for at, ms in enumerate(times)]
    seen = Observations(decoding=made[-1].decoding)
    tokens = summarize_tokens(np.array(rows, SPAN), np.arange(len(requests)), seen)
    return TokenTimes.of(tokens) if tokens else None
