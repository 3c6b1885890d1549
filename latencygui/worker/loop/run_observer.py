"""Gathers a run's observations between its calls, and reports them as they change."""

import time
from collections.abc import Callable
from typing import Any

from latencygui.protocol.wire import Message
from latencygui.records.observations import (
    BadValues,
    Interruption,
    MemoryPoint,
    Observations,
)
from latencygui.records.plain import to_plain
from latencygui.worker.loop.bad_values import find_bad_values
from latencygui.worker.loop.examiner import Examiner, Known
from latencygui.worker.loop.token_observer import TokenObserver
from latencygui.worker.machine import compiled_graphs
from latencygui.worker.timing.caller import Caller
from latencygui.worker.timing.outputs import first_tensor

SHORTEST_COLLECTION_MS = 0.5
MOST_INTERRUPTIONS = 500


class RunObserver:
    def __init__(self, caller: Caller, send: Callable[[Message], None], known: Known) -> None:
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
        self._examiner = Examiner(caller, self.tokens)
        if known.looked:
            self._report_known()

    @property
    def wants_to_look(self) -> bool:
        return self._watches_output or not self._known.looked

    def look_duration_s(self, cost_ms: float) -> float:
        """Estimates how long the look that is still to come will take."""
        return 0.0 if self._known.looked else self._examiner.duration_s(cost_ms)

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
        self._examiner.examine(known, output, cost_ms, self._first_call_ms, budget_s)
        self._graphs = compiled_graphs()
        self._send({"type": "inspecting", "now": False})
        self._report_known()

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
        if self._known.observations != Observations():
            self._report(**to_plain(self._known.observations))

    def _report(self, **observations: Any) -> None:
        self._send({"type": "observed", "observations": observations})
