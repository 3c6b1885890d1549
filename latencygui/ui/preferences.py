"""What the window remembers between starts.

Each value is read and written on its own, and QSettings locks and merges the file, so that two
windows do not undo each other's choices.
"""

from typing import Any, Literal

from PySide6.QtCore import QByteArray, QSettings, QTimer
from PySide6.QtWidgets import QSplitter

from latencygui.records.folders import state_folder

Key = Literal[
    "geometry",
    "scheme",
    "open_folder",
    "save_folder",
    "decimal_comma",
    "recent",
    "log",
    "more",
    "python",
]
_DEFAULTS: dict[Key, Any] = {
    "geometry": QByteArray(),
    "scheme": "System",
    "open_folder": "",
    "save_folder": "",
    "decimal_comma": False,
    "recent": "",  # JSON
    "log": True,
    "more": False,
    "python": "",
}


def _store() -> QSettings:
    return QSettings(str(state_folder() / "window.ini"), QSettings.Format.IniFormat)


def recall(key: Key) -> Any:
    return _read(key, _DEFAULTS[key])


def _read(key: str, default: Any) -> Any:
    value = _store().value(key)
    if isinstance(default, bool) and value in ("true", "false"):  # an INI file holds only text
        return value == "true"
    return value if isinstance(value, type(default)) else default


def remember(key: Key, value: Any) -> None:
    _store().setValue(key, value)


def keep_position(splitter: QSplitter, name: str) -> None:
    """Puts it where the user last dragged it."""
    key = f"splitters/{name}"
    splitter.restoreState(_read(key, QByteArray()))
    settled = QTimer(splitter, singleShot=True, interval=100)
    settled.timeout.connect(lambda: _store().setValue(key, splitter.saveState()))
    splitter.splitterMoved.connect(lambda *_: settled.start())
