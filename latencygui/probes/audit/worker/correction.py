"""Writes the lines that make stopwatches sound, as a unified diff."""

import ast
import difflib
import io
import os
import tokenize
from collections.abc import Mapping
from pathlib import Path

from latencygui.probes.audit.worker.call_sites import CallSite, SourceFile, last_name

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


def _edit(source: SourceFile, calls: Mapping[ast.Call, set[int]]) -> bytes | None:
    encoding, _ = tokenize.detect_encoding(io.BytesIO(source.content).readline)
    lines = source.content.decode(encoding).encode().splitlines(keepends=True)
    newline = "\r\n" if lines[0].endswith(b"\r\n") else "\n"
    parents = {kid: node for node in ast.walk(source.tree) for kid in ast.iter_child_nodes(node)}
    insertions: list[Insertion] = []
    imports, first_line = {"torch": "import torch"}, min(call.lineno for call in calls)
    for call, devices in calls.items():
        names = [""] if devices <= {0} else map(str, sorted(devices))
        waits = [f"torch.cuda.synchronize({name})" for name in names]
        if _is_timeit(call):
            if (made := _timeit_setup(call, source.tree)) and (given := _last_argument(made)):
                timer = f", timer=lambda: {' or '.join(waits)} or perf_counter()"
                insertions.append((given.end_lineno or 0, given.end_col_offset or 0, timer))
                imports["perf_counter"] = "from time import perf_counter"
                first_line = min(first_line, made.lineno)
            continue
        statement = _leading_statement(call, parents)
        indent = lines[statement.lineno - 1][: statement.col_offset] if statement else b""
        if statement and not indent.strip():
            text = "".join(f"{indent.decode()}{wait}{newline}" for wait in waits)
            insertions.append((statement.lineno, 0, text))
        else:  # synchronize returns None, so `or` goes on to the reading.
            insertions.append((call.lineno, call.col_offset, f"({' or '.join(waits)} or "))
            insertions.append((call.end_lineno or 0, call.end_col_offset or 0, ")"))
    if not insertions:
        return None
    insertions = _imports(source.tree, imports, first_line, newline) + _without_twins(insertions)
    for line, column, text in reversed(sorted(insertions, key=lambda each: each[:2])):  # noqa: C413
        lines[line - 1] = lines[line - 1][:column] + text.encode() + lines[line - 1][column:]
    content = b"".join(lines).decode().encode(encoding)
    try:
        ast.parse(content)
    except SyntaxError:
        return None
    return content


def _without_twins(insertions: list[Insertion]) -> list[Insertion]:
    """Keeps one `timer` argument for a Timer that is run from several lines."""
    timers = {each[:2]: each for each in insertions if each[2].startswith(",")}
    return [each for each in insertions if not each[2].startswith(",")] + list(timers.values())


def _is_timeit(call: ast.Call) -> bool:
    return last_name(call.func) in ("timeit", "repeat", "autorange")


def _timeit_setup(call: ast.Call, tree: ast.Module) -> ast.Call | None:
    """Returns the call that can be given the `timer` of this run of timeit."""
    owner = getattr(call.func, "value", None)
    if owner is None or last_name(owner) == "timeit":
        return call
    made = [owner] + [
        node.value
        for node in ast.walk(tree)
        if isinstance(node, ast.Assign) and last_name(node.targets[0]) == last_name(owner) != ""
    ]
    timers = [e for e in made if isinstance(e, ast.Call) and last_name(e.func) == "Timer"]
    return timers[0] if len(timers) == 1 else None


def _last_argument(call: ast.Call) -> ast.expr | ast.keyword | None:
    """Returns the argument that `timer` can follow, unless the call may have a timer already."""
    has_timer = len(call.args) > 2 or any(each.arg in ("timer", None) for each in call.keywords)
    given: list[ast.expr | ast.keyword] = [*call.args, *call.keywords]
    return given[-1] if given and not has_timer else None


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


def _imports(tree: ast.Module, wanted: dict[str, str], line: int, newline: str) -> list[Insertion]:
    """Returns the import of each wanted name that the file lacks by this line."""
    first = next(node for node in tree.body if (node.end_lineno or 0) >= line)
    imports = [
        node
        for node in tree.body[: tree.body.index(first)]
        if isinstance(node, ast.Import | ast.ImportFrom) and (node.end_lineno or 0) < first.lineno
    ]
    bound = {each.asname or each.name.partition(".")[0] for node in imports for each in node.names}
    text = "".join(
        f"{statement}{newline}" for name, statement in wanted.items() if name not in bound
    )
    top = min(node.lineno for node in (first, *getattr(first, "decorator_list", ())))
    return [((imports[-1].end_lineno or 0) + 1 if imports else top, 0, text)]


def _diff(source: SourceFile, content: bytes, folder: Path) -> str:
    name = Path(os.path.relpath(source.path, folder)).as_posix()  # One may start with //.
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
