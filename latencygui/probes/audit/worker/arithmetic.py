"""Rewrites the arithmetic that a clock reading can reach, so that we see its operands.

`a - b` becomes `HOOK.bind("on_7", HOOK.sub, a, b)() if HOOK.on_7 else a - b`, at the same line and
columns. The operation runs with no frame of ours above the script's, so its errors and warnings
are Python's own. Each place has a switch, which goes off in a tight loop that holds no reading.
"""

import ast
import builtins
import contextlib
import copy
import functools
import itertools
import operator
import sys
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from types import CodeType, SimpleNamespace
from typing import Any

from latencygui.probes.audit.worker.call_sites import Span, span_of
from latencygui.probes.audit.worker.clocks import HeldReadings, Reading, is_under_compile
from latencygui.probes.audit.worker.queues import now_ms
from latencygui.probes.audit.worker.reading_flow import ReadingFlow
from latencygui.worker.script.own_files import UNREADABLE, compile_quietly, own_path, parse

HOOK = "__latencygui__"
OPERATIONS = {ast.Sub: "sub", ast.Mult: "mul", ast.Div: "truediv", ast.FloorDiv: "floordiv"}
# A loop is tight if it makes this many operations within this time. Elsewhere a switch stays on,
# since torch.compile would compile again after it has changed.
TIGHT_COUNT, TIGHT_MS = 128, 10.0
MISS_MS = 0.0004  # about what it costs to look at operands that are no readings


@dataclass(slots=True)
class _Switch:
    has_met_reading: bool = False
    misses: int = 0
    counted_ms: float = 0.0


class ArithmeticHook:
    """Serves the rewritten code, which finds its switches and operations as attributes here."""

    def __init__(self, held: HeldReadings, on_pair: Callable[[Reading, Reading], None]) -> None:
        for name in OPERATIONS.values():
            vars(self).update({each: getattr(operator, each) for each in (name, f"i{name}")})
        self.overhead_ms = 0.0
        self._held, self._on_pair = held, on_pair
        self._flow = ReadingFlow()
        self._switches: dict[str, _Switch] = {}
        self._numbers = itertools.count()

    def install(self) -> None:
        setattr(builtins, HOOK, self)

    def rewrite(self, name: str) -> CodeType | None:
        """Compiles a file of the user's, unless it can run as it is."""
        began_ms, code = now_ms(), None
        path = own_path(name) or Path(name).resolve()
        if spans := self._flow.arithmetic_in(path):
            with contextlib.suppress(*UNREADABLE):
                tree = _Rewriter(spans, self._new_switch).visit(parse(path.read_bytes(), name))
                code = compile_quietly(ast.fix_missing_locations(tree), name)
        self.overhead_ms += now_ms() - began_ms
        return code

    def bind(self, switch: str, operation: Any, left: Any, right: Any) -> Callable[[], Any]:
        """Notes any readings among the operands, and returns the operation for the script to do."""
        if not ("torch._dynamo" in sys.modules and is_under_compile(sys.modules["torch"])):
            one, other = self._held.find(left), self._held.find(right)
            if reading := one or other:
                self._switches[switch].has_met_reading = True
                if operation in (operator.sub, operator.isub):
                    if one and other:
                        self._on_pair(one, other)
                elif {type(left), type(right)} <= {int, float}:  # as in `time() * 1000`
                    with contextlib.suppress(ArithmeticError):  # The script will meet it too.
                        rescaled = self._held.keep(operation(left, right), reading)
                        return lambda: rescaled
            else:
                self._note_miss(switch)
        return functools.partial(operation, left, right)

    def __reduce__(self) -> tuple[Any, ...]:
        """Turns every switch off in a function that is pickled with its globals."""
        return SimpleNamespace, (), dict.fromkeys(self._switches, False)

    def _new_switch(self) -> str:
        switch = sys.intern(f"on_{next(self._numbers)}")
        self._switches[switch] = _Switch()
        setattr(self, switch, True)
        return switch

    def _note_miss(self, switch: str) -> None:
        state = self._switches[switch]
        if state.misses % TIGHT_COUNT == 0 and not state.has_met_reading:
            if state.misses and now_ms() - state.counted_ms < TIGHT_MS:
                setattr(self, switch, False)
            state.counted_ms = now_ms()
        state.misses += 1
        self.overhead_ms += MISS_MS


class _Rewriter(ast.NodeTransformer):
    def __init__(self, spans: set[Span], new_switch: Callable[[], str]) -> None:
        self._spans, self._new_switch = spans, new_switch

    def visit_Module(self, node: ast.Module) -> ast.AST:
        self.generic_visit(node)
        functions = (ast.FunctionDef, ast.AsyncFunctionDef, ast.Lambda)
        inside = (
            each for top in ast.walk(node) if isinstance(top, functions) for each in ast.walk(top)
        )
        if any(isinstance(each, ast.Name) and each.id == HOOK for each in inside):
            # cloudpickle sends a function to another process with its globals, but no builtins.
            first = int(ast.get_docstring(node) is not None)
            while getattr(node.body[first], "module", "") == "__future__":
                first += 1
            copied = ast.Assign([ast.Name(HOOK, ast.Store())], ast.Name(HOOK, ast.Load()))
            node.body.insert(first, copied)
        return node

    def visit_BinOp(self, node: ast.BinOp) -> ast.AST:
        self.generic_visit(node)
        if span_of(node) not in self._spans:
            return node
        switch = self._new_switch()
        watched = _call(switch, OPERATIONS[type(node.op)], node.left, node.right)
        return ast.copy_location(ast.IfExp(_of_hook(switch), watched, node), node)

    def visit_AugAssign(self, node: ast.AugAssign) -> ast.AST:
        self.generic_visit(node)
        if span_of(node) not in self._spans or not _can_repeat_target(node):
            return node
        operand = copy.deepcopy(node.target)
        operand.ctx = ast.Load()
        switch = self._new_switch()
        value = _call(switch, f"i{OPERATIONS[type(node.op)]}", operand, node.value)
        watched = ast.Assign([node.target], value)
        return ast.copy_location(ast.If(_of_hook(switch), [watched], [node]), node)


def _of_hook(name: str) -> ast.expr:
    return ast.Attribute(ast.Name(HOOK, ast.Load()), name, ast.Load())


def _call(switch: str, operation: str, left: ast.expr, right: ast.expr) -> ast.Call:
    arguments = [ast.Constant(switch), _of_hook(operation), left, right]
    return ast.Call(ast.Call(_of_hook("bind"), arguments, []), [], [])


def _can_repeat_target(node: ast.AugAssign) -> bool:
    """Tells whether `x[i] -= y` equals `x[i] = x[i] - y`, which looks at x and i twice."""
    acting = (ast.Call, ast.Await, ast.Yield, ast.YieldFrom, ast.NamedExpr)
    acts = any(isinstance(each, acting) for each in ast.walk(node))
    return isinstance(node.target, ast.Name) or not acts
