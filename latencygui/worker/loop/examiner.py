"""Learns what needs one look at some work: its weights, its padding and the separate passes."""

import contextlib
import dataclasses
from inspect import signature
from typing import Any

import torch

from latencygui.records.observations import BadValues, DtypeSpeed, Inspection, Observations, Padding
from latencygui.worker.loop.bad_values import find_bad_values
from latencygui.worker.loop.inspection import inspect, needs_inspection, usual_duration_s
from latencygui.worker.loop.token_observer import TokenObserver
from latencygui.worker.runtimes.torch.dtype_speed import compare_dtypes, likelier_dtype
from latencygui.worker.runtimes.torch.weights import parameters_of
from latencygui.worker.timing.call_timer import CallTimer
from latencygui.worker.timing.caller import Caller
from latencygui.worker.timing.token_timer import shortened
from latencygui.worker.tokens.copy_rate import copy_rate
from latencygui.worker.tokens.describing import find_padding

DTYPE_TOKENS, DTYPE_CALLS = 8, 3  # what comparing two dtypes asks for, and roughly costs


@dataclasses.dataclass
class Known:
    """Keeps what one look at some work has shown, so that later runs of it need not look again."""

    looked: bool = False
    observations: Observations = dataclasses.field(default_factory=Observations)

    def add(self, **observations: Any) -> None:
        self.observations = dataclasses.replace(self.observations, **observations)


class Examiner:
    def __init__(self, caller: Caller, tokens: TokenObserver) -> None:
        self._caller, self._tokens = caller, tokens

    def duration_s(self, cost_ms: float) -> float:
        """Estimates how long `examine` will take."""
        return usual_duration_s(cost_ms) if self._needs_inspection else 0.0

    def examine(
        self, known: Known, output: Any, cost_ms: float, first_call_ms: float, budget_s: float
    ) -> None:
        """Adds to what is `known`. A step that fails was our doing, and must not end the run."""
        with contextlib.suppress(Exception):
            known.add(bad_values=self._find_bad_weights())
        with contextlib.suppress(Exception):
            known.add(inspection=self._inspect(cost_ms, first_call_ms, budget_s))
        with contextlib.suppress(Exception):
            known.add(padding=self._find_padding())
        with contextlib.suppress(Exception):
            known.add(dtype_speed=self._compare_dtypes(cost_ms or first_call_ms, budget_s))
        if not self._tokens.generates:
            return
        decode, device = self._caller.decode, self._caller.device
        with contextlib.suppress(Exception):
            known.add(copy_rate=copy_rate(torch, device.torch_device, device.synchronize))
        with contextlib.suppress(Exception):
            known.add(text=decode(device.result(output)) if decode else None)
        with contextlib.suppress(Exception):
            known.add(fresh_lengths=self._tokens.time_fresh_lengths())

    @property
    def _needs_inspection(self) -> bool:
        # A request waits for every token by design, and its own stamps say more than the pass.
        return needs_inspection(self._caller.conditions) and not self._tokens.generates

    def _find_bad_weights(self) -> tuple[BadValues, ...]:
        bad = find_bad_values(parameters_of(self._caller.model), least=0.01)
        return (BadValues(bad[0], "weights", bad[1]),) if bad else ()

    def _inspect(self, cost_ms: float, first_call_ms: float, budget_s: float) -> Inspection | None:
        caller = self._caller
        fits = len(caller.variants) * cost_ms / 1e3 <= budget_s
        # Without synchronize, only the pass can show that the events missed the work.
        if (fits or not caller.conditions.stopwatch_is_true) and self._needs_inspection:
            return inspect(caller, budget_s, first_call_ms)
        return None

    def _find_padding(self) -> Padding | None:
        model, (args, kwargs) = self._caller.model, self._caller.variants[0]
        forward = signature(getattr(model, "forward", model))
        named = forward.bind_partial(*args).arguments | kwargs if args else kwargs
        return (
            find_padding(named.get("attention_mask")) if len(self._caller.variants) == 1 else None
        )

    def _compare_dtypes(self, cost_ms: float, budget_s: float) -> DtypeSpeed | None:
        caller, conditions = self._caller, self._caller.conditions
        if not conditions.model.shows_its_parts:
            return None
        other = likelier_dtype(conditions.workload.dtype, caller.device.torch_device)
        if conditions.workload.new_tokens > DTYPE_TOKENS:
            cost_ms *= DTYPE_TOKENS / conditions.workload.new_tokens
        if other is None or conditions.settings.speedups or DTYPE_CALLS * cost_ms / 1e3 > budget_s:
            return None
        short = caller.with_settings()
        short.use_inputs([shortened(caller.variants[0], DTYPE_TOKENS)])
        timer = CallTimer(short)
        return compare_dtypes(
            caller.model, other, lambda: timer.time_calls()[0], caller.device.synchronize
        )
