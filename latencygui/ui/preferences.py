"""Keeps what the window remembers between starts.

Each value is read and written on its own, and QSettings locks and merges the file, so that two
windows do not undo each other's choices.
"""

from dataclasses import dataclass
from typing import Generic, TypeVar

from PySide6.QtCore import QByteArray, QSettings, QTimer
from PySide6.QtWidgets import QSplitter

from latencygui.records.folders import state_folder

T = TypeVar("T")


@dataclass(frozen=True)
class Preference(Generic[T]):
    key: str
    default: T

    def read(self) -> T:
        value = _store().value(self.key)
        if isinstance(self.default, bool) and value in ("true", "false"):
            value = value == "true"  # An INI file holds only text.
        return value if isinstance(value, type(self.default)) else self.default

    def write(self, value: T) -> None:
        _store().setValue(self.key, value)


GEOMETRY = Preference("geometry", QByteArray())
SCHEME = Preference("scheme", "System")
OPEN_FOLDER = Preference("open_folder", "")
SAVE_FOLDER = Preference("save_folder", "")
DECIMAL_COMMA = Preference("decimal_comma", False)
RECENT_JSON = Preference("recent", "")
LOG_SCALE = Preference("log", True)
RUNS_TABLE = Preference("runs", False)
MORE_SETTINGS = Preference("more", False)
INTERPRETER = Preference("python", "")
PLACES_JSON = Preference("places", "")


def keep_position(splitter: QSplitter, name: str) -> None:
    """Puts a splitter where the user last dragged it, and remembers further drags."""
    position = Preference(f"splitters/{name}", QByteArray())
    splitter.restoreState(position.read())
    settled = QTimer(splitter, singleShot=True, interval=100)
    settled.timeout.connect(lambda: position.write(splitter.saveState()))
    splitter.splitterMoved.connect(lambda *_: settled.start())


def _store() -> QSettings:
    return QSettings(str(state_folder() / "window.ini"), QSettings.Format.IniFormat)
