"""Finds the files that we ship, and the folders that we write to."""

import os
import sys
from pathlib import Path

PACKAGE = Path(__file__).resolve().parent.parent
APPLICATION_ID = "org.latencygui.latencygui"  # names the desktop entry, its icon and the taskbar's


def resource(name: str) -> Path:
    return shipped_folder("resources") / name


def shipped_folder(name: str) -> Path:
    """Finds a folder that a wheel has inside the package, and a checkout beside it."""
    inside = PACKAGE / name
    return inside if inside.is_dir() else PACKAGE.parent / name


def state_folder() -> Path:
    """Returns the folder for this user's lasting data, which may not exist yet."""
    if chosen := os.environ.get("LATENCYGUI_HOME"):
        return Path(chosen)
    if sys.platform == "win32":
        base = os.environ.get("LOCALAPPDATA") or Path.home() / "AppData" / "Local"
    elif sys.platform == "darwin":
        base = Path.home() / "Library" / "Application Support"
    else:
        base = xdg_folder("XDG_STATE_HOME", "state")
    return Path(base) / "latencygui"


def xdg_folder(variable: str, default: str) -> Path:
    """Returns the folder that an XDG variable names. The standard ignores a relative path."""
    chosen = Path(os.environ.get(variable, ""))
    return chosen if chosen.is_absolute() else Path.home() / ".local" / default
