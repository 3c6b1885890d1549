"""Writes the lines that make stopwatches sound, as a unified diff."""

import ast
import difflib
import io
import os
import tokenize
from collections.abc import Mapping
from pathlib import Path

from latencygui.probes.audit.worker.call_sites import CallSite, SourceFile

_SIMPLE = (ast.Assign, ast.AnnAssign, ast.AugAssign, ast.Expr, ast.Return)
# A call inside one of these may run later than its statement, more often, or not at all.
_DEFERRING = (ast.Lambda, ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp, ast.IfExp)
Insertion = tuple[int, int, str]  # line, column in UTF-8 bytes, text


def correcting_diff(needs: Mapping[CallSite, set[int]]) -> tuple[str, str | None]:
    """Returns a diff that waits for these devices before each reading, and where it applies."""
    edited: dict[SourceFile, bytes] = {}
    for source in dict.fromkeys(site.source for site in needs):
        calls = {p.call: devices for p, devices in needs.items() if p.source is source and p.call}
        if calls and (content := _edit(source, calls)):
            edited[source] = content
    if not edited:
        return "", None
    folder = Path(os.path.commonpath([source.path.parent for source in edited]))
    return "".join(_diff(source, new, folder) for source, new in edited.items()), str(folder)


def _edit(source: SourceFile, calls: Mapping[ast.expr, set[int]]) -> bytes | None:
    encoding, _ = tokenize.detect_encoding(io.BytesIO(source.content).readline)
    lines = source.content.decode(encoding).encode().splitlines(keepends=True)
    newline = "\r\n" if lines[0].endswith(b"\r\n") else "\n"
    parents = {kid: node for node in ast.walk(source.tree) for kid in ast.iter_child_nodes(node)}
    insertions = _import_torch(source.tree, min(call.lineno for call in calls), newline)
    for call, devices in calls.items():
        names = [""] if devices <= {0} else map(str, sorted(devices))
        waits = [f"torch.cuda.synchronize({name})" for name in names]
        statement = _leading_statement(call, parents)
        indent = lines[statement.lineno - 1][: statement.col_offset] if statement else b""
        if statement and not indent.strip():
            text = "".join(f"{indent.decode()}{wait}{newline}" for wait in waits)
            insertions.append((statement.lineno, 0, text))
        else:  # synchronize returns None, so `or` goes on to the reading.
            insertions.append((call.lineno, call.col_offset, f"({' or '.join(waits)} or "))
            insertions.append((call.end_lineno or 0, call.end_col_offset or 0, ")"))
    for line, column, text in reversed(sorted(insertions, key=lambda each: each[:2])):  # noqa: C413
        lines[line - 1] = lines[line - 1][:column] + text.encode() + lines[line - 1][column:]
    content = b"".join(lines).decode().encode(encoding)
    try:
        ast.parse(content)
    except SyntaxError:
        return None
    return content


def _leading_statement(call: ast.expr, parents: Mapping[ast.AST, ast.AST]) -> ast.stmt | None:
    """Returns the statement whose first work is this call, so that a line before it will do."""
    node: ast.AST = call
    while not isinstance(node, ast.stmt):
        node = parents[node]
        if isinstance(node, _DEFERRING):
            return None
    if not isinstance(node, _SIMPLE) or node.value is None:
        return None
    work = (ast.Call, ast.BinOp, ast.UnaryOp, ast.Await, ast.Yield)
    ends = [(n.end_lineno, n.end_col_offset) for n in ast.walk(node.value) if isinstance(n, work)]
    return None if any(end <= (call.lineno, call.col_offset) for end in ends) else node


def _import_torch(tree: ast.Module, line: int, newline: str) -> list[Insertion]:
    first = next(node for node in tree.body if (node.end_lineno or 0) >= line)
    imports = [
        node
        for node in tree.body[: tree.body.index(first)]
        if isinstance(node, ast.Import | ast.ImportFrom) and (node.end_lineno or 0) < first.lineno
    ]
    aliases = [alias for node in imports if isinstance(node, ast.Import) for alias in node.names]
    if any((alias.asname or alias.name.partition(".")[0]) == "torch" for alias in aliases):
        return []
    top = min(node.lineno for node in (first, *getattr(first, "decorator_list", ())))
    return [((imports[-1].end_lineno or 0) + 1 if imports else top, 0, f"import torch{newline}")]


def _diff(source: SourceFile, content: bytes, folder: Path) -> str:
    name = source.path.relative_to(folder).as_posix()
    if " " in name:
        name += "\t"  # Without it, patch ends a name at the first space.
    # Bytes that are not UTF-8 travel as surrogates, and are written back as they were.
    old, new = (
        [line.decode(errors="surrogateescape") for line in each.splitlines(keepends=True)]
        for each in (source.content, content)
    )
    return "".join(
        line if line.endswith("\n") else f"{line}\n\\ No newline at end of file\n"
        for line in difflib.unified_diff(old, new, f"a/{name}", f"b/{name}")
    )
