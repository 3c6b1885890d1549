"""Finds the interpreter that the user named. relay/boot.py runs this in Python 3.6 and later."""

import os
import shutil
import sys

# In a venv or a conda environment, in its folder of programs, or in a project that has one.
_PLACES = ("bin", "Scripts", "", ".venv/bin", ".venv/Scripts")
_NAMES = ("python.exe",) if sys.platform == "win32" else ("python", "python3")


def search_interpreter(named: str) -> str:
    """Returns an absolute path with its links kept, as a venv's `python` links to a bare one."""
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
    raise LookupError(text)
