"""Changes a file's syntax tree so that the hook sees the values at its places.

`a - b` becomes `HOOK.bind("on_7", HOOK.sub, a, b)() if HOOK.on_7 else a - b`, at the same line and
columns. An operation or a call runs with no frame of ours above the script's, so its errors and
warnings are Python's own.
"""

import ast
import copy
from collections.abc import Callable, Mapping
from typing import Any

from latencygui.probes.audit.worker.rewriting.places import Node, Place, key_of

HOOK = "__latencygui__"
OPERATIONS = {ast.Sub: "sub", ast.Mult: "mul", ast.Div: "truediv", ast.FloorDiv: "floordiv"}


def turn_switch(switch: str) -> str:
    """Names the switch in the body of the loop that has this switch before it."""
    return f"{switch}_turn"


class Rewriter(ast.NodeTransformer):
    def __init__(
        self, places: Mapping[Node, set[Place]], new_switch: Callable[[Place], str]
    ) -> None:
        self._places, self._new_switch = places, new_switch

    def visit(self, node: ast.AST) -> Any:
        changed = super().visit(node)
        if isinstance(node, ast.expr):
            for place in sorted(self._places.get(key_of(node), ()), key=lambda each: each.value):
                switch = self._new_switch(place)
                choice = ast.IfExp(_of_hook(switch), _watched(changed, place, switch), changed)
                changed = ast.copy_location(choice, node)
        return changed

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

    def visit_AugAssign(self, node: ast.AugAssign) -> ast.AST:
        is_watched = key_of(node) in self._places and _can_repeat_target(node)
        self.generic_visit(node)
        if not is_watched:
            return node
        operand = copy.deepcopy(node.target)
        operand.ctx = ast.Load()
        switch = self._new_switch(Place.ARITHMETIC)
        operation = _of_hook(f"i{OPERATIONS[type(node.op)]}")
        value = ast.Call(_call_hook("bind", switch, operation, operand, node.value), [], [])
        watched = ast.Assign([node.target], value)
        return ast.copy_location(ast.If(_of_hook(switch), [watched], [node]), node)

    def visit_For(self, node: ast.For | ast.While) -> ast.AST | list[ast.stmt]:
        self.generic_visit(node)
        if key_of(node) not in self._places:
            return node
        switch = self._new_switch(Place.LOOP)
        node.body.insert(0, _announce(turn_switch(switch), node.body[0]))
        return [_announce(switch, node), node]

    visit_While = visit_For


def _watched(node: Any, place: Place, switch: str) -> ast.expr:
    if place is Place.ARITHMETIC:
        operation = _of_hook(OPERATIONS[type(node.op)])
        return ast.Call(_call_hook("bind", switch, operation, node.left, node.right), [], [])
    if place is Place.MASKING:
        bound = _call_hook("bind", switch, _of_hook("getitem"), node.value, node.slice)
        return ast.Call(bound, [], [])
    if place is Place.CLOCK_CALL:
        bound = _call_hook("bind_call", switch, node.func, *node.args)
        bound.keywords = node.keywords
        return ast.Call(bound, [], [])
    return _call_hook("see", switch, node)


def _announce(switch: str, at: ast.stmt) -> ast.stmt:
    call = ast.Expr(_call_hook("see", switch, ast.Constant(None)))
    return ast.copy_location(ast.If(_of_hook(switch), [call], []), at)


def _of_hook(name: str) -> ast.expr:
    return ast.Attribute(ast.Name(HOOK, ast.Load()), name, ast.Load())


def _call_hook(method: str, switch: str, *arguments: ast.expr) -> ast.Call:
    return ast.Call(_of_hook(method), [ast.Constant(switch), *arguments], [])


def _can_repeat_target(node: ast.AugAssign) -> bool:
    """Tells whether `x[i] -= y` equals `x[i] = x[i] - y`, which looks at x and i twice."""
    acting = (ast.Call, ast.Await, ast.Yield, ast.YieldFrom, ast.NamedExpr)
    acts = any(isinstance(each, acting) for each in ast.walk(node))
    return isinstance(node.target, ast.Name) or not acts
