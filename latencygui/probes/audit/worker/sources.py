"""Where in the user's own code a clock is read."""

import ast
import contextlib
import itertools
from dataclasses import dataclass
from pathlib import Path
from types import CodeType, FrameType
from typing import TypeGuard

from latencygui.probes.audit.worker.own_files import UNREADABLE, own_path, parse

CALLERS = 3  # enough to tell the uses of a helper or a context manager apart
DEEPEST = 40
Span = tuple[int, int, int, int]  # first and last line, then first and last column


class Source:
    """A file as it was when we first met it."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.content = path.read_bytes()
        self.tree = parse(self.content, str(path))
        self.lines = self.content.splitlines()
        nodes = list(ast.walk(self.tree))
        self._calls = [node for node in nodes if _is_bare_call(node)]
        self.stops = _likely_stops(nodes)

    def text(self, line: int) -> str:
        return b"".join(self.lines[line - 1 : line]).decode(errors="replace").rstrip()

    def call_at(self, line: int, span: Span | None) -> ast.expr | None:
        calls = [call for call in self._calls if call.lineno <= line <= (call.end_lineno or 0)]
        if span:
            calls = [c for c in calls if (c.end_lineno, c.end_col_offset) == (span[1], span[3])]
        elif len(calls) > 1:
            words = ("time", "perf_counter", "monotonic")
            calls = [c for c in calls if any(word in last_name(c.func) for word in words)]
        return calls[0] if len(calls) == 1 else None


@dataclass(eq=False)
class Place:
    """One call in the user's code."""

    source: Source
    line: int
    call: ast.expr | None
    is_stop: bool  # as far as is known, and never a start
    is_start: bool = False
    readings: int = 0
    was_paired: bool = False


Stack = tuple[Place, ...]  # innermost first


class Sources:
    def __init__(self, script: Source) -> None:
        self._files: dict[str, Source | None] = {str(script.path): script}
        self._places: dict[tuple[str, int, str, int], Place] = {}

    def places(self) -> list[Place]:
        return list(self._places.values())

    def stack(self, frame: FrameType | None) -> Stack:
        """Empty unless `frame` itself is the user's."""
        found: list[Place] = []
        for _ in range(DEEPEST):
            if frame is None or len(found) > CALLERS:
                break
            name = frame.f_code.co_filename
            source = self._files[name] if name in self._files else self._meet(name)
            if source:
                found.append(self._place(source, frame))
            elif not found:
                break
            frame = frame.f_back
        return tuple(found)

    def _meet(self, name: str) -> Source | None:
        source = None
        with contextlib.suppress(*UNREADABLE):  # generated code has no lines to show
            if path := own_path(name):
                source = Source(path)
        self._files[name] = source
        return source

    def _place(self, source: Source, frame: FrameType) -> Place:
        code = frame.f_code
        key = (code.co_filename, code.co_firstlineno, code.co_name, frame.f_lasti)
        if (place := self._places.get(key)) is None:
            line, span = frame.f_lineno, _span(code, frame.f_lasti)
            call = source.call_at(line, span)
            # A call that the interpreter has optimised may report another instruction.
            same = (p for p in self.places() if (p.source, p.line) == (source, line))
            place = next((each for each in same if each.call is call), None)
            place = place or Place(source, line, call, call in source.stops)
            self._places[key] = place
        return place


def _span(code: CodeType, offset: int) -> Span | None:
    if not hasattr(code, "co_positions"):  # Python 3.10
        return None
    span = next(itertools.islice(code.co_positions(), offset // 2, None), None)
    return None if span is None or None in span else span  # type: ignore[return-value]


def _is_bare_call(node: ast.AST) -> TypeGuard[ast.Call]:
    return isinstance(node, ast.Call) and not node.args and not node.keywords


def _likely_stops(nodes: list[ast.AST]) -> set[ast.expr]:
    """A guess, which only decides on which side of a reading our own overhead falls."""
    differences = [n for n in nodes if isinstance(n, ast.BinOp) and isinstance(n.op, ast.Sub)]
    ends = {last_name(each.left) for each in differences} - {
        last_name(each.right) for each in differences
    }
    assigned = [
        n for n in nodes if isinstance(n, ast.Assign) and last_name(n.targets[0]) in ends - {""}
    ]
    return {each.left for each in differences} | {each.value for each in assigned}


def last_name(node: ast.AST) -> str:
    return getattr(node, "id", None) or getattr(node, "attr", "")


def span_of(node: ast.expr | ast.stmt) -> Span:
    return node.lineno, node.end_lineno or 0, node.col_offset, node.end_col_offset or 0
