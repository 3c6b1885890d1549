"""From facts about a machine to what it can do, what it lacks, and the cure."""

from __future__ import annotations

import shlex
import subprocess


def pip_install(interpreter: str, words: str) -> str:
    """For that very environment: a bare `pip` may belong to another."""
    is_windows = interpreter.lower().endswith(".exe")
    quoted = subprocess.list2cmdline([interpreter]) if is_windows else shlex.quote(interpreter)
    return f"{quoted} -m pip install {words}"
