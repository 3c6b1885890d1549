"""Where the window keeps a recording until the user saves it."""

from __future__ import annotations

import contextlib
import os
import re
import time
import uuid
from pathlib import Path

from latencygui.records.errors import Failure
from latencygui.records.folders import state_folder
from latencygui.storage.atomic import cannot_write
from latencygui.storage.claims import Claim
from latencygui.storage.recording_file import SUFFIX

KEPT_DAYS = 7
_NAME = re.compile(r"(\d{4}-\d\d-\d\d)_(\d\d)(\d\d)\d\d_(?:(.*)_)?[0-9a-f]{6}\.latency")


def unsaved_folder() -> Path:
    return state_folder() / "unsaved"


def is_unsaved(path: Path) -> bool:
    """Only names that we gave: a user may have saved a file here on purpose."""
    is_here = os.path.realpath(path.parent) == os.path.realpath(unsaved_folder())
    return is_here and _NAME.fullmatch(path.name) is not None


def unsaved_recordings() -> list[Path]:
    """Newest first."""
    return sorted(filter(is_unsaved, unsaved_folder().glob(f"*{SUFFIX}")), reverse=True)


def recording_title(path: Path) -> str:
    if is_unsaved(path) and (match := _NAME.fullmatch(path.name)):
        day, hour, minute, model = match.groups()
        return f"{model or 'Recording'}, {day} {hour}:{minute}"
    return path.name


def keep_longer(path: Path) -> None:
    """Its days count afresh from now."""
    if is_unsaved(path):
        with contextlib.suppress(OSError):
            os.utime(path)


def new_unsaved_path(model_name: str) -> Path:
    folder = unsaved_folder()
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise cannot_write(folder, error.strerror or str(error)) from error
    for old in unsaved_recordings():
        with contextlib.suppress(OSError, Failure):
            if time.time() - old.stat().st_mtime > KEPT_DAYS * 86_400:
                Claim(old).release()  # fails if a window has stood idle on it for that long
                old.unlink()
    model = re.sub(r"[^\w.-]+", "-", model_name)[:40].strip("-.")
    return folder / f"{time.strftime('%Y-%m-%d_%H%M%S')}_{model}_{uuid.uuid4().hex[:6]}{SUFFIX}"
