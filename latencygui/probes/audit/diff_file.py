"""Writes an audit's corrected lines as a file for `patch`."""

from pathlib import Path

from latencygui.storage.atomic import replacing
from latencygui.storage.file_kinds import FileKind

DIFF = FileKind("a diff", rb"--- a/", (".diff", ".patch"))


def write_diff(path: Path, diff: str) -> None:
    with replacing(path, DIFF) as draft:
        # A script in another encoding keeps its bytes, or the diff would not apply.
        draft.write_bytes(diff.encode(errors="surrogateescape"))
