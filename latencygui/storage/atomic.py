"""Writes a file so that the write either finishes or leaves the older file whole."""

import contextlib
import os
import shutil
import sqlite3
import uuid
from collections.abc import Iterator
from pathlib import Path

from latencygui.records.errors import Failure
from latencygui.records.source import unquoted
from latencygui.storage.file_kinds import FileKind


def typed_path(path: str | Path) -> Path:
    """Reads a path as it was typed or pasted, with its ~ or its quotes."""
    return Path(os.path.expanduser(unquoted(str(path))))  # noqa: PTH111 - Path raises for ~unknown


@contextlib.contextmanager
def replacing(path: Path, kind: FileKind | None = None) -> Iterator[Path]:
    """Yields a path to write to, which takes the place of `path` if all goes well.

    A path that the user chose comes with the `kind` of file that it may replace.
    """
    draft = None
    try:
        if path.exists() and not path.is_file() and not path.is_dir():
            with contextlib.suppress(BrokenPipeError):  # Its reader has seen enough.
                yield path  # A pipe or a terminal cannot be replaced.
            return
        check_writable(path, kind)
        target = path.resolve()  # A link stays a link.
        draft = target.with_name(f".latencygui-{uuid.uuid4().hex[:12]}{path.suffix[:16]}")
        yield draft
        with draft.open("r+b") as file:
            os.fsync(file.fileno())
        with contextlib.suppress(OSError):  # There may be no older file, and some mounts refuse.
            shutil.copymode(target, draft)
        draft.replace(target)
    except (OSError, sqlite3.Error) as error:
        raise cannot_write(path, error) from error
    finally:
        if draft is not None:
            with contextlib.suppress(OSError):
                draft.unlink()


def check_writable(path: Path, kind: FileKind | None) -> None:
    """Refuses a hopeless path, so that a command need not spend time measuring first."""
    try:
        if path.is_dir():
            raise cannot_write(path, "it is a folder")
        if not path.parent.is_dir():
            raise cannot_write(path, f"there is no folder {path.parent}")
        if not os.access(path if path.exists() else path.parent, os.W_OK):
            raise cannot_write(path, "it is read-only")
        if kind and path.is_file() and not kind.may_replace(path):
            raise cannot_write(path, f"that would replace a file that is not {kind.name}")
    except OSError as error:
        raise cannot_write(path, error) from error


def cannot_write(path: Path, cause: str | Exception) -> Failure:
    cause = getattr(cause, "strerror", None) or str(cause)
    text = f"Could not write {path}: {cause}. Choose another place or name."
    return Failure("usage", text, facts={"cause": cause})
