"""Imports the user's own `FILE.py:NAME`, and builds the model that it names."""

from __future__ import annotations

import ast
import concurrent.futures
import contextlib
import importlib
import importlib.machinery
import importlib.util
import inspect
import re
import sys
import textwrap
from collections import UserDict
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from types import ModuleType
from typing import Any
from unittest import mock

import torch
from torch import nn

from latencygui.records.errors import Failure
from latencygui.records.source import NamedCall, Source, parse_named_call
from latencygui.worker.runtimes.torch.built import SEED_CODE, Built, Progress, seeded
from latencygui.worker.runtimes.torch.failures import listed, reported_as
from latencygui.worker.runtimes.torch.inputs.containers import is_record
from latencygui.worker.runtimes.torch.inputs.guessing import required_arguments
from latencygui.worker.runtimes.torch.load_steps import Steps

_CURE = "Fix the code and reload."


@dataclass(frozen=True)
class UserSource:
    path: Path
    named: NamedCall

    @classmethod
    def of(cls, source: Source) -> UserSource:
        return cls(Path(source.absolute().path), parse_named_call(source.name))

    def __str__(self) -> str:
        is_bare_call = self.named.is_call and not self.named.arguments_code
        return f"{self.path}:{self.named}{'()' if is_bare_call else ''}"


Imported = tuple[ModuleType, str]  # the module, and code that imports it as `source`


def build_user_model(
    source: UserSource, progress: Progress, imported: Imported | None = None
) -> Built:
    named, notes, is_work = source.named, [], False
    with seeded():
        module, import_code = imported or import_file(source.path, progress)
        target, expression = find_named(module, source), f"source.{named.name}"
        progress(f"Building {named.name}")
        must_call = named.is_call or inspect.isclass(target)
        if must_call or _may_be_factory(target):
            made = _call(target, source)
            has_run = _settle(made)
            # A function of no arguments that gives no model is itself the work to be timed.
            is_work = not (must_call or callable(made) or _is_pair(made))
            if not is_work:
                target, expression = made, f"{expression}({named.arguments_code})"
            elif has_run:
                notes = [f"{named.name} ran once while loading, to see whether it builds a model."]
    model, inputs = target if _is_pair(target) else (target, None)
    if not callable(model):
        raise Failure(
            "usage",
            f"{named} gives a {type(model).__name__}, which cannot be called. Name a module, a "
            "function, or something that returns one or a (callable, inputs) pair.",
        )
    steps = Steps(
        imports=SEED_CODE + import_code,
        construct=f"{'model, inputs' if _is_pair(target) else 'model'} = {expression}",
        source_file=source.path.name,
        is_prebuilt=not expression.endswith(")"),
    )
    return Built(
        model,
        named.name,
        steps.imports + steps.construct,
        architecture=str(source),
        notes=notes,
        own_inputs=() if is_work else inputs,
        input_origin="" if is_work else f"from {source.path.name}",
        steps=steps,
    )


def import_file(path: Path, progress: Progress) -> Imported:
    progress(f"Importing {path.name}")
    try:
        path.open("rb").close()
    except OSError as error:
        text = f"Cannot read {path}: {error.strerror}. Check the path and its permissions."
        raise Failure("unreadable", text) from error
    root, name = _import_name(path)
    folders = list(dict.fromkeys([str(root), str(path.parent)]))
    sys.path[:] = [*folders, *(entry for entry in sys.path if entry not in folders)]
    importlib.invalidate_caches()
    code = f"import importlib.util, sys\nsys.path[:0] = {folders!r}\n"
    with reported_as("model-failed", f"Importing {path.name} failed", _CURE), as_imported(path):
        if "." in name:
            sys.modules.pop(name, None)
            code += f"source = importlib.import_module({name!r})\n"
            return importlib.import_module(name), code
        spec = importlib.util.spec_from_file_location(name, path)
        assert spec is not None and spec.loader is not None
        module = sys.modules[name] = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(module)
    return module, code + (
        f"spec = importlib.util.spec_from_file_location({name!r}, {str(path)!r})\n"
        "source = sys.modules[spec.name] = importlib.util.module_from_spec(spec)\n"
        "spec.loader.exec_module(source)\n"
    )


