"""Keeps track of who is writing which recording, and of which writer never finished.

A claim is a lock that the system lets go of when its process ends, however it ends. A window
leaves a note beside it, and removes the note when it closes the recording.
"""

import contextlib
import hashlib
import os
import sqlite3
from pathlib import Path

from latencygui.records.errors import Failure
from latencygui.records.folders import state_folder
from latencygui.storage.atomic import cannot_write

CLAIMED = "another latencygui is recording into it"
_NOTE = ".note"


class Claim(contextlib.AbstractContextManager["Claim"]):
    def __init__(self, path: Path) -> None:
        """Raises Failure if the file is claimed. With no state folder, nothing is locked."""
        self.path = Path(os.path.realpath(path))
        name = hashlib.sha256(os.fsencode(os.path.normcase(self.path))).hexdigest()[:24]
        self._lock_file = _folder() / f"{name}.lock"
        self._lock: sqlite3.Connection | None = None
        try:
            self._lock_file.parent.mkdir(parents=True, exist_ok=True)
            # We borrow SQLite's lock, since Python has none that works on every system.
            self._lock = sqlite3.connect(self._lock_file, timeout=0.05, check_same_thread=False)
            self._lock.execute("PRAGMA journal_mode = OFF")
            self._lock.execute("BEGIN EXCLUSIVE")
        except (OSError, sqlite3.Error) as error:
            self._unlock()
            if "locked" in str(error):
                raise cannot_write(path, CLAIMED) from error

    def __exit__(self, *_: object) -> None:
        self.release()

    def leave_note(self) -> None:
        """Has the next window offer this file, unless the claim is released first."""
        if self._lock:
            with contextlib.suppress(OSError):
                self._lock_file.with_suffix(_NOTE).write_bytes(os.fsencode(self.path))

    def release(self) -> None:
        if self._lock:
            with contextlib.suppress(OSError):
                self._lock_file.with_suffix(_NOTE).unlink()
            # The empty file stays. If it went, one waiter could lock it and another its successor.
            self._unlock()

    def _unlock(self) -> None:
        if self._lock:
            self._lock.close()
        self._lock = None


def take_interrupted() -> list[Path]:
    """Returns the recordings of killed windows, newest first, and each only once."""
    found = []
    for note in _folder().glob(f"*{_NOTE}"):
        with contextlib.suppress(OSError, ValueError, Failure):
            with Claim(Path(os.fsdecode(note.read_bytes()))) as claim:
                note.unlink()  # This fails if its window has closed in the meantime.
            if claim.path.is_file():
                found.append((claim.path.stat().st_mtime, claim.path))
    return [path for _, path in sorted(found, reverse=True)]


def _folder() -> Path:
    return state_folder() / "writing"
