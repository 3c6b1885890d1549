"""Ends a request after its first tokens, since a trace grows with each of them."""

import contextlib
import itertools
import statistics
from collections.abc import Callable, Sequence
from typing import Any

from latencygui.probes.layers.result import Shortened
from latencygui.records.generation import MOST_TOKENS
from latencygui.stats.probe_tokens import TimedTokens, TokenTimes
from latencygui.worker.timing.call_timer import CallTimer
from latencygui.worker.timing.caller import Caller
from latencygui.worker.tokens.clock import at_each_token

PROFILED_TOKENS = 8


def with_token_limit(
    model: Callable[..., Any], most: int, on_token: Callable[[int], None] = lambda made: None
) -> Callable[..., Any]:
    """Returns a call that tells of each token, and ends at `most`. With 0 it is `model` itself.

    It ends as at an end token, so the cache is laid out as for the whole request, and a function
    that wraps `generate()` needs no argument for it.
    """

    def call(*args: Any, **kwargs: Any) -> Any:
        counts = itertools.count(1)

        def is_enough() -> bool:
            on_token(made := next(counts))
            return made >= most

        with at_each_token(is_enough):
            return model(*args, **kwargs)

    return call if most else model


def shorten(caller: Caller, turns: Sequence[TimedTokens]) -> Shortened | None:
    """Describes the start of these requests. Returns None if a call is to be profiled whole."""
    calls = [each for turn in turns for each in zip(turn.calls_ms, turn.requests_ms, strict=False)]
    if all(len(tokens_ms) <= PROFILED_TOKENS for _, tokens_ms in calls):
        return None
    start_ms = statistics.median(ms - sum(tokens_ms[PROFILED_TOKENS:]) for ms, tokens_ms in calls)
    short = caller.instrumented(with_token_limit(caller.call, PROFILED_TOKENS))
    with contextlib.suppress(Exception):  # A function may count on getting all its tokens.
        CallTimer(short).time_calls()
        return Shortened(PROFILED_TOKENS, start_ms)
    return None


def token_limit(whole: TokenTimes | None, shortened: Shortened | None) -> int:
    """Returns where a profiled request ends, or 0 if a call is no request."""
    if shortened:
        return shortened.tokens
    return MOST_TOKENS if whole else 0
