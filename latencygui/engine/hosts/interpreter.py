"""Finds the worker's interpreter from what the user named."""

import os
import shutil
import sys

from latencygui.records.errors import Failure

# In a venv or a conda environment, in its folder of programs, or in a project that has one.
_PLACES = ("bin", "Scripts", "", ".venv/bin", ".venv/Scripts")
_NAMES = ("python.exe",) if sys.platform == "win32" else ("python", "python3")


def find_interpreter(named: str | None) -> str:
    """Returns an absolute path with its links kept, as a venv's `python` links to a bare one."""
    if not named:
        return own_interpreter()
    path = os.path.abspath(os.path.expanduser(named))
    if os.path.isdir(path):
        candidates = [os.path.join(path, place, name) for place in _PLACES for name in _NAMES]
        cause = "that folder has no Python in it"
    else:
        candidates = [path] if os.path.dirname(named) else [shutil.which(named) or path, path]
        cause = "it is not a program" if os.path.exists(path) else "there is no such file"
    for candidate in candidates:
        if os.path.isfile(candidate) and os.access(candidate, os.X_OK):
            return os.path.abspath(candidate)
    text = f"Cannot use {named}: {cause}. Name a Python interpreter, or its environment's folder."
    raise Failure("usage", text)


def own_interpreter() -> str:
    """Returns our interpreter, but never pythonw.exe, under which a child would flash a console."""
    folder, name = os.path.split(sys.executable)
    plain = os.path.join(folder, "python.exe")
    return plain if name.lower() == "pythonw.exe" and os.path.exists(plain) else sys.executable
