"""Stamps each token where `generate()` asks whether to stop, which it does once a step.

A stamp is a host time and, on a GPU, an event that is read later. Nothing waits for the device.
"""

import contextlib
import itertools
import statistics
import sys
from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from time import perf_counter_ns
from typing import Any

from latencygui.records.generation import MOST_TOKENS, Decoding, RequestSize
from latencygui.records.observations import Padding
from latencygui.worker.tokens.describing import Description

GENERATION_MODULE = "transformers.generation.utils"
_CRITERIA = "transformers.generation.stopping_criteria"
_WHISPER = "transformers.models.whisper.generation_whisper"
_BEFORE_PREFILL = "_get_stopping_criteria"
_AFTER_FORWARD = "_update_model_kwargs_for_generation"
CLOSE_REQUESTS = 3

Stamp = tuple[int, Any]  # the host's time, and an event or None


@dataclass
class TimedRequest:
    """Holds a request's times. The first of each list is the prefill, with the first token."""

    number: int
    host_ms: list[float]
    cost_ms: list[float]
    size: RequestSize
    is_irregular: bool
    lag_ms: float | None  # only of the second and third request
    decoding: Decoding | None  # only of the first, as is the padding
    padding: Padding | None


@dataclass
class _Stamps:
    number: int
    tokens: list[Stamp]  # after one for the request's start
    earlier: int
    forwards: list[Stamp] = field(default_factory=list)
    shape: tuple[int, int] = (0, 0)  # of the decoder's text, with the first new token
    encoded_length: int | None = None
    detects_language: bool = False
    is_irregular: bool = False
    description: Description | None = None


def can_generate_here() -> bool:
    """Tells whether the code that generates has been imported, and all of it."""
    return hasattr(sys.modules.get(GENERATION_MODULE), "GenerationMixin")


@contextlib.contextmanager
def at_each_token(listener: Callable[[], bool | None]) -> Iterator[None]:
    """Calls `listener` where a token is stamped. If it returns True, the request ends there."""
    if not can_generate_here():
        yield
        return
    owner = sys.modules[_CRITERIA].StoppingCriteriaList
    method = vars(owner)["__call__"]

    def tapped(*args: Any, **kwargs: Any) -> Any:
        must_end = listener()
        rows_done = method(*args, **kwargs)
        return rows_done | True if must_end else rows_done

    owner.__call__ = tapped
    try:
        yield
    finally:
        owner.__call__ = method


