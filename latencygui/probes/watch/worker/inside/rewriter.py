"""Puts a mark before each statement of a file, keeping every line and column.

A function and a loop each get two copies of their body: one with marks, and one without. So code
whose marks are off runs at its own speed, and a loop can change over between two turns:

    for item in HOOKS.turns(7, HOOKS.turn(7), HOOKS.iter(items)): ...marked...
    else:
        for item in HOOKS.rest(7): ...plain...

No variable is added, and no frame of ours lies between two of the script's.
"""

import ast
import copy
import sys
from collections.abc import Iterator
from typing import Any, TypeVar

from latencygui.probes.watch.worker.notes import Site, SiteKind

HOOKS = "__latencygui__"
# These read a function's bytecode, or trace it whole.
_COMPILERS = {"jit", "njit", "jitclass", "vectorize", "guvectorize", "cfunc", "stencil", "compile"}
_UNMARKED_METHODS = {"forward", "__del__", "__getattr__", "__getattribute__", "__setattr__"}
_FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef)
_SCOPES = (*_FUNCTIONS, ast.ClassDef)
_BODIES = ("body", "orelse", "finalbody")
_TAKE_NO_TIME = (ast.Pass, ast.Break, ast.Continue)

Function = ast.FunctionDef | ast.AsyncFunctionDef
N = TypeVar("N", bound=ast.AST)


def switch_name(site: int) -> str:
    return f"on_{site}"


