"""Where the window keeps a recording until the user saves it."""

from __future__ import annotations

import contextlib
import time
import uuid
from pathlib import Path

from latencygui.records.folders import state_folder
from latencygui.storage.atomic import cannot_write
from latencygui.storage.recording_file import SUFFIX

KEPT_DAYS = 7


def unsaved_folder() -> Path:
    return state_folder() / "unsaved"


def new_unsaved_path() -> Path:
    folder = unsaved_folder()
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise cannot_write(folder, error.strerror or str(error)) from error
    # Only names that we gave: a user may have saved a file here on purpose.
    for old in folder.glob(f"????-??-??_??????_??????{SUFFIX}"):
        with contextlib.suppress(OSError):
            if time.time() - old.stat().st_mtime > KEPT_DAYS * 86_400:
                old.unlink()
    return folder / f"{time.strftime('%Y-%m-%d_%H%M%S')}_{uuid.uuid4().hex[:6]}{SUFFIX}"
