"""Tells one state of a run's input files from another, since the user may edit them meanwhile."""

import contextlib
import hashlib
from collections.abc import Sequence
from pathlib import Path

from latencygui.records.generation import Request
from latencygui.records.inputs import parse_input


def version_of_files(specs: Sequence[str], request: Request | None) -> str:
    """Returns a text that changes with any of the files. It gives nothing of their content away."""
    names = [parse_input(text).path for text in specs] + ([request.prompt_file] if request else [])
    marks = []
    for name in filter(None, names):
        with contextlib.suppress(OSError, ValueError):  # Reading it will say what is wrong.
            status = Path(name).expanduser().stat()
            marks.append((status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns))
    return hashlib.sha256(repr(marks).encode()).hexdigest()[:12] if marks else ""