class TokenClock:
    def __init__(
        self,
        new_event: Callable[[], Any] = lambda: None,
        record: Callable[[Any], None] = lambda event: None,
        after_prefill: Callable[[], None] = lambda: None,
    ) -> None:
        """`after_prefill` waits for a device that queues work and has no events."""
        self._new_event, self._record, self._after_prefill = new_event, record, after_prefill
        self._free: list[Any] = []
        self._open: _Stamps | None = None
        self._unread: deque[_Stamps] = deque()
        self._undo = contextlib.ExitStack()
        self.is_installed = self._taps_whisper = False
        self.has_events = True  # A script may have a model on the CPU beside one on the GPU.

    def install(self) -> None:
        if self.is_installed or not can_generate_here():
            return
        self.is_installed = True
        self._tap(sys.modules[_CRITERIA].StoppingCriteriaList, "__call__", self._on_token)
        mixin = sys.modules[GENERATION_MODULE].GenerationMixin
        self._tap(mixin, _BEFORE_PREFILL, self._on_request)
        self._tap(mixin, _AFTER_FORWARD, self._on_forward)

    def remove(self) -> None:
        self._undo.close()
        self.is_installed = self._taps_whisper = False

    def begin(self, number: int, earlier: int = CLOSE_REQUESTS) -> None:
        """Starts a request, after so many `earlier` ones. The first few are looked at closely."""
        if not earlier and self.is_installed and not self._taps_whisper:
            self._tap_whisper()
        self._open = _Stamps(number, [self._stamp()], earlier)

    @property
    def is_open(self) -> bool:
        return self._open is not None

    @property
    def has_tokens(self) -> bool:
        return self._open is not None and len(self._open.tokens) > 1

    def end(self) -> bool:
        """Ends the request, and tells whether it made a token."""
        has_tokens, stamps, self._open = self.has_tokens, self._open, None
        if stamps and has_tokens:
            self._unread.append(stamps)
        return has_tokens

    def take(self) -> Iterator[TimedRequest]:
        """Yields the requests that the device has finished."""
        while self._unread:
            last = self._unread[0].tokens[-1][1]
            if last is not None and not last.query():
                return
            yield self._read(self._unread.popleft())

    def _tap(self, owner: type, name: str, listener: Callable[..., None]) -> None:
        if (method := vars(owner).get(name)) is None:  # This version of the library has none.
            return

        def tapped(*args: Any, **kwargs: Any) -> Any:
            if self._open is not None:
                try:
                    listener(self._open, *args, **kwargs)
                except Exception:  # The library has changed, or the device has failed.
                    self._open = None
            return method(*args, **kwargs)

        setattr(owner, name, tapped)
        self._undo.callback(setattr, owner, name, method)

    def _tap_whisper(self) -> None:
        """Comes after `install`, since a script may import Whisper at any time."""
        if mixin := getattr(sys.modules.get(_WHISPER), "WhisperGenerationMixin", None):
            self._taps_whisper = True
            self._tap(mixin, "detect_language", self._on_detection)

    def _on_detection(self, stamps: _Stamps, *_: Any, **kwargs: Any) -> None:
        stamps.detects_language = kwargs.get("input_features") is not None

    def _on_request(
        self, stamps: _Stamps, model: Any, generation_config: Any, *_: Any, **__: Any
    ) -> None:
        # The lengths alone do not show a second request that continues the text of the first.
        if len(stamps.tokens) > 1:
            stamps.is_irregular = True
        elif not stamps.earlier:
            stamps.description = Description(model, generation_config)

    def _on_token(self, stamps: _Stamps, criteria: Any, input_ids: Any, *_: Any, **__: Any) -> None:
        rows, length = input_ids.shape
        if not (made := len(stamps.tokens) - 1):
            stamps.shape = (rows, length)
            self._after_prefill()
        elif length != stamps.shape[1] + made or made >= MOST_TOKENS:
            stamps.is_irregular = True
        if not stamps.is_irregular:
            stamps.tokens.append(self._stamp())

    def _on_forward(
        self, stamps: _Stamps, model: Any, outputs: Any, model_kwargs: Any, *_: Any, **__: Any
    ) -> None:
        if len(stamps.tokens) == 1 and (encoded := model_kwargs.get("encoder_outputs")) is not None:
            stamps.encoded_length = encoded[0].shape[1]
        if not stamps.earlier:
            stamps.description = stamps.description or Description(model, model.generation_config)
            stamps.description.follow(outputs, model_kwargs)
        elif stamps.earlier < CLOSE_REQUESTS and not stamps.is_irregular:
            stamps.forwards.append(self._stamp())

    def _stamp(self) -> Stamp:
        if not self.has_events:
            return perf_counter_ns(), None
        event = self._free.pop() if self._free else self._new_event()
        if event is not None:
            self._record(event)
        return perf_counter_ns(), event

    def _read(self, stamps: _Stamps) -> TimedRequest:
        steps = list(itertools.pairwise(stamps.tokens))
        host_ms = cost_ms = [(after[0] - before[0]) / 1e6 for before, after in steps]
        (began_ns, start), lag_ms = stamps.tokens[0], None
        if start is not None:
            cost_ms = [max(0.0, before[1].elapsed_time(after[1])) for before, after in steps]
            lags_ms = [
                start.elapsed_time(event) - (now_ns - began_ns) / 1e6
                for now_ns, event in stamps.forwards[1 : len(steps)]
            ]
            lag_ms = max(0.0, statistics.median(lags_ms)) if lags_ms else None
            self._free += [event for _, event in (*stamps.tokens, *stamps.forwards)]
        rows, length = stamps.shape[0], stamps.encoded_length or stamps.shape[1] - 1
        decoding = padding = None
        if stamps.description:
            with contextlib.suppress(Exception):  # These facts rest on the library's inner names.
                decoding = stamps.description.decoding(rows, length, stamps.detects_language)
                padding = stamps.description.padding()
        facts = ((rows, length, len(steps)), stamps.is_irregular, lag_ms, decoding, padding)
        return TimedRequest(stamps.number, host_ms, cost_ms, *facts)
