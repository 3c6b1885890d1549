"""Describes a script to run, and a finding at one of its lines."""

import posixpath
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from latencygui.records.errors import Failure
from latencygui.records.place import is_here, joined
from latencygui.records.source import unquoted


@dataclass(frozen=True)
class Script:
    script: str
    arguments: tuple[str, ...]
    folder: str | None = None  # to run it in; None keeps the working folder
    is_module: bool = False  # `script` is a name, as for `python -m`

    @property
    def path(self) -> str:
        """Returns the path that says whose machine it is on: its file's, or a module's folder."""
        return joined(self.folder, "." if self.is_module else self.script)


@dataclass(frozen=True)
class LineFinding:
    id: str
    title: str
    text: str  # the evidence, then the change to make
    file: str
    line: int


def checked_script(script: str, arguments: Sequence[str], in_its_folder: bool) -> Script:
    """Returns a script as the user typed it, or raises Failure if it is no file."""
    if not is_here(unquoted(script)):  # The relay checks it.
        folder, name = posixpath.split(unquoted(script)) if in_its_folder else ("", script)
        return Script(name, tuple(arguments), folder or None)
    path = Path(unquoted(script)).expanduser()
    try:
        if not script or not path.is_file():
            cause = "is not a file" if path.exists() else "does not exist"
            raise Failure("unreadable", f"{path} {cause}. Name a Python script.")
    except OSError as error:
        raise Failure("unreadable", f"Could not read {path}: {error.strerror}.") from error
    if in_its_folder:
        return Script(str(path.absolute()), tuple(arguments), str(path.absolute().parent))
    return Script(str(path), tuple(arguments))
