"""Finds the records in a command that name files, whichever probe's options they are in."""

import dataclasses
import functools
from collections.abc import Callable
from pathlib import Path
from typing import Any

from latencygui.records.digests import content_digest
from latencygui.records.model import ModelRequest
from latencygui.records.plain import from_plain, to_plain
from latencygui.records.recording import Conditions
from latencygui.records.script import Script
from latencygui.records.settings import Settings

Named = ModelRequest | Settings | Script
_KINDS = {
    frozenset(field.name for field in dataclasses.fields(kind)): kind
    for kind in (ModelRequest, Settings, Script, Conditions)
}


def with_paths_changed(value: Any, change: Callable[[Named], Named]) -> Any:
    """Copies a command's JSON, with each request, script and set of settings as `change` gives."""
    if isinstance(value, list | tuple):
        return [with_paths_changed(item, change) for item in value]
    if not isinstance(value, dict):
        return value
    kind: Any = _KINDS.get(frozenset(value))
    if kind is Conditions or value.get("recorded"):  # What a recording names is never opened.
        return value
    if kind:
        return to_plain(change(from_plain(kind, value)))
    return {key: with_paths_changed(item, change) for key, item in value.items()}


def file_digest(path: Path) -> str:
    status = path.stat()
    return _digest(path, status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns)


@functools.cache
def _digest(path: Path, *version: int) -> str:
    return content_digest(path)
