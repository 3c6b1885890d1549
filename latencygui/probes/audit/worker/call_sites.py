"""Finds where in the user's own code a clock is read."""

import ast
import contextlib
import itertools
import re
from dataclasses import dataclass
from pathlib import Path
from types import CodeType, FrameType

from latencygui.worker.script.own_files import UNREADABLE, own_path, parse

MOST_CALLERS = 3  # enough to tell the uses of a helper or a context manager apart
MOST_FRAMES = 40
_CLOCK_NAME = re.compile(
    "time|perf_counter|monotonic|now$|getTickCount|^(record|repeat|autorange)$"
)
Span = tuple[int, int, int, int]  # first and last line, then first and last column


class SourceFile:
    """Holds a file of the user's as it was when we first read it."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.content = path.read_bytes()
        self.tree = parse(self.content, str(path))
        self.lines = self.content.splitlines()
        nodes = list(ast.walk(self.tree))
        self._calls = [node for node in nodes if isinstance(node, ast.Call)]
        self.likely_stops = _likely_stops(nodes)

    def text(self, line: int) -> str:
        return b"".join(self.lines[line - 1 : line]).decode(errors="replace").rstrip()

    def call_at(self, line: int, span: Span | None) -> ast.Call | None:
        calls = [call for call in self._calls if call.lineno <= line <= (call.end_lineno or 0)]
        if span:
            calls = [c for c in calls if (c.end_lineno, c.end_col_offset) == (span[1], span[3])]
        elif len(calls) > 1:
            calls = [call for call in calls if _CLOCK_NAME.search(last_name(call.func))]
        return calls[0] if len(calls) == 1 else None


@dataclass(eq=False)
class CallSite:
    source: SourceFile
    line: int
    call: ast.Call | None
    is_stop: bool  # as far as is known, and never a start
    is_start: bool = False
    readings: int = 0


Stack = tuple[CallSite, ...]  # innermost first


class CallSites:
    def __init__(self, script: SourceFile) -> None:
        self._files: dict[str, SourceFile | None] = {str(script.path): script}
        self._sites: dict[tuple[str, int, str, int], CallSite] = {}

    def all(self) -> list[CallSite]:
        # The copy is made in one step, since the script's threads may add more meanwhile.
        return list(dict.fromkeys(self._sites.copy().values()))

    def stack(self, frame: FrameType | None) -> Stack:
        """Returns the user's calls that led to `frame`, or none if `frame` is not the user's."""
        found: list[CallSite] = []
        for _ in range(MOST_FRAMES):
            if frame is None or len(found) > MOST_CALLERS:
                break
            name = frame.f_code.co_filename
            source = self._files[name] if name in self._files else self._load(name)
            if source:
                found.append(self._site(source, frame))
            elif not found:
                break
            frame = frame.f_back
        return tuple(found)

    def nearest(self, frame: FrameType | None) -> CallSite | None:
        """Returns the innermost place in the user's code that led to `frame`."""
        while frame and not (stack := self.stack(frame)):
            frame = frame.f_back
        return stack[0] if frame else None

    def _load(self, name: str) -> SourceFile | None:
        source = None
        with contextlib.suppress(*UNREADABLE):  # Generated code has no lines to show.
            if path := own_path(name):
                source = SourceFile(path)
        self._files[name] = source
        return source

    def _site(self, source: SourceFile, frame: FrameType) -> CallSite:
        code = frame.f_code
        key = (code.co_filename, code.co_firstlineno, code.co_name, frame.f_lasti)
        if (site := self._sites.get(key)) is None:
            line, span = frame.f_lineno, _span(code, frame.f_lasti)
            call = source.call_at(line, span)
            # A call that the interpreter has optimised may report another instruction.
            same = (each for each in self.all() if (each.source, each.line) == (source, line))
            site = next((each for each in same if each.call is call), None)
            site = site or CallSite(source, line, call, call in source.likely_stops)
            self._sites[key] = site
        return site


def _span(code: CodeType, offset: int) -> Span | None:
    if not hasattr(code, "co_positions"):  # Python 3.10
        return None
    span = next(itertools.islice(code.co_positions(), offset // 2, None), None)
    return None if span is None or None in span else span  # type: ignore[return-value]


def _likely_stops(nodes: list[ast.AST]) -> set[ast.expr]:
    """Guesses the readings that stop a timer. That only decides where our own time falls."""
    differences = [n for n in nodes if isinstance(n, ast.BinOp) and isinstance(n.op, ast.Sub)]
    stops = {last_name(each.left) for each in differences} - {""}
    stops -= {last_name(each.right) for each in differences}
    assigned = [n for n in nodes if isinstance(n, ast.Assign) and last_name(n.targets[0]) in stops]
    calls = [node for node in nodes if isinstance(node, ast.Call)]
    events = {_event(c.args[0]) for c in calls if last_name(c.func) == "elapsed_time" and c.args}
    events -= {_event(c.func) for c in calls if last_name(c.func) == "elapsed_time"}
    records = {c for c in calls if last_name(c.func) == "record" and _event(c.func) in events}
    return {each.left for each in differences} | {each.value for each in assigned} | records


def _event(node: ast.expr) -> str:
    """Returns `stop` for `stop`, `self.stop.record` or `stop[i].record`."""
    while isinstance(node, ast.Subscript) or last_name(node) in ("record", "elapsed_time"):
        if not isinstance(node, ast.Subscript | ast.Attribute):
            break
        node = node.value
    return last_name(node)


def last_name(node: ast.AST) -> str:
    return getattr(node, "id", None) or getattr(node, "attr", "")


def span_of(node: ast.expr | ast.stmt) -> Span:
    return node.lineno, node.end_lineno or 0, node.col_offset, node.end_col_offset or 0
