"""Picks the places to rewrite. They are few, so that inner loops and models run as written."""

import ast
import enum
import re
from collections import defaultdict, deque
from pathlib import Path
from typing import NamedTuple

from latencygui.probes.audit.worker.call_sites import Span, last_name, span_of
from latencygui.probes.audit.worker.rewriting.flow_reader import PARTS, FlowReader, scaled
from latencygui.probes.audit.worker.rewriting.name_graph import (
    BUILTIN,
    CLOCK_FUNCTIONS,
    FIGURE,
    MASK,
    READING,
    TIMED,
    NameGraph,
    is_figure,
    timed_by,
)
from latencygui.worker.script.own_files import UNREADABLE, parse

MOST_FILES_AHEAD = 300  # Further ones are read when they are imported.
_MEANS = re.compile("(f|nan)?mean|average|getAvgTime.*|getFPS")
_ITERATING = re.compile(
    "list|tuple|set|dict|deque|sum|min|max|sorted|any|all|zip|enumerate|map|filter|islice|chain"
    "|tqdm|join|extend|fromiter"
)
_RUNNING = re.compile("run|run_until_complete")
_AWAITING = re.compile("gather|wait(_for)?|as_completed|create_task|ensure_future")
_MASK_NAMES = re.compile("mask|keep|valid", re.IGNORECASE)
_ANY_SCOPE = "any scope"  # It is TIMED if some scope is.
_MAKING = (ast.GeneratorExp, ast.ListComp, ast.DictComp, ast.IfExp)
_STOPWATCH_METHODS = ("start", "stop", "record", "elapsed_time")
_IMMEDIATE = {
    *CLOCK_FUNCTIONS,
    *_STOPWATCH_METHODS,
    *(
        "append",
        "print",
        "len",
        "abs",
        "int",
        "float",
        "str",
        "round",
        "sum",
        "min",
        "max",
        "range",
    ),
}
_EAGER_MODULES = ("math", "np", "numpy", "cv2", "random")


class Place(enum.Enum):
    """Names what the audit wants to see at a place. Several at one place nest in this order."""

    ARITHMETIC = enum.auto()
    CLOCK_CALL = enum.auto()
    MASKING = enum.auto()  # indexing by a mask, which waits for the GPU
    MEAN = enum.auto()
    SECONDS = enum.auto()
    MICROSECONDS = enum.auto()
    RAN = enum.auto()  # an expression that runs coroutines to their end
    MADE = enum.auto()
    DISCARDED = enum.auto()
    AWAITED = enum.auto()
    ITERATED = enum.auto()
    STEPPED = enum.auto()  # the argument of `next`
    LOOP = enum.auto()


Node = tuple[type, Span]  # Inside an f-string, a span alone may be shared before Python 3.12.
Need = tuple[list[str], int]  # One of these names must hold one of these bits.


def key_of(node: ast.expr | ast.stmt) -> Node:
    return type(node), span_of(node)


class Candidate(NamedTuple):
    node: Node
    place: Place
    needs: tuple[Need, ...]


class PlaceFinder:
    def __init__(self) -> None:
        self._graph = NameGraph()
        self._candidates: dict[Path, list[Candidate]] = {}

    def places_in(self, path: Path) -> dict[Node, set[Place]]:
        waiting = deque([path])
        while waiting and (
            path not in self._candidates or len(self._candidates) < MOST_FILES_AHEAD
        ):
            if (each := waiting.popleft()) not in self._candidates:
                waiting += self._read(each)
        places = defaultdict(set)
        for node, place, needs in self._candidates[path]:
            if all(self._graph.holds(*need) for need in needs):
                places[node].add(place)
        return places

    def _read(self, path: Path) -> list[Path]:
        """Follows the values of one file, and returns the user's files that it imports."""
        reader = _PlaceReader(self._graph, path)
        self._candidates[path] = reader.candidates
        try:
            reader.visit(parse(path.read_bytes(), str(path)))
        except UNREADABLE:  # Python says so itself, if the file is ever imported.
            reader.candidates.clear()
        return reader.imports


