"""Serves the rewritten code, and hands its values to the parts that know what they mean.

Each place has a switch, which goes off in a tight loop where nothing of interest comes by.
"""

import ast
import builtins
import contextlib
import functools
import itertools
import operator
import sys
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from types import CodeType, SimpleNamespace
from typing import Any

from latencygui.probes.audit.worker.clocks import is_under_compile
from latencygui.probes.audit.worker.handling import MISS, Handler
from latencygui.probes.audit.worker.loop_turns import LoopTurns
from latencygui.probes.audit.worker.queues import now_ms
from latencygui.probes.audit.worker.readings import Readings
from latencygui.probes.audit.worker.rewriting.places import Place, PlaceFinder
from latencygui.probes.audit.worker.rewriting.rewriter import (
    HOOK,
    OPERATIONS,
    Rewriter,
    turn_switch,
)
from latencygui.worker.script.own_files import UNREADABLE, compile_quietly, own_path, parse

# A loop is tight if it makes this many operations within this time. Elsewhere a switch stays on,
# since torch.compile would compile again after it has changed.
TIGHT_COUNT, TIGHT_MS = 128, 10.0
MISS_MS = 0.0005  # about what it costs to look at a value that is of no interest


@dataclass(slots=True)
class _Switch:
    handle: Handler
    has_hit: bool = False
    misses: int = 0
    counted_ms: float = 0.0


class Hook:
    """Holds the switches and operations as attributes, where the rewritten code finds them."""

    def __init__(
        self, readings: Readings, handlers: Mapping[Place, Handler], loops: LoopTurns
    ) -> None:
        for name in OPERATIONS.values():
            vars(self).update({each: getattr(operator, each) for each in (name, f"i{name}")})
        self.getitem = operator.getitem
        self._readings, self._handlers, self._loops = readings, handlers, loops
        self._finder = PlaceFinder()
        self._switches: dict[str, _Switch] = {}
        self._numbers = itertools.count()

    def install(self) -> None:
        setattr(builtins, HOOK, self)

    def rewrite(self, name: str) -> CodeType | None:
        """Compiles a file of the user's, unless it can run as it is."""
        began_ms, code = now_ms(), None
        path = own_path(name) or Path(name).resolve()
        if places := self._finder.places_in(path):
            with contextlib.suppress(*UNREADABLE):
                tree = Rewriter(places, self._new_switch).visit(parse(path.read_bytes(), name))
                code = compile_quietly(ast.fix_missing_locations(tree), name)
        self._readings.overhead_ms += now_ms() - began_ms
        return code

    def see(self, switch: str, value: Any) -> Any:
        if "torch._dynamo" in sys.modules and is_under_compile(sys.modules["torch"]):
            return value
        seen = self._handle(switch, value)
        return value if seen is MISS else seen

    def bind(self, switch: str, operation: Any, left: Any, right: Any) -> Callable[[], Any]:
        """Returns the operation for the script to do."""
        if not ("torch._dynamo" in sys.modules and is_under_compile(sys.modules["torch"])):
            bound = self._handle(switch, operation, left, right)
            if bound is not MISS:
                return bound
        return functools.partial(operation, left, right)

    def bind_call(self, switch: str, function: Any, /, *args: Any, **kwargs: Any) -> Any:
        """Returns the call for the script to make."""
        if not callable(function):
            return function
        call = functools.partial(function, *args, **kwargs)
        if "torch._dynamo" in sys.modules and is_under_compile(sys.modules["torch"]):
            return call
        bound = self._handle(switch, call, sys._getframe(1))
        return call if bound is MISS else bound

    def __reduce__(self) -> tuple[Any, ...]:
        """Turns every switch off in a function that is pickled with its globals."""
        return SimpleNamespace, (), dict.fromkeys(self._switches, False)

    def _new_switch(self, place: Place) -> str:
        switch = sys.intern(f"on_{next(self._numbers)}")
        if place is Place.LOOP:
            turn = turn_switch(switch)
            loop = self._loops.new_loop(functools.partial(setattr, self, turn))
            self._switches |= {switch: _Switch(loop.enter), turn: _Switch(loop.turn)}
            setattr(self, turn, False)
        else:
            self._switches[switch] = _Switch(self._handlers[place])
        setattr(self, switch, True)
        return switch

    def _handle(self, switch: str, *values: Any) -> Any:
        state = self._switches[switch]
        seen = state.handle(*values) if self._readings.is_on else MISS
        if seen is not MISS:
            state.has_hit = True
            return seen
        if state.misses % TIGHT_COUNT == 0 and not state.has_hit:
            if state.misses and now_ms() - state.counted_ms < TIGHT_MS:
                setattr(self, switch, False)
            state.counted_ms = now_ms()
        state.misses += 1
        self._readings.overhead_ms += MISS_MS
        return MISS
