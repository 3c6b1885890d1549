"""Works out from the user's source where a clock reading can go.

Values are followed by name, and a container counts as what it holds. A variable belongs to its
scope, while an attribute or a function is known by its bare name in every file. A wrong guess
costs only time.
"""

import ast
import re
import sys
from collections.abc import Iterable, Iterator, Sequence
from importlib.machinery import PathFinder
from pathlib import Path

from latencygui.probes.audit.worker.call_sites import last_name, span_of
from latencygui.probes.audit.worker.rewriting.name_graph import (
    FIGURE,
    TIMING_EVENT,
    NameGraph,
    figures_from,
)
from latencygui.worker.script.own_files import imported_files

_ANY_CLOCK = "time"
PARTS = ("seconds", "microseconds")  # of a timedelta
# These library calls give a value back, keep it, or hand it to a function.
_PASSING = re.compile(
    "zip|enumerate|sorted|reversed|list|tuple|set|dict|deque|iter|next|min|max|float|pairwise|chain"
    "|islice|map|partial|field|(deep)?copy|get(_nowait)?|.*pop.*|setdefault|items|values|result|recv"
    "|submit|defaultdict|OrderedDict|int|round|timestamp"
)
_SUMMING = re.compile(
    "(f|nan|cum)?(sum|mean)|average|(as_?)?(array|tensor)|Series|DataFrame|stack|concatenate|abs"
    "|total_seconds|item|tolist|astype"
)
_STORING = re.compile("append.*|put.*|add|insert|extend|update|setdefault|send|set(_result)?")
_CALLING = re.compile(
    "Thread|Timer|Process|partial|submit|(star|i)?map|apply(_async)?|reduce|call_.*|to_thread"
    "|run_in_executor|register|sorted|min|max|filter"
)
_CLOCK_LIKE = re.compile("time|now|clock|tick|stamp|counter", re.IGNORECASE)
_FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.Lambda)


