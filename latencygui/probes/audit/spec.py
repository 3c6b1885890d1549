"""Holds the options of an audit."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from latencygui.records.errors import Failure
from latencygui.records.source import unquoted


@dataclass(frozen=True)
class AuditOptions:
    script: str
    arguments: tuple[str, ...]
    folder: str | None = None  # to run it in; None keeps the working folder


def checked_options(script: str, arguments: Sequence[str], in_its_folder: bool) -> AuditOptions:
    """Returns the options for a script as the user typed it, or raises Failure if it is no file."""
    path = Path(unquoted(script)).expanduser()
    try:
        if not script or not path.is_file():
            cause = "is not a file" if path.exists() else "does not exist"
            raise Failure("unreadable", f"{path} {cause}. Name a Python script.")
    except OSError as error:
        raise Failure("unreadable", f"Could not read {path}: {error.strerror}.") from error
    if in_its_folder:
        return AuditOptions(str(path.absolute()), tuple(arguments), str(path.absolute().parent))
    return AuditOptions(str(path), tuple(arguments))
