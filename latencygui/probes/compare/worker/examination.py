"""Gathers what is learned of each side after its turns: its output, and why it may be slow."""

import contextlib
from collections.abc import Iterable
from dataclasses import replace

from latencygui.probes.compare.result import Outputs, Overheads, Precision, SideResult
from latencygui.probes.compare.spec import SideSpec
from latencygui.probes.compare.worker.loaded_side import LoadedSide
from latencygui.probes.compare.worker.side_process import SideProcess
from latencygui.records.errors import Failure


class Examination:
    def __init__(self, sides: Iterable[SideSpec]) -> None:
        # Any side's busy time may explain why a speed-up did not help.
        self._has_speedups = any(each.settings.speedups for each in sides)
        # These go by a side's place in the comparison.
        self.outputs: dict[int, Outputs] = {}
        self._precisions: dict[int, Precision | None] = {}
        self._overheads: dict[int, Overheads | None] = {}
        self._busy_ms: dict[int, float | None] = {}
        self._first_call: str | Outputs | None = None

    def add(self, index: int, side: LoadedSide | SideProcess, has_others: bool) -> None:
        """Examines a side once, the first one first. A step that fails costs only its finding."""
        if index in self._precisions:
            return
        self._precisions[index] = None
        with contextlib.suppress(Failure):
            self._precisions[index] = side.precision()
            if self._precisions[index] or (self._has_speedups and has_others):
                self._busy_ms[index] = side.busy_ms()
            self._overheads[index] = side.overheads() if has_others else None
        try:
            if index == 0 and has_others:
                self._first_call = side.first_call()
            elif isinstance(self._first_call, str):
                self.outputs[index] = side.outputs(self._first_call)
            elif self._first_call:
                self.outputs[index] = self._first_call
        except Failure as failure:  # Its process has ended.
            failed = Outputs("not-comparable", reason=f"the check failed. {failure.text}")
            if index:
                self.outputs[index] = failed
            else:
                self._first_call = failed

    def added_to(self, side: SideResult, index: int) -> SideResult:
        busy_ms = side.busy_ms or self._busy_ms.get(index)
        precision, overheads = self._precisions.get(index), self._overheads.get(index)
        return replace(side, precision=precision, overheads=overheads, busy_ms=busy_ms)
