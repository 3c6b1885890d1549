"""Finds the statement at a line, and what the source says about it."""

import ast
import contextlib
from collections.abc import Iterable, Iterator
from pathlib import Path
from types import CodeType, FrameType
from typing import Any

from latencygui.records.errors import Failure
from latencygui.worker.script.own_files import UNREADABLE, compile_quietly, parse

MARKS = "_latencygui_marks"  # the builtin through which the statement tells that it begins or ends
_BLOCKS = ("body", "orelse", "finalbody", "handlers", "cases")
_LOOPS = (ast.For, ast.AsyncFor, ast.While, ast.ListComp, ast.DictComp, ast.GeneratorExp)


class Statement:
    """Stands for a simple statement, or the header of a compound one, on any number of lines."""

    def __init__(self, path: Path, line: int) -> None:
        """Raises a Failure if the file has no statement at that line."""
        self.path, self.line = path, line
        try:
            self._content = path.read_bytes()
            tree = parse(self._content, str(path))
        except OSError as error:
            text = f"Cannot read {path}: {error.strerror}. Check the path and its permissions."
            raise Failure("unreadable", text) from error
        except UNREADABLE as error:
            text = f"{path.name} is not valid Python: {error}. Mend it, so that `python` runs it."
            raise Failure("unreadable", text) from error
        if (node := _statement_at(tree, line)) is None:
            raise Failure("usage", self._describe_absence(tree))
        self.lines = _lines_of(node)
        self._called = _called_in(node)

    @property
    def call_count(self) -> int:
        return len(self._called)

    def called_values(self, frame: FrameType) -> dict[str, Any]:
        """Returns what the statement calls by a name such as `self.net`, as the frame has it."""
        values = {}
        for name in map(ast.unparse, self._called):
            if all(part.isidentifier() for part in name.split(".")):
                with contextlib.suppress(Exception):
                    values[name] = eval(name, frame.f_globals, dict(frame.f_locals))
        return values

    def with_marks(self, file_name: str) -> CodeType | None:
        """Compiles the file, with calls of `begin` and `end` around the statement."""
        tree = parse(self._content, file_name)
        node = _statement_at(tree, self.line)
        assert node is not None

        def mark(method: str) -> ast.stmt:
            made = ast.parse(f"{MARKS} and {MARKS}.{method}()").body[0]
            for part in ast.walk(made):
                ast.copy_location(part, node)
            return made

        for _, block in [pair for holder in ast.walk(tree) for pair in _blocks_of(holder)]:
            if node in block and self._called:
                guarded = ast.Try([mark("begin"), node], [], [], [mark("end")])
                block[block.index(node)] = ast.copy_location(guarded, node)
        if not isinstance(node, ast.Match | ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef):
            for _, block in _blocks_of(node):
                if block and isinstance(block[0], ast.stmt):
                    block.insert(0, mark("end"))
        return compile_quietly(tree, file_name)

    def _describe_absence(self, tree: ast.Module) -> str:
        last, cure = len(self._content.splitlines()), "Name the line that calls the model"
        if not 1 <= self.line <= last:
            return f"{self.path.name} has no line {self.line}: it ends at line {last}. {cure}."
        calling = {n.lineno for n in ast.walk(tree) if isinstance(n, ast.stmt) and _called_in(n)}
        nearest = sorted(sorted(calling, key=lambda line: abs(line - self.line))[:2])
        hint = f"; the nearest calls are at {' and '.join(map(str, nearest))}" if nearest else ""
        return f"Line {self.line} of {self.path.name} has no statement. {cure}{hint}."


def has_loop_inside_autocast(places: Iterable[tuple[Path, int]]) -> bool:
    """Tells whether an autocast encloses a loop around these nested lines, innermost first."""
    is_in_loop = False
    for path, line in places:
        with contextlib.suppress(*UNREADABLE):
            nodes: list[Any] = list(ast.walk(parse(path.read_bytes(), str(path))))
            for node in reversed(nodes):
                if getattr(node, "lineno", line + 1) <= line <= (node.end_lineno or 0):
                    heads = [*getattr(node, "items", ()), *getattr(node, "decorator_list", ())]
                    if is_in_loop and any("autocast" in ast.unparse(each) for each in heads):
                        return True
                    is_in_loop |= isinstance(node, _LOOPS)
    return False


def _statement_at(tree: ast.Module, line: int) -> ast.stmt | None:
    """Returns the statement there. Of several, as in `if on: net(x)`, it is the last with calls."""
    found = [n for n in ast.walk(tree) if isinstance(n, ast.stmt) and line in _lines_of(n)]
    return max(reversed(found), key=lambda node: bool(_called_in(node)), default=None)


def _blocks_of(node: ast.AST) -> Iterator[tuple[str, list[Any]]]:
    for name, value in ast.iter_fields(node):
        if name in _BLOCKS and isinstance(value, list):
            yield name, value


def _own_parts(node: ast.stmt) -> list[Any]:
    """Returns all that is in a statement and not in its blocks."""
    nested = [each for _, block in _blocks_of(node) for each in block]
    parts = (part for part in ast.iter_child_nodes(node) if part not in nested)
    return [each for part in parts for each in ast.walk(part)]


def _lines_of(node: ast.stmt) -> range:
    parts = _own_parts(node) if any(_blocks_of(node)) else [node]
    ends = [node.lineno, *(getattr(part, "end_lineno", 0) for part in parts)]
    return range(node.lineno, max(ends) + 1)


def _called_in(node: ast.stmt) -> list[ast.expr]:
    return [part.func for part in _own_parts(node) if isinstance(part, ast.Call)]