class FlowReader(ast.NodeVisitor):
    """Connects the names of one file.

    `f(0)` and `f(key)` name one argument of every call of f, `f(*)` one whose place is unknown,
    and `f()` all of them. `import x` names every module's global x.
    """

    def __init__(self, graph: NameGraph, path: Path) -> None:
        self.imports: list[Path] = []
        self._graph, self._connect, self._path = graph, graph.connect, path
        self._scopes: list[tuple[ast.AST, set[str]]] = []
        self._aliases: dict[str, str] = {}
        self._modules: set[str] = set()
        self._unknown: set[str] = set()  # from modules that the script must first put on its path

    def visit_Module(self, node: ast.Module) -> None:
        self._scopes.append((node, _bound_names(node)))
        for name in self._scopes[0][1]:
            self._connect([self._variable(name)], [f"import {name}"])
        self.generic_visit(node)

    def visit_Import(self, node: ast.Import | ast.ImportFrom) -> None:
        self.imports += imported_files(node, self._path)
        for alias in node.names:
            name = alias.asname or alias.name.partition(".")[0]
            if isinstance(node, ast.Import):
                self._modules.add(name)
            else:
                self._aliases[name] = alias.name
                self._connect([alias.name, f"import {alias.name}"], [self._variable(name)])
            if not getattr(node, "level", 0) and not _can_find(getattr(node, "module", alias.name)):
                self._unknown.add(name)
            if "timeit" in (alias.name, getattr(node, "module", None)):
                self._graph.give(["repeat"], FIGURE)  # Elsewhere it is a tensor's.

    visit_ImportFrom = visit_Import

    def visit_ClassDef(self, node: ast.ClassDef) -> None:
        fields = [last_name(each.target) for each in node.body if isinstance(each, ast.AnnAssign)]
        self._receive_arguments(node.name, fields, fields)
        self._scopes.append((node, _bound_names(node)))
        for name in self._scopes[-1][1]:
            self._connect([self._variable(name)], [name])
        self.generic_visit(node)
        self._scopes.pop()

    def visit_FunctionDef(self, node: ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda) -> None:
        decorators = map(ast.unparse, getattr(node, "decorator_list", ()))
        if re.search("jit|vectorize|numba", " ".join(decorators)):
            return  # numba compiles the bytecode, and knows nothing of ours.
        owner, name, arguments = self._scopes[-1][0], self._callee(node), node.args
        if not isinstance(node, ast.Lambda):
            self._connect([name], [self._variable(name)])
        defaults = [self._value(each) for each in (*arguments.defaults, *arguments.kw_defaults)]
        names = [
            each.arg for each in (*arguments.posonlyargs, *arguments.args, *arguments.kwonlyargs)
        ]
        rest = [each.arg for each in (arguments.vararg, arguments.kwarg) if each]
        self._scopes.append((node, {*names, *rest, *_bound_names(node)}))
        for parameter, default in zip(reversed(names), reversed(defaults), strict=False):
            self._connect(default, [self._variable(parameter)])
        names = [each for each in names if each not in ("self", "cls")]
        name = owner.name if name == "__init__" and isinstance(owner, ast.ClassDef) else name
        self._receive_arguments(name, names, [self._variable(each) for each in names])
        self._connect([f"{name}()"], map(self._variable, rest))
        if isinstance(node, ast.Lambda):
            self._connect(self._value(node.body), [name])
        self.generic_visit(node)
        self._scopes.pop()

    visit_AsyncFunctionDef = visit_Lambda = visit_FunctionDef

    def visit_Call(self, node: ast.Call) -> None:
        callee = self._callee(node.func)
        arguments = [*enumerate(node.args), *((each.arg, each.value) for each in node.keywords)]
        receivers = []
        if _CALLING.fullmatch(callee):
            receivers = [f"{name}(*)" for _, each in arguments if (name := self._callee(each))]
        elif isinstance(node.func, ast.Attribute) and _STORING.fullmatch(callee):
            receivers = self._holders(node.func.value)
        elif callee == "heappush" and node.args:
            receivers = self._holders(node.args[0])
        elif callee == "setattr":
            receivers = _texts(node.args)
        for place, argument in arguments:
            where = "*" if place is None or isinstance(argument, ast.Starred) else place
            targets = [f"{callee}({where})", f"{callee}()", *receivers]
            if callee == "SimpleNamespace":
                targets.append(str(place))
            self._connect(self._value(argument), targets)
        self.generic_visit(node)

    def generic_visit(self, node: ast.AST) -> None:
        match node:
            case ast.Assign(targets, value):
                for target in targets:
                    self._assign(target, value)
            case (
                ast.AnnAssign(target=target, value=given)
                | ast.NamedExpr(target, given)
                | ast.For(target, given)
                | ast.AsyncFor(target, given)
                | ast.comprehension(target, given)
            ):
                self._assign(target, given)
            case ast.withitem(given, ast.expr() as target):
                self._assign(target, given)
            case ast.Return(given) | ast.Yield(given) | ast.YieldFrom(given):
                self._connect(self._value(given), [self._callee(self._scopes[-1][0])])
            case ast.AugAssign(target, _, ast.List() | ast.Tuple() as given):
                self._assign(target, given)
            case ast.AugAssign(target, _, given):
                self._connect(figures_from(self._value(given)), self._holders(target))
        super().generic_visit(node)

    def _assign(self, target: ast.expr, value: ast.expr | None) -> None:
        if isinstance(value, ast.Lambda):
            self._aliases[last_name(target)] = self._callee(value)
        elif isinstance(value, ast.Call) and last_name(value.func) == "namedtuple":
            fields = re.findall(r"\w+", " ".join(map(ast.unparse, value.args[1:2])))
            self._receive_arguments(last_name(target), fields, fields)
        self._connect(self._value(value), self._holders(target))

    def _receive_arguments(self, callee: str, names: list[str], variables: list[str]) -> None:
        for index, (name, variable) in enumerate(zip(names, variables, strict=True)):
            self._connect([f"{callee}({place})" for place in (index, name, "*")], [variable])

    def _variable(self, name: str) -> str:
        for scope, names in reversed(self._scopes):
            is_hidden = isinstance(scope, ast.ClassDef) and scope is not self._scopes[-1][0]
            if name in names and not is_hidden:
                return f"{self._path}:{getattr(scope, 'lineno', 0)}:{name}"
        return name

    def _callee(self, node: ast.AST) -> str:
        if isinstance(node, ast.Lambda):
            return f"{self._path}:{span_of(node)}"
        name = getattr(node, "name", "") or last_name(node)
        return self._aliases.get(name, name) if isinstance(node, ast.Name) else name

    def _holders(self, node: ast.AST) -> list[str]:
        """Returns the names that hold a value once it is stored in this target."""
        match node:
            case ast.Name(name) if name not in self._modules:
                return [self._variable(name)]
            case ast.Attribute(attr=name):
                return [name]
            case ast.Subscript(inner) | ast.Starred(inner) | ast.Call(ast.Attribute(inner)):
                return self._holders(inner)
            case ast.Tuple(items) | ast.List(items):
                return [name for item in items for name in self._holders(item)]
        return []

    def _value(self, node: ast.AST | None) -> list[str]:
        """Returns the names whose value this expression may give or hold."""
        parts: Iterable[ast.AST]
        match node:
            case ast.Name(name):
                return [self._variable(name)]
            case ast.Attribute(owner, name) if name in PARTS:
                return [name, *figures_from(self._value(owner))]
            case ast.Attribute(owner, name):
                is_module = last_name(owner) in self._modules or last_name(owner) in self._aliases
                return [name, f"import {name}"] if is_module else [name]
            case ast.Lambda():
                return [self._callee(node)]
            case ast.Call(ast.Name("getattr"), [owner, *others]):
                return [last_name(owner), *_texts(others)]
            case ast.Call((ast.Name(name) | ast.Attribute(ast.Name(name))) as function) if (
                name in self._unknown and _CLOCK_LIKE.search(last_name(function))
            ):
                return [_ANY_CLOCK, last_name(function)]
            case ast.Call(function, arguments, keywords) if _PASSING.fullmatch(last_name(function)):
                parts = [getattr(function, "value", function), *arguments, *keywords]
            case ast.Call(function, arguments) if _SUMMING.fullmatch(last_name(function)):
                parts = [getattr(function, "value", function), *arguments]
                summed = [name for part in parts for name in self._value(part)]
                return [*self._value(function), *figures_from(summed)]
            case ast.Call(function, arguments, keywords) if self._callee(function) == "Event":
                is_timing = arguments or any(each.arg != "blocking" for each in keywords)
                return [TIMING_EVENT] if is_timing else []
            case ast.Call(function):
                parts = [function]
            case ast.Subscript(part) | ast.DictComp(value=part):
                parts = [part]
            case ast.ListComp(part) | ast.SetComp(part) | ast.GeneratorExp(part):
                parts = [part]
            case ast.BinOp(left, ast.Add(), right) if ast.List in (type(left), type(right)):
                parts = [left, right]
            case ast.BinOp(left, operator, right):
                if kept := scaled(left, operator, right):
                    return self._value(kept)
                return figures_from(self._value(left) + self._value(right))
            case None | ast.Compare() | ast.UnaryOp() | ast.JoinedStr():
                return []
            case _:
                parts = ast.iter_child_nodes(node)
        return [name for part in parts for name in self._value(part)]


