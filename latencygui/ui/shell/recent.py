"""The models and recordings that were open lately, and the unsaved recordings."""

import json
import os
from dataclasses import dataclass

from latencygui.records.model import ModelRequest
from latencygui.records.source import absolute_request, parse_source
from latencygui.storage.live_file import is_shipped
from latencygui.storage.unsaved import is_unsaved, recording_title, unsaved_recordings
from latencygui.ui.preferences import recall, remember

MOST = 10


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
        source = parse_source(self.source)
        return (recording_title(source.file) if source.file else "") + source.after_path

    @property
    def place(self) -> str:
        file = parse_source(self.source).file
        if not file:
            return ""
        if self.is_missing:
            return "not found"
        return "not saved" if is_unsaved(file) else str(file.parent)

    @property
    def is_missing(self) -> bool:
        """It stays listed, since its drive may only be unplugged."""
        file = parse_source(self.source).file
        return file is not None and not os.path.exists(file)  # noqa: PTH110 - never raises


def recent() -> list[Recent]:
    try:
        entries = [Recent(*values) for values in json.loads(recall("recent"))]
    except (ValueError, TypeError):
        return []
    return [entry for entry in entries if isinstance(entry.source, str)]


def unsaved() -> list[Recent]:
    return [Recent(str(path)) for path in unsaved_recordings()]


def note_recent(request: ModelRequest) -> None:
    source = parse_source(request.source)
    file = source.file
    if source.kind == "live" or (file and (is_shipped(file) or is_unsaved(file))):
        return
    request = absolute_request(request)
    new = Recent(request.source, request.arch, request.weights)
    entries = [new, *(entry for entry in recent() if entry.source != new.source)][:MOST]
    remember("recent", json.dumps([(each.source, each.arch, each.weights) for each in entries]))


def forget_recent() -> None:
    remember("recent", "")
