"""Gathers a run's observations between its calls, and reports them as they change."""

import contextlib
import dataclasses
import time
from collections.abc import Callable
from inspect import signature as signature_of
from typing import Any

from latencygui.protocol.wire import Message
from latencygui.records.observations import (
    BadValues,
    DtypeSpeed,
    Inspection,
    Interruption,
    MemoryPoint,
    Observations,
    Padding,
)
from latencygui.records.plain import to_plain
from latencygui.worker.loop.bad_values import find_bad_values
from latencygui.worker.loop.inspection import inspect, needs_inspection, usual_duration_s
from latencygui.worker.loop.token_observer import TokenObserver
from latencygui.worker.machine import compiled_graphs
from latencygui.worker.runtimes.torch.dtype_speed import compare_dtypes, likelier_dtype
from latencygui.worker.runtimes.torch.weights import parameters_of
from latencygui.worker.timing.call_timer import CallTimer
from latencygui.worker.timing.caller import Caller
from latencygui.worker.timing.outputs import first_tensor
from latencygui.worker.timing.token_timer import shortened
from latencygui.worker.tokens.describing import find_padding

SHORTEST_COLLECTION_MS = 0.5
MOST_INTERRUPTIONS = 500
DTYPE_TOKENS, DTYPE_CALLS = 8, 3  # what comparing two dtypes asks for, and roughly costs


@dataclasses.dataclass
class Known:
    """Keeps what one look at some work has shown, so that later runs of it need not look again."""

    looked: bool = False
    inspection: Inspection | None = None
    weights: BadValues | None = None
    others: Observations = Observations()  # noqa: RUF009 - It is frozen.


class RunObserver:
    def __init__(self, caller: Caller, send: Callable[[Message], None], known: Known) -> None:
        self._caller = caller
        self._device = caller.device
        self._send = send
        self._known = known
        self._unsent: list[Interruption] = []
        self._interruptions = 0
        self._collection_began = 0.0
        self._graphs = compiled_graphs()
        self._good_calls = 0
        self._watches_output = bool(caller.conditions.settings.feedback)
        self._first_call_ms = 0.0
        self.tokens = TokenObserver(caller, send)
        if known.looked:
            self._report_known()

    @property
    def wants_to_look(self) -> bool:
        return self._watches_output or not self._known.looked

    @property
    def _needs_inspection(self) -> bool:
        # A request waits for every token by design, and its own stamps say more than the pass.
        return needs_inspection(self._caller.conditions) and not self.tokens.generates

    def look_duration_s(self, cost_ms: float) -> float:
        """Estimates how long the look that is still to come will take."""
        is_due = not self._known.looked and self._needs_inspection
        return usual_duration_s(cost_ms) if is_due else 0.0

    def note_collection(self, phase: str, iteration: int) -> None:
        if phase == "start":
            self._collection_began = time.perf_counter()
        elif (ms := (time.perf_counter() - self._collection_began) * 1e3) > SHORTEST_COLLECTION_MS:
            self._interrupted(Interruption("gc", iteration, ms))

    def note_last_hold(self, calls: int, ms: float) -> None:
        """Notes a hold after which no call follows to carry its flag."""
        self._unsent.append(Interruption("hold", calls, ms))

    def between_calls(self, calls: int, last_call_ms: float) -> None:
        """Notes a compilation, without waiting. It follows every call long enough to hold one."""
        self._first_call_ms = self._first_call_ms or last_call_ms
        graphs = compiled_graphs()
        if graphs > self._graphs and calls > 1:
            self._interrupted(Interruption("recompile", calls - 1, last_call_ms))
        self._graphs = graphs
        self.tokens.send_finished()
        if self._unsent:
            unsent, self._unsent = self._unsent, []
            self._report(interruptions=[to_plain(each) for each in unsent])

    def note_memory(self, calls: int) -> None:
        if (used := self._device.memory_bytes()) is not None:
            self._report(memory=[to_plain(MemoryPoint(calls, used, self._device.usage(calls)))])

    def look(self, calls: int, output: Any, cost_ms: float, budget_s: float) -> None:
        """Checks the values and runs the separate pass. The loop must be standing still."""
        known = self._known
        if self._watches_output:
            self._look_at_output(calls, output)
        if known.looked:
            return
        known.looked = True
        self._send({"type": "inspecting", "now": True})
        # Whatever fails here was our doing, and must not cost the user the run.
        with contextlib.suppress(Exception):
            bad = find_bad_values(parameters_of(self._caller.model), least=0.01)
            known.weights = BadValues(bad[0], "weights", bad[1]) if bad else None
        with contextlib.suppress(Exception):
            caller = self._caller
            fits = len(caller.variants) * cost_ms / 1e3 <= budget_s
            # Without synchronize, only the pass can show that the events missed the work.
            if (fits or not caller.conditions.stopwatch_is_true) and self._needs_inspection:
                known.inspection = inspect(caller, budget_s, self._first_call_ms)
        with contextlib.suppress(Exception):
            known.others = dataclasses.replace(known.others, padding=self._find_padding())
        with contextlib.suppress(Exception):
            speed = self._compare_dtypes(cost_ms or self._first_call_ms, budget_s)
            known.others = dataclasses.replace(known.others, dtype_speed=speed)
        if self.tokens.generates:
            with contextlib.suppress(Exception):
                known.others = self.tokens.look(output, known.others)
        self._graphs = compiled_graphs()
        self._send({"type": "inspecting", "now": False})
        self._report_known()

    def _find_padding(self) -> Padding | None:
        model, (args, kwargs) = self._caller.model, self._caller.variants[0]
        signature = signature_of(getattr(model, "forward", model))
        named = signature.bind_partial(*args).arguments | kwargs if args else kwargs
        return (
            find_padding(named.get("attention_mask")) if len(self._caller.variants) == 1 else None
        )

    def _compare_dtypes(self, cost_ms: float, budget_s: float) -> DtypeSpeed | None:
        caller, conditions = self._caller, self._caller.conditions
        other = likelier_dtype(conditions.workload.dtype, self._device.torch_device)
        if conditions.workload.new_tokens > DTYPE_TOKENS:
            cost_ms *= DTYPE_TOKENS / conditions.workload.new_tokens
        if other is None or conditions.settings.speedups or DTYPE_CALLS * cost_ms / 1e3 > budget_s:
            return None
        short = caller.with_settings()
        short.use_inputs([shortened(caller.variants[0], DTYPE_TOKENS)])
        timer = CallTimer(short)
        return compare_dtypes(
            caller.model, other, lambda: timer.time_calls()[0], self._device.synchronize
        )

    def _look_at_output(self, calls: int, output: Any) -> None:
        tensor = first_tensor(self._device.result(output))
        if bad := find_bad_values([] if tensor is None else [tensor], least=0.1):
            self._watches_output = False
            found = BadValues(bad[0], "output", bad[1], self._good_calls, calls)
            self._report(bad_values=[to_plain(found)])
        self._good_calls = calls

    def _interrupted(self, interruption: Interruption) -> None:
        self._interruptions += 1
        if self._interruptions <= MOST_INTERRUPTIONS:
            self._unsent.append(interruption)

    def _report_known(self) -> None:
        if self._known.inspection:
            self._report(inspection=to_plain(self._known.inspection))
        if self._known.weights:
            self._report(bad_values=[to_plain(self._known.weights)])
        if self._known.others != Observations():
            self._report(**to_plain(self._known.others))

    def _report(self, **observations: Any) -> None:
        self._send({"type": "observed", "observations": observations})
