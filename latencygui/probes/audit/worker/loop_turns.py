"""Notices a loop whose first turn outweighs all the others, since one timer may enclose it."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass
from threading import get_ident
from typing import Any

from latencygui.probes.audit.worker.handling import MISS
from latencygui.probes.audit.worker.queues import now_ms

LEAST_FIRST_MS = 1.0  # A shorter first call may be no more than a hiccup of the machine.


@dataclass
class Turns:
    began_ms: float
    thread: int
    count: int = 0
    first_ms: float = 0.0


class LoopTurns:
    def __init__(self) -> None:
        self.slow_starts: dict[Hashable, Turns] = {}  # the latest run of each such loop

    def new_loop(self, switch_turns: Callable[[bool], None]) -> "Loop":
        return Loop(self.slow_starts, switch_turns)

    def note_first_turn(self, loop: Hashable, began_ms: float, count: int) -> None:
        """Notes that the first of `count` turns ends now."""
        self.slow_starts[loop] = Turns(began_ms, get_ident(), count, now_ms() - began_ms)

    def between(self, start_ms: float, stop_ms: float) -> Turns | None:
        """Returns this thread's loop whose first turn took over half of that time."""
        for turns in self.slow_starts.copy().values():
            is_inside = start_ms <= turns.began_ms <= stop_ms - turns.first_ms
            is_most = 2 * turns.first_ms > stop_ms - start_ms
            if is_inside and is_most and turns.thread == get_ident():
                return turns
        return None


class Loop:
    """Counts one loop's turns, for only as long as the first may be most of their time."""

    def __init__(
        self, slow_starts: dict[Hashable, Turns], switch_turns: Callable[[bool], None]
    ) -> None:
        self._slow_starts, self._switch_turns = slow_starts, switch_turns
        self._turns = Turns(0.0, 0)

    def enter(self, _: None) -> Any:
        self._turns = Turns(now_ms(), get_ident())
        self._switch_turns(True)
        return MISS  # This lets a loop that is entered very often be left alone.

    def turn(self, _: None) -> None:
        turns = self._turns
        turns.count += 1
        if turns.count == 1:
            return
        spent_ms = now_ms() - turns.began_ms
        if turns.count == 2:
            turns.first_ms, self._slow_starts[self] = spent_ms, turns
        is_slow = turns.first_ms >= max(LEAST_FIRST_MS, spent_ms / 2)
        if not is_slow or turns.thread != get_ident():
            self._slow_starts.pop(self, None)
            self._switch_turns(False)