def scaled(left: ast.expr, operator: ast.operator, right: ast.expr) -> ast.expr | None:
    """Returns the operand whose unit this arithmetic changes, as in `t * 1000` or `t / NS`."""
    if isinstance(operator, ast.Mult | ast.Div | ast.FloorDiv) and _is_constant(right):
        return left
    return right if isinstance(operator, ast.Mult) and _is_constant(left) else None


def _is_constant(node: ast.expr) -> bool:
    if isinstance(node, ast.BinOp):
        return _is_constant(node.left) and _is_constant(node.right)
    if isinstance(node, ast.Call):
        return last_name(node.func) == "getTickFrequency"
    return isinstance(node, ast.Constant) or last_name(node).isupper()


def _can_find(module: str) -> bool:
    top = module.partition(".")[0]
    return top in sys.stdlib_module_names or top in sys.modules or bool(PathFinder.find_spec(top))


def _texts(nodes: Sequence[ast.expr]) -> list[str]:
    return [str(node.value) for node in nodes if isinstance(node, ast.Constant)]


def _bound_names(scope: ast.AST) -> set[str]:
    bound, outer = set(), set()
    for node in _walk_scope(scope):
        match node:
            case ast.Name(name, ast.Store()) | ast.FunctionDef(name) | ast.AsyncFunctionDef(name):
                bound.add(name)
            case ast.alias(name, alias):
                bound.add(alias or name.partition(".")[0])
            case ast.Global(names) | ast.Nonlocal(names):
                outer.update(names)
    return bound - outer


def _walk_scope(scope: ast.AST) -> Iterator[ast.AST]:
    waiting = list(ast.iter_child_nodes(scope))
    while waiting:
        yield (node := waiting.pop())
        if not isinstance(node, (*_FUNCTIONS, ast.ClassDef)):
            waiting += ast.iter_child_nodes(node)
