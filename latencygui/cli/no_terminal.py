"""Logs and alerts when nobody reads what we print, as after a start from an icon or by pythonw."""

import contextlib
import ctypes
import html
import os
import shutil
import subprocess
import sys
import time
from pathlib import Path

from latencygui.records.folders import state_folder

WINDOW_PROGRAM = "latencygui-window"
LOG_LIMIT_BYTES = 1 << 20


def has_no_terminal() -> bool:
    if sys.stdout is None or sys.stderr is None:
        return True
    return Path(sys.argv[0]).stem == WINDOW_PROGRAM and not sys.stderr.isatty()


def log_path() -> Path:
    return state_folder() / "window.log"


def print_to_log() -> None:
    """Sends our output to the log, and the descriptors too, which Qt and models write to."""
    path, flags = log_path(), os.O_WRONLY | os.O_CREAT | os.O_APPEND
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        if path.exists() and path.stat().st_size > LOG_LIMIT_BYTES:
            flags |= os.O_TRUNC
        log = os.open(path, flags, 0o600)
        os.write(log, time.strftime("Started %Y-%m-%d %H:%M:%S\n").encode())
    except OSError:
        if sys.stdout and sys.stderr:
            return
        log = os.open(os.devnull, os.O_WRONLY)
    for number in (1, 2):
        os.dup2(log, number)
    sys.stdout = sys.stderr = os.fdopen(log, "w", 1, "utf-8", "replace", closefd=False)


def alert(text: str) -> None:
    """Shows a message by the system's own means, since it may be Qt that failed."""
    if sys.platform == "win32":
        ctypes.windll.user32.MessageBoxW(None, text, "latencygui", 0x10)  # with the error icon
        return
    if sys.platform == "darwin":
        script = ("on run argv", 'display alert "latencygui" message (item 1 of argv)', "end run")
        words = ["osascript", *(word for line in script for word in ("-e", line)), "--", text]
    else:
        words = ["notify-send", "--urgency=critical", "--", "latencygui", html.escape(text, False)]
    if shutil.which(words[0]):
        with contextlib.suppress(OSError, subprocess.TimeoutExpired):
            subprocess.run(words, timeout=60)