class Rewriter:
    """Rewrites one file. Its sites are numbered from `first_site`."""

    def __init__(self, first_site: int) -> None:
        self.sites: list[Site] = []
        self._first_site = first_site
        self._compiled_names: set[str] = set()

    def rewrite(self, module: ast.Module) -> ast.Module:
        self._compiled_names = {
            _last_name(node.args[0])
            for node in ast.walk(module)
            if isinstance(node, ast.Call) and node.args and _last_name(node) in _COMPILERS
        }
        self._rewrite_functions(module.body)
        has_functions = bool(self.sites)
        head, body = _split_head(module.body)
        if not body:
            return module
        last = body[-1].end_lineno or 1
        site = self._add(Site("module", 1, 1, last, -1, self._next_site, ""))
        marked = self._marked_function_body(body, site)
        if has_functions:
            # cloudpickle sends a function to another process with its globals, but no builtins.
            target, value = ast.Name(HOOKS, ast.Store()), ast.Name(HOOKS, ast.Load())
            head.append(_at(ast.Assign([_at(target, body[0])], _at(value, body[0])), body[0]))
        module.body = [*head, _statement("enter", site, body[0]), marked]
        return module

    @property
    def _next_site(self) -> int:
        return self._first_site + len(self.sites)

    def _add(self, site: Site) -> int:
        self.sites.append(site)
        return self._next_site - 1

    def _rewrite_functions(self, body: list[ast.stmt], in_subclass: bool = False) -> None:
        """Rewrites the innermost first and in place, so both copies of an outer body have them."""
        for node in _statements(body):
            if isinstance(node, _SCOPES) and not self._is_compiled(node):
                is_subclass = isinstance(node, ast.ClassDef) and bool(node.bases)
                self._rewrite_functions(node.body, is_subclass)
                is_unmarked = node.name in _UNMARKED_METHODS and (
                    in_subclass or node.name != "forward"
                )
                if isinstance(node, _FUNCTIONS) and not is_unmarked:
                    self._rewrite_function(node)

    def _is_compiled(self, node: Function | ast.ClassDef) -> bool:
        decorators = set(map(_last_name, node.decorator_list))
        return node.name in self._compiled_names or bool(decorators & _COMPILERS)

    def _rewrite_function(self, node: Function) -> None:
        last_line = _last_header_line(node)
        head, body = _split_head(node.body)
        if not body:
            return
        kind: SiteKind = "generator" if any(map(_has_yield, body)) else "function"
        end = node.end_lineno or node.lineno
        site = self._add(Site(kind, node.lineno, last_line, end, -1, self._next_site, node.name))
        place = body[0]
        test = ast.BoolOp(ast.And(), [_hook(switch_name(site), place), _call("enter", site, place)])
        marked = self._marked_function_body(body, site)
        node.body = [*head, _at(ast.If(_at(test, place), [marked], body), place)]

    def _marked_function_body(self, body: list[ast.stmt], function: int) -> ast.stmt:
        # `enter` also stands for the first statement's mark.
        marked = self._marked(body, function, -1, marks_first=False)
        return _then(marked, _statement("leave", function, body[0]))

    def _marked(
        self, body: list[ast.stmt], function: int, loop: int, marks_first: bool = True
    ) -> list[ast.stmt]:
        marked: list[ast.stmt] = []
        for node in body:
            is_first = not (marks_first or marked)
            if isinstance(node, _TAKE_NO_TIME) and not is_first:
                marked.append(node)
                continue
            is_loop = isinstance(node, ast.For | ast.AsyncFor | ast.While)
            kind: SiteKind = "loop" if is_loop else "statement"
            lines = (node.lineno, _last_header_line(node), node.end_lineno or node.lineno)
            site = self._add(Site(kind, *lines, loop, function, ""))
            if not is_first:
                marked.append(_statement("at", site, node))
            if isinstance(node, ast.For | ast.AsyncFor | ast.While):
                marked += self._marked_loop(node, site, function, loop)
            else:
                marked.append(self._marked_inside(node, site, function, loop))
        return marked

    def _marked_inside(self, node: ast.stmt, site: int, function: int, loop: int) -> ast.stmt:
        if isinstance(node, _SCOPES):
            return node
        if not any(_bodies(node)):
            is_generator = self.sites[function - self._first_site].kind == "generator"
            yields = is_generator and _has_yield(node)
            return _YieldMarker(site).visit(copy.deepcopy(node)) if yields else node
        marked: Any = copy.copy(node)
        for field in ("body", "handlers", "cases", "orelse", "finalbody"):
            if field in _BODIES and hasattr(node, field):
                setattr(marked, field, self._marked(getattr(node, field), function, loop))
            elif hasattr(node, field):
                setattr(marked, field, list(map(copy.copy, getattr(node, field))))
                for clause in getattr(marked, field):
                    clause.body = self._marked(clause.body, function, loop)
        if isinstance(node, ast.With | ast.AsyncWith):  # Leaving it may wait, or write a file.
            marked.body = [_then(marked.body, _statement("back", site, node))]
        return marked

    def _marked_loop(
        self, node: ast.For | ast.AsyncFor | ast.While, site: int, function: int, outer: int
    ) -> list[ast.stmt]:
        marked, plain = copy.copy(node), copy.copy(node)
        marked.body = self._marked(node.body, function, site)
        marked.orelse = plain.orelse = self._marked(node.orelse, function, outer)
        if isinstance(marked, ast.For) and isinstance(plain, ast.For):
            items = marked.iter
            # A traceback underlines this much if there are no items to be had.
            place = items if sys.version_info >= (3, 12) else node
            iterator = _at(ast.Call(_hook("iter", place), [items], []), place)
            marked.iter = _call("turns", site, items, _call("turn", site, items), iterator)
            plain.iter, marked.orelse = _call("rest", site, items), [plain]
        elif isinstance(marked, ast.While):
            test = marked.test
            marked.test = _at(ast.BoolOp(ast.And(), [_call("turn", site, test), test]), test)
            marked.orelse = [_at(ast.If(_call("was_cut", site, test), [plain], plain.orelse), node)]
        else:  # An asynchronous iterator cannot be wrapped without a frame of ours.
            turn = _statement("turn", site, node)
            either = ast.If(_hook(switch_name(site), node), [_then(marked.body, turn)], node.body)
            marked.body = [_at(either, node)]
            return [turn, marked]
        return [marked]