@contextlib.contextmanager
def as_imported(path: Path) -> Iterator[None]:
    """Hides our command line from the user's argparse, and compiles their sources afresh.

    Cached bytecode is dated to the second, so it can hide an edit made just before a reload.
    """
    loader = importlib.machinery.SourceFileLoader
    cached, root = loader.get_code, _import_name(path)[0]

    def get_code(self: Any, fullname: str) -> Any:
        file = Path(self.get_filename(fullname))
        if file.is_relative_to(root) and "site-packages" not in file.parts:
            return self.source_to_code(file.read_bytes(), str(file))
        return cached(self, fullname)

    with mock.patch.object(loader, "get_code", get_code), mock.patch("sys.argv", [str(path)]):
        yield


def _import_name(path: Path) -> tuple[Path, str]:
    """Returns the folder to import from and the dotted name, so that relative imports work."""
    root, parts = path.parent, [path.stem]
    while (root / "__init__.py").is_file() and root != root.parent:
        root, parts = root.parent, [root.name, *parts]
    if len(parts) == 1:  # A package need not have an __init__.py.
        with contextlib.suppress(OSError):
            dots = re.findall(rb"^\s*from\s+(\.+)", path.read_bytes(), re.MULTILINE)
            for _ in range(max(map(len, dots), default=0)):
                root, parts = root.parent, [root.name, *parts]
    if len(parts) > 1:
        return root, ".".join(parts)
    name = path.stem.replace(".", "_")
    taken_by = getattr(sys.modules.get(name), "__file__", None)
    is_taken = name in sys.stdlib_module_names or taken_by not in (None, str(path))
    return root, f"user_{name}" if is_taken else name


def find_named(module: ModuleType, source: UserSource) -> Any:
    target: Any = module
    for part in source.named.name.split("."):
        if not part.isidentifier() or not hasattr(target, part):
            offered = [
                name
                for name, value in vars(module).items()
                if isinstance(value, nn.Module)
                or (callable(value) and getattr(value, "__module__", "") == module.__name__)
            ]
            cause = f"has no {source.named.name!r}" if source.named.name else "needs a name"
            cure = f"Write {source.path.name}:NAME, with one of: {listed(offered, 12)}."
            text = f"{source.path.name} {cause}. {cure if offered else 'It defines no model.'}"
            raise Failure("usage", text)
        target = getattr(target, part)
    return target


def _may_be_factory(target: Any) -> bool:
    """Tells whether `target` is a function that needs no argument and may return something."""
    if isinstance(target, nn.Module) or not callable(target) or _returns_nothing(target):
        return False
    try:
        inspect.signature(target).bind()
    except (TypeError, ValueError):
        return False
    return True


def _returns_nothing(function: Any) -> bool:
    try:
        tree = ast.parse(textwrap.dedent(inspect.getsource(function)))
    except (OSError, TypeError, SyntaxError):
        return False
    kinds = (ast.Return, ast.Yield, ast.YieldFrom)
    returns = (node for node in ast.walk(tree) if isinstance(node, kinds) and node.value)
    return isinstance(tree.body[0], ast.FunctionDef) and not any(returns)


def _call(target: Any, source: UserSource) -> Any:
    named = source.named
    try:
        inspect.signature(target).bind(*named.args, **named.kwargs)
    except ValueError:  # It has no signature to check.
        pass
    except TypeError as error:
        example = ", ".join(f"{name}=..." for name in required_arguments(target) or [])
        raise Failure(
            "usage",
            f"{named.name} cannot be built with these arguments: {error}. "
            f"Write {source.path.name}:{named.name}({example}).",
        ) from error
    with reported_as("model-failed", f"Building {named} failed", _CURE), as_imported(source.path):
        return target(*named.args, **named.kwargs)


def _settle(made: Any) -> bool:
    """Leaves no work pending that could overlap the timed calls, and tells whether any ran."""
    if inspect.iscoroutine(made):
        made.close()  # Python would warn that it was never awaited.
    elif isinstance(made, concurrent.futures.Future):
        concurrent.futures.wait([made])
    elif isinstance(made, torch.Future):
        with contextlib.suppress(Exception):  # The timed call will report it.
            made.wait()  # type: ignore[attr-defined]
    return not (inspect.iscoroutine(made) or inspect.isgenerator(made) or inspect.isasyncgen(made))


def _is_pair(value: Any) -> bool:
    """Tells whether a value is a (callable, inputs) pair."""
    is_two = isinstance(value, tuple | list) and len(value) == 2
    inputs = (torch.Tensor, tuple, list, dict, UserDict, type(None))
    return is_two and callable(value[0]) and (isinstance(value[1], inputs) or is_record(value[1]))
