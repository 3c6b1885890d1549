"""The models and recordings that were open lately, and the unsaved recordings."""

from __future__ import annotations

import json
import os
import re
from dataclasses import dataclass
from pathlib import Path

from latencygui.records.model import LIVE_SOURCE, ModelRequest
from latencygui.storage.live_file import is_shipped
from latencygui.storage.unsaved import is_unsaved, recording_title, unsaved_recordings
from latencygui.ui.preferences import recall, remember

MOST = 10
_NAMED = re.compile(r"(torchvision|timm|hf|demo):")
_IN_CODE = re.compile(r"(.+?\.py)(:[\w.]+(?:\(.*\))?)", re.DOTALL)


@dataclass(frozen=True)
class Recent:
    """Never with the trust that it was opened with."""

    source: str
    arch: str | None = None
    weights: str | None = None

    @property
    def request(self) -> ModelRequest:
        return ModelRequest(self.source, self.arch, self.weights)

    @property
    def title(self) -> str:
        file, rest = _split(self.source)
        return (recording_title(Path(file)) if file else "") + rest

    @property
    def place(self) -> str:
        file, _ = _split(self.source)
        if not file:
            return ""
        if self.is_missing:
            return "not found"
        return "not saved" if is_unsaved(Path(file)) else str(Path(file).parent)

    @property
    def is_missing(self) -> bool:
        """It stays listed, since its drive may only be unplugged."""
        file, _ = _split(self.source)
        return bool(file) and not os.path.exists(file)  # noqa: PTH110 - never raises


def recent() -> list[Recent]:
    try:
        entries = [Recent(*values) for values in json.loads(recall("recent"))]
    except (ValueError, TypeError):
        return []
    return [entry for entry in entries if isinstance(entry.source, str)]


def unsaved() -> list[Recent]:
    return [Recent(str(path)) for path in unsaved_recordings()]


def note_recent(request: ModelRequest) -> None:
    file, _ = _split(request.source)
    if request.source == LIVE_SOURCE or (
        file and (is_shipped(Path(file)) or is_unsaved(Path(file)))
    ):
        return
    new = Recent(
        _absolute(request.source), request.arch and _absolute(request.arch), request.weights
    )
    entries = [new, *(entry for entry in recent() if entry.source != new.source)][:MOST]
    remember("recent", json.dumps([(each.source, each.arch, each.weights) for each in entries]))


def forget_recent() -> None:
    remember("recent", "")


def _split(source: str) -> tuple[str, str]:
    """The file that it names, if any, and the rest."""
    if _NAMED.match(source):
        return "", source
    match = _IN_CODE.fullmatch(source)
    return (match[1], match[2]) if match else (source, "")


def _absolute(source: str) -> str:
    file, rest = _split(source)
    return (str(Path(file).expanduser().absolute()) if file else "") + rest
