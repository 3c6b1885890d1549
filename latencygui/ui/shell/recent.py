"""Remembers what was open lately, and lists it on the first screen and in the File menu."""

import json
import os
from collections.abc import Callable
from dataclasses import astuple, dataclass, replace
from pathlib import Path

from PySide6.QtCore import Qt, Signal
from PySide6.QtWidgets import QHeaderView, QMenu, QSizePolicy, QTreeWidget, QTreeWidgetItem

from latencygui.records.model import ModelRequest
from latencygui.records.place import chosen_here, is_here, unmarked
from latencygui.records.source import absolute_request, parse_source
from latencygui.storage.live_file import is_shipped
from latencygui.storage.unsaved import is_unsaved, recording_title, unsaved_recordings
from latencygui.ui.preferences import RECENT_JSON
from latencygui.ui.widgets.basic import plain_tooltip

MOST_RECENT, MOST_UNSAVED = 10, 5


@dataclass(frozen=True)
class Recent:
    """Holds a request without its trust, which the list must never give again."""

    source: str
    arch: str | None = None
    weights: str | None = None
    folder: str | None = None  # in which a script ran

    def to_request(self) -> ModelRequest:
        """Returns a request for this machine's files, whichever machine is measured on."""
        arch = self.arch
        if arch and parse_source(arch).kind == "code":
            arch = _named_here(arch)
        return ModelRequest(_named_here(self.source), arch, self.weights, folder=self.folder)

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
        """Tells whether its file has gone. It stays listed, as its drive may only be unplugged."""
        file = parse_source(self.source).file
        return file is not None and not os.path.exists(file)  # noqa: PTH110 - never raises


def _named_here(text: str) -> str:
    source = parse_source(text)
    return str(replace(source, path=chosen_here(source.path))) if source.file else text


def recent_entries() -> list[Recent]:
    try:
        entries = [Recent(*values) for values in json.loads(RECENT_JSON.read())]
    except (ValueError, TypeError):
        return []
    return [entry for entry in entries if isinstance(entry.source, str)]


def note_recent(request: ModelRequest) -> None:
    source = parse_source(request.source)
    file = source.file
    if source.kind == "live" or (file and (is_shipped(file) or is_unsaved(file))):
        return
    if file and not is_here(source.path):
        return
    if request.script_arguments or request.script:  # They are private, and it needs them.
        return
    request = absolute_request(request)
    folder = None if source.line is None else unmarked(str(Path(request.folder or "").absolute()))
    arch = request.arch and unmarked(request.arch)
    new = Recent(unmarked(request.source), arch, request.weights, folder)
    entries = [new, *(entry for entry in recent_entries() if entry.source != new.source)]
    RECENT_JSON.write(json.dumps([astuple(entry) for entry in entries[:MOST_RECENT]]))


def fill_recent_menu(menu: QMenu, open_entry: Callable[[Recent], object]) -> None:
    menu.clear()
    for entry in (entries := recent_entries()):
        text = f"{entry.title}  ({entry.place})" if entry.place else entry.title
        action = menu.addAction(" ".join(text.splitlines()).replace("&", "&&").replace("\t", " "))
        action.triggered.connect(lambda _=False, entry=entry: open_entry(entry))
        action.setEnabled(not entry.is_missing)
    menu.addSeparator()
    menu.addAction("Clear this list", lambda: RECENT_JSON.write("")).setEnabled(bool(entries))


class RecentList(QTreeWidget):
    chosen = Signal(object)

    def __init__(self) -> None:
        super().__init__()
        self.entries: list[Recent] = []
        self.setAccessibleName("Recent models and recordings")
        self.setColumnCount(2)
        self.setHeaderHidden(True)
        self.setRootIsDecorated(False)
        self.setTextElideMode(Qt.TextElideMode.ElideMiddle)
        self.header().setSectionResizeMode(QHeaderView.ResizeMode.Stretch)
        self.setMinimumHeight(self.fontMetrics().height() * 3)
        self.setSizePolicy(QSizePolicy.Policy.Expanding, QSizePolicy.Policy.Ignored)
        self.itemActivated.connect(self._choose)

    def reload(self) -> None:
        self.clear()
        unsaved = [Recent(str(path)) for path in unsaved_recordings()[:MOST_UNSAVED]]
        self.entries = recent_entries() + unsaved
        for entry in self.entries:
            item = QTreeWidgetItem(self, [entry.title, entry.place])
            item.setDisabled(entry.is_missing)
            for column in (0, 1):
                item.setToolTip(column, plain_tooltip(entry.source))

    def _choose(self, item: QTreeWidgetItem) -> None:
        self.chosen.emit(self.entries[self.indexOfTopLevelItem(item)])
