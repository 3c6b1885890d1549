"""Times the tokens of a run's calls, if they turn out to generate, and reports them as spans."""

import contextlib
import dataclasses
import itertools
from collections.abc import Callable
from typing import Any

from latencygui.protocol.wire import Message
from latencygui.records.generation import Decoding, FreshLengths, RequestSize
from latencygui.records.observations import Observations, Padding
from latencygui.records.plain import to_plain
from latencygui.worker.loop.fresh_lengths import note_lengths, time_fresh_lengths
from latencygui.worker.timing.caller import Caller
from latencygui.worker.timing.token_timer import token_clock
from latencygui.worker.tokens.clock import TimedRequest

MOST_SPANS = 1_000_000


class TokenObserver:
    def __init__(self, caller: Caller, send: Callable[[Message], None]) -> None:
        self._caller, self._send = caller, send
        self._clock = token_clock(caller.device)
        self._spans = self._new_tokens = 0
        self._decoding: Decoding | None = None  # of the first request
        self._sizes: set[RequestSize] = set()
        self._first_timed: int | None = None
        self._is_irregular = self._has_asked = self.generates = False

    def timed(self, call: Callable[..., Any], calls: int) -> Callable[..., Any]:
        """Returns what to call after so many calls: `call` itself, unless it may generate."""
        clock, numbers = self._clock, itertools.count(calls)
        if self._has_asked and not self.generates:
            clock.remove()
        else:
            clock.install()
        if not clock.is_installed:
            return call
        first = self._first_timed = calls if self._first_timed is None else self._first_timed

        def request(*args: Any, **kwargs: Any) -> Any:
            number = next(numbers)
            clock.begin(number, earlier=number - first)
            output = call(*args, **kwargs)
            self.generates |= clock.end()
            self._has_asked = True
            return output

        return request

    def close(self) -> None:
        """Also sends the requests that came just before a failure."""
        self._clock.remove()
        with contextlib.suppress(RuntimeError):  # The device has failed.
            self.send_finished()

    def send_finished(self) -> None:
        for request in self._clock.take():
            if request.is_irregular:
                self._is_irregular = True
                self._report_decoding()
                continue
            self._new_tokens = len(request.cost_ms)
            if self._spans < MOST_SPANS:
                self._spans += self._new_tokens
                times = {"host_ms": request.host_ms, "cost_ms": request.cost_ms}
                self._send({"type": "tokens", "sample": request.number, **times})
            self._describe(request)

    def time_fresh_lengths(self) -> FreshLengths | None:
        """Runs the separate pass, if it was asked for. The loop must be standing still."""
        caller, decoding = self._caller, self._decoding
        if not (caller.conditions.settings.fresh_lengths and decoding and decoding.prompt_tokens):
            return None
        longest = decoding.context and decoding.context - self._new_tokens
        return time_fresh_lengths(caller, decoding.prompt_tokens, self._new_tokens, longest)

    def _describe(self, request: TimedRequest) -> None:
        is_new_size = request.size not in self._sizes
        if is_new_size:
            self._sizes.add(request.size)
            note_lengths(*request.size[1:])
        decoding = request.decoding or self._decoding
        if decoding and request.lag_ms is not None:
            decoding = dataclasses.replace(decoding, lag_ms=request.lag_ms)
        if decoding and (is_new_size or decoding is not self._decoding):
            self._decoding = decoding
            self._report_decoding(request.padding)

    def _report_decoding(self, padding: Padding | None = None) -> None:
        decoding = (self._decoding or Decoding(batch=None)).across(self._sizes)
        decoding = dataclasses.replace(decoding, is_irregular=self._is_irregular)
        seen = Observations(decoding=decoding, padding=padding)
        self._send({"type": "observed", "observations": to_plain(seen)})