class _PlaceReader(FlowReader):
    """Lists a file's candidates while it connects its names.

    A scope is timed if it reads a clock, or calls a function or a class that reads one itself.
    """

    def __init__(self, graph: NameGraph, path: Path) -> None:
        super().__init__(graph, path)
        self.candidates: list[Candidate] = []

    def generic_visit(self, node: ast.AST) -> None:
        match node:
            case ast.BinOp(left, operator, right) | ast.AugAssign(left, operator, right):
                self._note_arithmetic(node, left, operator, right)
            case ast.Call():
                self._note_clock_call(node)
                self._note_consuming_call(node)
            case ast.Compare(left, _, others):  # `spent.seconds >= 1` loses nothing.
                for each in (left, *others):
                    self.visit(each.value if isinstance(each, ast.Attribute) else each)
                return
            case ast.Attribute(owner, name, ast.Load()) if name in PARTS:
                self._add(owner, Place[name.upper()], (self._value(owner), FIGURE))
            case ast.Assign([target, *_], value) | ast.AnnAssign(target, _, ast.expr() as value):
                self._note_made(value, target)
                if _compares(value):
                    self._graph.give(self._holders(target), MASK)
                if isinstance(target, ast.Tuple | ast.List):
                    self._note_use(value, Place.ITERATED)
            case ast.Expr(ast.Call(ast.Attribute(target, "append"), [value])):
                self._note_made(value, target)
            case ast.Expr(ast.Call() as value) if self._may_defer(value):
                self._add(value, Place.DISCARDED, ([self._of_scope("timed")], TIMED))
            case ast.For(iter=value) | ast.comprehension(iter=value):
                self._note_use(value, Place.ITERATED)
            case ast.Starred(value, ast.Load()):
                self._note_use(value, Place.ITERATED)
            case ast.Subscript(_, index, ast.Load()):
                self._note_masking(node, index)
            case ast.Await(value):
                self._note_run(node, value)
        if isinstance(node, ast.For | ast.While):
            self._note_loop(node)
        super().generic_visit(node)

    def _add(self, node: ast.expr | ast.stmt, place: Place, *needs: Need) -> None:
        if all(names for names, _ in needs):
            self.candidates.append(Candidate(key_of(node), place, needs))

    def _of_scope(self, fact: str) -> str:
        return f"{self._path}:{getattr(self._scopes[-1][0], 'lineno', 0)} {fact}"

    def _note_arithmetic(
        self, node: ast.expr | ast.stmt, left: ast.expr, operator: ast.operator, right: ast.expr
    ) -> None:
        if isinstance(operator, ast.Sub):
            one, other = ([n for n in self._value(e) if not is_figure(n)] for e in (left, right))
            self._add(node, Place.ARITHMETIC, (one + other if one and other else [], READING))
        elif kept := scaled(left, operator, right):
            self._add(node, Place.ARITHMETIC, (self._value(kept), READING))
        if isinstance(operator, ast.Div | ast.FloorDiv):
            operands = self._value(left) + self._value(right)
            self._add(node, Place.ARITHMETIC, (operands, FIGURE))
            self._connect(operands, [self._of_scope("divides")])

    def _note_clock_call(self, node: ast.Call) -> None:
        name, owner = self._callee(node.func), getattr(node.func, "value", None)
        called = self._value(node.func)
        if name in _STOPWATCH_METHODS:
            called = self._value(owner)
        elif name == "record_event" and node.args:
            called = self._value(node.args[0])
        self._note_reading(name, called)
        if _MEANS.fullmatch(name):
            averaged = [n for each in (owner, *node.args[:1]) for n in self._value(each)]
            self._add(node, Place.MEAN, (averaged, FIGURE | BUILTIN))
        unpacks = any(isinstance(each, ast.Starred) for each in node.args)
        if unpacks or any(each.arg is None for each in node.keywords):
            return  # An error in the unpacking would name our function.
        if name in ("int", "round", "timestamp"):
            self._add(node, Place.CLOCK_CALL, (self._value(node), READING))
        else:
            self._add(node, Place.CLOCK_CALL, (called, BUILTIN))

    def _note_reading(self, callee: str, called: list[str]) -> None:
        reads, timed = self._of_scope("reads"), self._of_scope("timed")
        owners = [f"timing {getattr(scope, 'name', '')}" for scope, _ in self._scopes[1:][-2:]]
        self._connect(called, [reads])
        self._connect([timed_by(reads)], [timed, _ANY_SCOPE, *owners])
        self._connect([f"timing {callee}"] if callee else [], [timed])

    def _note_masking(self, node: ast.expr, index: ast.expr) -> None:
        parts = [each for each in ast.walk(index) if isinstance(each, ast.Name | ast.Attribute)]
        is_mask = _compares(index) or any(_MASK_NAMES.search(last_name(each)) for each in parts)
        needs = [] if is_mask else [([name for e in parts for name in self._value(e)], MASK)]
        self._add(node, Place.MASKING, ([_ANY_SCOPE], TIMED), *needs)

    def _may_defer(self, value: ast.expr) -> bool:
        """Rules out what is known to be done at once, since our look would add to a timer."""
        if not isinstance(value, ast.Call):
            return isinstance(value, _MAKING)
        owner = last_name(getattr(value.func, "value", value))
        return self._callee(value.func) not in _IMMEDIATE and owner not in _EAGER_MODULES

    def _note_made(self, value: ast.expr, target: ast.expr) -> None:
        if self._may_defer(value):
            self._add(value, Place.MADE, ([self._of_scope("timed")], TIMED))
            self._connect([self._of_scope("timed")], self._holders(target))

    def _note_use(self, value: ast.expr, place: Place) -> None:
        if not isinstance(value, ast.Starred):  # It is noted as iterated.
            self._add(value, place, (self._value(value), TIMED))

    def _note_consuming_call(self, node: ast.Call) -> None:
        name = self._callee(node.func)
        if name in ("timeit", "repeat", "Timer"):
            for each in [*node.args[:1], *(k.value for k in node.keywords if k.arg == "stmt")]:
                if isinstance(each, ast.Lambda) and self._may_defer(each.body):
                    self._add(each.body, Place.DISCARDED, (["repeat"], FIGURE))
        elif name == "result" and isinstance(node.func, ast.Attribute):
            self._note_use(node.func.value, Place.AWAITED)
        elif name == "next" and node.args:
            self._note_use(node.args[0], Place.STEPPED)
        elif _RUNNING.fullmatch(name) and node.args:
            self._note_run(node, node.args[0])
        elif _AWAITING.fullmatch(name) or _ITERATING.fullmatch(name):
            for each in node.args:
                self._note_use(each, Place.AWAITED if _AWAITING.fullmatch(name) else Place.ITERATED)

    def _note_run(self, node: ast.expr, awaited: ast.expr) -> None:
        self._note_use(awaited, Place.AWAITED)
        parts = (each for each in ast.walk(awaited) if isinstance(each, ast.Name | ast.Attribute))
        self._add(node, Place.RAN, ([name for part in parts for name in self._value(part)], TIMED))

    def _note_loop(self, node: ast.For | ast.While) -> None:
        """Notes a loop that one timer may enclose, and whose turns its reading is divided among."""
        if any(isinstance(each, ast.Call) for line in node.body for each in ast.walk(line)):
            timed, divides = self._of_scope("timed"), self._of_scope("divides")
            self._add(node, Place.LOOP, ([timed], TIMED), ([divides], FIGURE))


def _compares(node: ast.AST) -> bool:
    """Tells whether a value may be that of a comparison, as opposed to being chosen by one."""
    if isinstance(node, ast.IfExp | ast.comprehension | ast.Lambda):
        return False
    return isinstance(node, ast.Compare) or any(map(_compares, ast.iter_child_nodes(node)))