class _YieldMarker(ast.NodeTransformer):
    def __init__(self, site: int) -> None:
        self._site = site

    def visit_Lambda(self, node: ast.Lambda) -> ast.AST:
        return node

    def visit_Yield(self, node: ast.Yield | ast.YieldFrom) -> ast.AST:
        self.generic_visit(node)
        node.value = _call("suspend", self._site, node, node.value or _at(ast.Constant(None), node))
        return _call("resume", self._site, node, node)

    visit_YieldFrom = visit_Yield


def _split_head(body: list[ast.stmt]) -> tuple[list[ast.stmt], list[ast.stmt]]:
    """Takes out what must come first and only once: a docstring, futures and declarations."""
    first = body[0] if body else None
    is_text = isinstance(first, ast.Expr) and isinstance(getattr(first.value, "value", 0), str)
    count = int(is_text)
    while count < len(body) and getattr(body[count], "module", "") == "__future__":
        count += 1
    head, rest = body[:count], body[count:]
    for inner in [rest, *(each for node in _statements(rest) for each in _bodies(node))]:
        for index, node in enumerate(inner):
            if isinstance(node, ast.Global | ast.Nonlocal):
                head.append(node)
                inner[index] = _at(ast.Pass(), node)
    return head, rest


def _bodies(node: ast.stmt) -> Iterator[list[ast.stmt]]:
    """Gives the blocks of a statement that run in its own scope."""
    if not isinstance(node, _SCOPES):
        yield from (getattr(node, field) for field in _BODIES if hasattr(node, field))
        for field in ("handlers", "cases"):
            yield from (clause.body for clause in getattr(node, field, ()))


def _statements(body: list[ast.stmt]) -> Iterator[ast.stmt]:
    for node in body:
        yield node
        for inner in _bodies(node):
            yield from _statements(inner)


def _has_yield(node: ast.AST) -> bool:
    if isinstance(node, ast.Yield | ast.YieldFrom):
        return True
    is_scope = isinstance(node, (*_SCOPES, ast.Lambda))
    return not is_scope and any(map(_has_yield, ast.iter_child_nodes(node)))


def _last_header_line(node: ast.stmt) -> int:
    blocks = [node.body] if isinstance(node, _SCOPES) else list(_bodies(node))
    if not blocks:
        return node.end_lineno or node.lineno
    parts = [getattr(node, name, None) for name in ("test", "iter", "subject", "returns")]
    parts += [item.context_expr for item in getattr(node, "items", ())]
    parts += ast.walk(node.args) if isinstance(node, _FUNCTIONS) else ()
    return max([node.lineno, *(getattr(part, "end_lineno", 0) for part in parts)])


def _last_name(node: ast.expr) -> str:
    if isinstance(node, ast.Call):
        return _last_name(node.func)
    return getattr(node, "attr", None) or getattr(node, "id", "")


def _at(node: N, place: ast.AST) -> N:
    return ast.copy_location(node, place)


def _hook(name: str, place: ast.AST) -> ast.expr:
    hooks = _at(ast.Name(HOOKS, ast.Load()), place)
    attribute = _at(ast.Attribute(hooks, name, ast.Load()), place)
    # Python gives a method's call the line on which its attribute ends.
    attribute.end_lineno, attribute.end_col_offset = attribute.lineno, attribute.col_offset
    return attribute


def _call(name: str, site: int, place: ast.AST, *arguments: ast.expr) -> ast.expr:
    number = _at(ast.Constant(site), place)
    return _at(ast.Call(_hook(name, place), [number, *arguments], []), place)


def _statement(name: str, site: int, place: ast.AST) -> ast.stmt:
    return _at(ast.Expr(_call(name, site, place)), place)


def _then(body: list[ast.stmt], last: ast.stmt) -> ast.stmt:
    return _at(ast.Try(body, [], [], [last]), last)
