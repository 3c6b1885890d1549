"""Times the tokens of a side's calls, with the same stamps as the live loop."""

from collections.abc import Callable

from latencygui.records.generation import Decoding, RequestSize
from latencygui.stats.probe_tokens import TimedTokens
from latencygui.worker.timing.rounds import Side
from latencygui.worker.timing.token_timer import token_clock
from latencygui.worker.tokens.clock import CLOSE_REQUESTS, can_generate_here


class TokenTurns:
    """Stamps calls until one turns out not to be a single request. Later ones are left alone."""

    def __init__(self, side: Side) -> None:
        self._side = side
        self._clock = token_clock(side.device)
        self._decoding = Decoding()
        self._sizes: set[RequestSize] = set()
        self._has_begun = self._is_ruled_out = self.is_irregular = False

    @property
    def may_generate(self) -> bool:
        return can_generate_here() and not self._is_ruled_out

    def during(self, turn: Callable[[], list[float]]) -> tuple[list[float], TimedTokens | None]:
        """Returns the times of the side's `turn`, and the tokens of the calls that it counts."""
        if not self.may_generate:
            return turn(), None
        side, clock = self._side, self._clock
        clock.install()
        side.before_call, side.after_call = self._begin, clock.end
        try:
            times = turn()
        finally:
            side.before_call = side.after_call = None
            clock.remove()
        requests = list(clock.take())
        self.is_irregular = any(request.is_irregular for request in requests)
        if self.is_irregular or not requests:
            self._is_ruled_out = True
            return times, None
        self._decoding = requests[0].decoding or self._decoding
        self._sizes.update(request.size for request in requests)
        counted = tuple(tuple(request.cost_ms) for request in requests[-len(times) :])
        return times, TimedTokens(self._decoding.across(self._sizes), counted, tuple(times))

    def _begin(self) -> None:
        """Has the first request described, and only the tokens of later ones stamped."""
        self._clock.begin(0, CLOSE_REQUESTS if self._has_begun else 0)
        self._has_begun = True
