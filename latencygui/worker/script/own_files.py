"""Tells which files are the user's own, and imports those in a rewritten form."""

import ast
import functools
import os
import sys
import sysconfig
import warnings
from collections.abc import Callable, Iterator, Sequence
from importlib.machinery import SourceFileLoader
from pathlib import Path
from types import CodeType
from typing import Any

from latencygui.records.folders import PACKAGE

Rewrite = Callable[[str], CodeType | None]  # from a file's name; None leaves the file as it is
UNREADABLE = (OSError, SyntaxError, ValueError, RecursionError)
_INSTALLED = {"site-packages", "dist-packages"}
_LIBRARIES = (PACKAGE, Path(sysconfig.get_path("stdlib")).resolve())


@functools.cache
def own_path(name: str) -> Path | None:
    """Returns the real path, unless it is in Python's library or in an installed package."""
    if "site-packages" in name:  # Most are there, and this is asked at every import.
        return None
    path = Path(os.path.realpath(name))
    is_installed = _INSTALLED & {*path.parts, *Path(name).parts}
    if is_installed or any(map(path.is_relative_to, _LIBRARIES)):
        return None
    return None if any(map(_is_install_target, path.parents)) else path


@functools.cache
def _is_install_target(folder: Path) -> bool:
    """Tells whether `pip install --target` filled this folder, and the script is not in it."""
    searched = [os.path.realpath(each) for each in sys.path if isinstance(each, str)]
    is_library = str(folder) in searched[1:] and not Path(searched[0]).is_relative_to(folder)
    return is_library and any(folder.glob("*.dist-info"))


def compile_quietly(source: bytes | ast.Module, name: str, flags: int = 0) -> Any:
    """Compiles without warnings, since Python gives its own about the source."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return compile(source, name, "exec", flags, dont_inherit=True)


def parse(content: bytes, name: str) -> ast.Module:
    return compile_quietly(content, name, ast.PyCF_ONLY_AST)


def imported_files(node: ast.Import | ast.ImportFrom, importer: Path) -> Iterator[Path]:
    """Finds the user's files that this statement would run, without running any."""
    folders = [Path(entry) for entry in sys.path if own_path(entry)]
    names = [alias.name for alias in node.names]
    if isinstance(node, ast.ImportFrom):
        names = [f"{node.module}.{name}" if node.module else name for name in names]
        folders = list(importer.parents)[node.level - 1 : node.level] if node.level else folders
    for name in names:
        for place in folders:
            for part in name.split("."):
                place /= part
                files = (place / "__init__.py", place.with_name(f"{part}.py"))
                yield from filter(None, (own_path(str(f)) for f in files if os.path.isfile(f)))  # noqa: PTH113


class _GetCode:
    """Replaces `get_code` as a descriptor, so that a failed import shows no frame of ours."""

    def __init__(self, rewrite: Rewrite, packages: Sequence[str]) -> None:
        self._prefixes = tuple(f"{name}." for name in packages)
        self._rewrite, self._usual = rewrite, SourceFileLoader.get_code

    def __get__(self, loader: Any, owner: type | None = None) -> Any:
        # A subclass is another tool's rewriting, which the script relies on.
        is_ours = type(loader) is SourceFileLoader and (
            own_path(os.fspath(loader.path)) or f"{loader.name}.".startswith(self._prefixes)
        )
        code = self._rewrite(os.fspath(loader.path)) if is_ours else None
        return (lambda name: code) if code else self._usual.__get__(loader, owner)


def rewrite_on_import(rewrite: Rewrite, packages: Sequence[str] = ()) -> None:
    """Makes each of the user's modules run as `rewrite` gives it, and each of `packages` too.

    No .pyc of that is written.
    """
    SourceFileLoader.get_code = _GetCode(rewrite, packages)  # type: ignore[method-assign, assignment]
