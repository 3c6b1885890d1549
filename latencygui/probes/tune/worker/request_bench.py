"""Does the bench's work for a model that generates: a call is a request, and tokens are timed."""

import statistics
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import torch

from latencygui.probes.tune.recipe import Recipe
from latencygui.probes.tune.result import Candidate, Original
from latencygui.probes.tune.worker.bench import Applied, Bench
from latencygui.probes.tune.worker.checker import Check
from latencygui.probes.tune.worker.competing import against_leader, play_rounds
from latencygui.probes.tune.worker.orders import Attempt, Baseline, Order
from latencygui.probes.tune.worker.plan import Decoder
from latencygui.probes.tune.worker.token_checker import TokenChecker
from latencygui.records.settings import Settings
from latencygui.records.speedups import compiles
from latencygui.stats.ratio import Ratio
from latencygui.worker.runtimes.torch.faster_generate import (
    has_layers_to_fuse,
    speed_up_generate,
)
from latencygui.worker.timing.caller import Caller
from latencygui.worker.timing.rounds import TURN_MS, Rounds, Side
from latencygui.worker.timing.token_timer import token_clock
from latencygui.worker.tokens.clock import TokenClock
from latencygui.worker.tokens.copy_rate import copy_rate
from latencygui.worker.tokens.describing import step_bytes

FAR_AHEAD, LEADER_PATIENCE_S = 3, 1.5
_DTYPES = {"fp16": torch.float16, "bf16": torch.bfloat16, "fp32": torch.float32}


class RequestSide(Side):
    """Keeps the times of the tokens in its turns."""

    def __init__(self, caller: Caller, clock: TokenClock) -> None:
        generate = caller.model

        def request(*args: Any, **kwargs: Any) -> Any:
            clock.begin(0)
            output = generate(*args, **kwargs)
            clock.end()
            return output

        super().__init__(caller.with_settings(request))
        self._clock = clock
        self.requests: list[list[float]] = []

    def turn(self, turn_ms: float = TURN_MS) -> list[float]:
        times = super().turn(turn_ms)
        timed = list(self._clock.take())[-len(times) :]  # Any before them were not on the clock.
        self.requests += [each.cost_ms for each in timed if not each.is_irregular]
        return times

    def take_medians(self) -> tuple[float | None, float | None]:
        """Returns the first token's time and a later one's, in the turns since it was asked."""
        requests, self.requests = self.requests, []
        first, later = [each[0] for each in requests], [ms for each in requests for ms in each[1:]]
        return _median(first), _median(later)


class RequestBench(Bench):
    _original: RequestSide

    def _study_original(self, caller: Caller) -> None:
        self._model = caller.model.__self__  # type: ignore[attr-defined]
        self._clock = token_clock(self._device)
        self._clock.install()
        self._original = RequestSide(caller, self._clock)
        self._first_call_ms = self._original.time_calls(1)[0]
        self._progress("Computing the original's logits")
        args, kwargs = caller.variants[0]
        own = dict(zip([self._model.main_input_name], args, strict=False)) | kwargs
        limit = self._spec.logit_tolerance
        self._token_checker = TokenChecker(self._model, caller.run, own, limit)
        rate = copy_rate(torch, self._device.torch_device, self._device.synchronize)
        self._floor_ms = step_bytes(self._model) / rate * 1e3 if rate else None

    def measure_baseline(self) -> Baseline:
        self._progress("Timing the original")
        latency_ms = statistics.median(self._original.turn())
        first_ms, token_ms = self._original.take_medians()
        figures = Original(
            latency_ms, self._first_call_ms, None, None, first_ms, token_ms, self._floor_ms
        )
        config = self._model.config.get_text_config(decoder=True)
        heads = getattr(config, "num_attention_heads", None)
        decoder = Decoder(
            attention=str(config._attn_implementation),
            has_sdpa=bool(self._model._supports_sdpa),
            shares_keys=(getattr(config, "num_key_value_heads", None) or heads) != heads,
            has_layers_to_fuse=has_layers_to_fuse(self._model),
        )
        facts = replace(self._facts(is_launch_bound=False), decoder=decoder)
        return Baseline(facts, self._token_checker.summary(), figures)

    def attempt(self, order: Order) -> Attempt:
        self._floor_ms = order.floor_ms or self._floor_ms
        return super().attempt(order)

    def close(self) -> None:
        self._clock.remove()
        self._keep_only(Recipe())

    def _speed_up(self, settings: Settings, on_copied: Callable[[], None]) -> tuple[Any, str]:
        if not settings.speedups:
            return self._model.generate, ""
        device = self._device.torch_device
        return speed_up_generate(self._model, settings.speedups, device, on_copied)

    def _new_side(self, caller: Caller, recipe: Recipe) -> Side:
        return RequestSide(caller, self._clock)

    def _first_look(self, recipe: Recipe, leader: Recipe, applied: Applied) -> None:
        """Drops nothing: a static cache must pass to be compiled, though it gains nothing alone."""

    def _check(self, recipe: Recipe, side: Side) -> Check:
        # Another batch would be compiled afresh, which takes as long again.
        dtype, other_batch = self._dtype(recipe), not compiles(recipe)
        return self._token_checker.check(side.caller.run, dtype, other_batch)

    def _compete(self, side: Side, leader: Side | None, is_final: bool) -> tuple[Rounds, Ratio]:
        """Gives an original that is far behind only the fewest rounds, since each takes seconds."""
        if is_final or (self._original.call_ms or 0) < FAR_AHEAD * ((leader or side).call_ms or 0):
            return super()._compete(side, leader, is_final)
        rounds = play_rounds([side, self._original], self._progress, False, patience_s=0)
        if leader is None:
            return rounds, against_leader(rounds)
        close = play_rounds([side, leader], self._progress, False, LEADER_PATIENCE_S)
        return rounds, against_leader(close)

    def _with_details(self, candidate: Candidate, side: Side, pools: Any) -> Candidate:
        assert isinstance(side, RequestSide)
        first_ms, token_ms = side.take_medians()
        floor_ms, dtype = self._floor_ms, self._dtype(Recipe(side.settings.speedups))
        floor_ms = floor_ms and floor_ms * dtype.itemsize / self._model.dtype.itemsize
        return replace(
            candidate,
            first_token_ms=first_ms,
            token_ms=token_ms,
            original_token_ms=self._original.take_medians()[1],
            times_floor=token_ms / floor_ms if token_ms and floor_ms else None,
        )

    def _dtype(self, recipe: Recipe) -> torch.dtype:
        return next((_DTYPES[step] for step in recipe if step in _DTYPES), self._model.dtype)


def _median(values: list[float]) -> float | None:
    return statistics.median(values) if values else None
