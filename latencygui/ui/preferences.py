"""What the window remembers between starts."""

from __future__ import annotations

from typing import Any, Literal

from PySide6.QtCore import QByteArray, QSettings

from latencygui.records.folders import state_folder

Key = Literal["geometry", "scheme", "open_folder", "save_folder", "decimal_comma"]
_DEFAULTS: dict[Key, Any] = {
    "geometry": QByteArray(),
    "scheme": "System",
    "open_folder": "",
    "save_folder": "",
    "decimal_comma": False,
}


def _store() -> QSettings:
    return QSettings(str(state_folder() / "window.ini"), QSettings.Format.IniFormat)


def recall(key: Key) -> Any:
    default = _DEFAULTS[key]
    if isinstance(default, QByteArray):
        value = _store().value(key)
        return value if isinstance(value, QByteArray) else default
    return _store().value(key, default, type=type(default))


def remember(key: Key, value: Any) -> None:
    _store().setValue(key, value)
