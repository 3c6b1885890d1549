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

from latencygui.probes.audit.worker.clocks import Readings, Stamp, is_under_compile
from latencygui.probes.audit.worker.flows import Flows
from latencygui.probes.audit.worker.own_files import UNREADABLE, own_path, parse, quietly
from latencygui.probes.audit.worker.queues import now_ms
from latencygui.probes.audit.worker.sources import Span, span_of

HOOK = "__latencygui__"
OPERATIONS = {ast.Sub: "sub", ast.Mult: "mul", ast.Div: "truediv", ast.FloorDiv: "floordiv"}
# A loop is tight if it makes this many operations within this time. Elsewhere a switch stays on,
# since torch.compile would compile again after it has changed.
TIGHT_COUNT, TIGHT_MS = 128, 10.0
MISS_MS = 0.0004  # about what it costs to look at operands that are no readings


@dataclass(slots=True)
class _Site:
    has_met_reading: bool = False
    misses: int = 0
    counted_ms: float = 0.0


class Hook:
    """What the rewritten code calls. Its switches and operations are its attributes."""

    def __init__(self, readings: Readings, on_pair: Callable[[Stamp, Stamp], None]) -> None:
        for name in OPERATIONS.values():
            vars(self).update({each: getattr(operator, each) for each in (name, f"i{name}")})
        self.overhead_ms = 0.0
        self._readings, self._on_pair = readings, on_pair
        self._flows = Flows()
        self._sites: dict[str, _Site] = {}
        self._numbers = itertools.count()

    def install(self) -> None:
        setattr(builtins, HOOK, self)

    def rewrite(self, name: str) -> CodeType | None:
        """Compile a file of the user's, unless it can run as it is."""
        began_ms, code = now_ms(), None
        path = own_path(name) or Path(name).resolve()
        if spans := self._flows.arithmetic_in(path):
            with contextlib.suppress(*UNREADABLE), quietly():
                tree = _Rewriter(spans, self._new_switch).visit(parse(path.read_bytes(), name))
                code = compile(ast.fix_missing_locations(tree), name, "exec", dont_inherit=True)
        self.overhead_ms += now_ms() - began_ms
        return code

    def bind(self, switch: str, operation: Any, left: Any, right: Any) -> Callable[[], Any]:
        """Look at the operands of the script's arithmetic, and return it for the script to do."""
        if not ("torch._dynamo" in sys.modules and is_under_compile(sys.modules["torch"])):
            one, other = self._readings.stamp_of(left), self._readings.stamp_of(right)
            if stamp := one or other:
                self._sites[switch].has_met_reading = True
                if operation in (operator.sub, operator.isub):
                    if one and other:
                        self._on_pair(one, other)
                elif {type(left), type(right)} <= {int, float}:  # as in `time() * 1000`
                    with contextlib.suppress(ArithmeticError):  # the script is about to meet it
                        rescaled = self._readings.keep(operation(left, right), stamp)
                        return lambda: rescaled
            else:
                self._note_miss(switch)
        return functools.partial(operation, left, right)

    def __reduce__(self) -> tuple[Any, ...]:
        """A function that is pickled with its globals takes plain arithmetic with it."""
        return SimpleNamespace, (), dict.fromkeys(self._sites, False)

    def _new_switch(self) -> str:
        switch = sys.intern(f"on_{next(self._numbers)}")
        self._sites[switch] = _Site()
        setattr(self, switch, True)
        return switch

    def _note_miss(self, switch: str) -> None:
        site = self._sites[switch]
        if site.misses % TIGHT_COUNT == 0 and not site.has_met_reading:
            if site.misses and now_ms() - site.counted_ms < TIGHT_MS:
                setattr(self, switch, False)
            site.counted_ms = now_ms()
        site.misses += 1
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
    """Whether `x[i] -= y` does the same as `x[i] = x[i] - y`, which looks at x and i twice."""
    acting = (ast.Call, ast.Await, ast.Yield, ast.YieldFrom, ast.NamedExpr)
    acts = any(isinstance(each, acting) for each in ast.walk(node))
    return isinstance(node.target, ast.Name) or not acts
