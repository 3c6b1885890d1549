"""Where our own files are."""

import os
import sys
from pathlib import Path

PACKAGE = Path(__file__).resolve().parent.parent
APPLICATION_ID = "org.latencygui.latencygui"  # names the desktop entry, its icon and the taskbar's


def resource(name: str) -> Path:
    return shipped_folder("resources") / name


def shipped_folder(name: str) -> Path:
    """A wheel has it inside the package, a checkout beside it."""
    inside = PACKAGE / name
    return inside if inside.is_dir() else PACKAGE.parent / name


def state_folder() -> Path:
    """Per-user data that outlives the program. It may not exist yet."""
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
    """The standard says to ignore a relative path."""
    chosen = Path(os.environ.get(variable, ""))
    return chosen if chosen.is_absolute() else Path.home() / ".local" / default
