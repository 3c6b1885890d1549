"""Lists what a Python file offers as a model, without running it."""

import ast
import copy
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, get_args

from latencygui.records.errors import Failure

MAX_SOURCE_BYTES = 16 * 2**20
_MODULE_BASES = ("Module", "Sequential", "PreTrainedModel")
Kind = Literal["module", "instance", "function", "class"]  # in the order of the list
_Classes = dict[str, ast.ClassDef]


@dataclass(frozen=True)
class Definition:
    name: str
    signature: str  # "(classes, width=64)"; empty for an instance
    needs_arguments: bool
    kind: Kind
    keywords: tuple[str, ...] = ()  # the arguments that can be given by name


def list_definitions(path: str | Path) -> list[Definition]:
    """Returns the file's definitions by their kind, and those of a kind in the file's order."""
    statements = _top_level(_parse(Path(path)).body)
    classes = {node.name: node for node in statements if isinstance(node, ast.ClassDef)}
    found: dict[str, Definition] = {}
    for node in statements:
        if isinstance(node, ast.ClassDef):
            found[node.name] = _class_definition(node, classes)
        elif isinstance(node, ast.FunctionDef) and not node.name.startswith("_"):
            found[node.name] = _definition(node.name, "function", node.args)
        elif isinstance(node, ast.Assign | ast.AnnAssign):
            target = node.targets[0] if isinstance(node, ast.Assign) else node.target
            if isinstance(target, ast.Name) and _is_model(target.id, node.value, classes):
                found[target.id] = Definition(target.id, "", False, "instance")
    return sorted(found.values(), key=lambda definition: get_args(Kind).index(definition.kind))


def is_program(path: Path) -> bool:
    """Tells whether the file does something when it is run, besides defining things."""
    try:
        body = _parse(path).body
    except Failure:
        return False
    has_loop = any(isinstance(node, ast.For | ast.While | ast.With) for node in _top_level(body))
    if has_loop or any(map(_is_main_guard, body)):
        return True
    return bool(body) and isinstance(body[-1], ast.Expr) and isinstance(body[-1].value, ast.Call)


def _is_main_guard(node: ast.stmt) -> bool:
    return isinstance(node, ast.If) and "__main__" in ast.unparse(node.test)


def _parse(path: Path) -> ast.Module:
    try:
        if path.stat().st_size > MAX_SOURCE_BYTES:
            raise ValueError(f"it is larger than {MAX_SOURCE_BYTES // 2**20} MiB")
        return ast.parse(path.read_bytes(), path.name)
    except OSError as error:
        raise Failure("unreadable", f"Cannot read {path}: {error.strerror}.") from error
    except (SyntaxError, ValueError, RecursionError, MemoryError) as error:
        raise Failure(
            "unreadable", f"Cannot read {path.name} as Python: {error}. Fix it, or choose another."
        ) from error


def _top_level(body: list[ast.stmt]) -> list[ast.stmt]:
    """Returns the statements that an import runs, with those under `if` and `try`."""
    statements = []
    for node in body:
        if _is_main_guard(node):
            continue
        if isinstance(node, ast.If | ast.Try):
            statements += _top_level(node.body + node.orelse)
        else:
            statements.append(node)
    return statements


def _lineage(node: ast.ClassDef, classes: _Classes) -> list[ast.ClassDef]:
    """Returns the class, then its ancestors in this file."""
    lineage = [node]
    for member in lineage:
        for base in member.bases:
            parent = classes.get(ast.unparse(base))
            if parent is not None and parent not in lineage:
                lineage.append(parent)
    return lineage


def _methods(lineage: list[ast.ClassDef], name: str) -> list[ast.FunctionDef]:
    members = (item for member in lineage for item in member.body)
    return [item for item in members if isinstance(item, ast.FunctionDef) and item.name == name]


def _class_definition(node: ast.ClassDef, classes: _Classes) -> Definition:
    lineage = _lineage(node, classes)
    bases = [ast.unparse(base) for member in lineage for base in member.bases]
    is_module = any(base.endswith(_MODULE_BASES) for base in bases) or (
        bool(bases) and bool(_methods(lineage, "forward"))
    )
    constructors = _methods(lineage, "__init__")
    kind: Kind = "module" if is_module else "class"
    if not constructors:
        return Definition(node.name, "()", False, kind)
    return _definition(node.name, kind, constructors[0].args, skip=1)


def _definition(name: str, kind: Kind, arguments: ast.arguments, skip: int = 0) -> Definition:
    positional = (arguments.posonlyargs + arguments.args)[skip:]
    shown = copy.copy(arguments)
    shown.posonlyargs, shown.args = [], positional
    shown.defaults = arguments.defaults[-len(positional) :] if positional else []
    required = len(positional) > len(arguments.defaults) or None in arguments.kw_defaults
    named = (
        each for each in positional + arguments.kwonlyargs if each not in arguments.posonlyargs
    )
    keywords = tuple(each.arg for each in named)
    return Definition(name, f"({ast.unparse(shown)})", required, kind, keywords)


def _is_model(name: str, value: ast.expr | None, classes: _Classes) -> bool:
    if not isinstance(value, ast.Call):
        return False
    while isinstance(value.func, ast.Attribute) and isinstance(value.func.value, ast.Call):
        value = value.func.value  # Net().eval().to(device)
    maker = ast.unparse(value.func)
    if maker in classes:
        return _class_definition(classes[maker], classes).kind == "module"
    return maker.startswith(("nn.", "torch.nn.")) or name.lower().endswith(("model", "net"))
