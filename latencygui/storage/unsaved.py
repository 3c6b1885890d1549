"""Manages the folder where the window keeps a recording until the user saves it."""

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
from latencygui.storage.privacy import shareable
from latencygui.storage.recording_file import SUFFIX
from latencygui.text.wording import byte_size, count

_NAME = re.compile(r"(\d{4}-\d\d-\d\d)_(\d\d)(\d\d)\d\d_(?:(.*)_)?[0-9a-f]{6}\.latency")


def unsaved_folder() -> Path:
    return state_folder() / "unsaved"


def is_unsaved(path: Path) -> bool:
    """Tells whether we put and named the file here. A user may save one here on purpose."""
    is_here = os.path.realpath(path.parent) == os.path.realpath(unsaved_folder())
    return is_here and _NAME.fullmatch(path.name) is not None


def unsaved_recordings() -> list[Path]:
    """Lists the unsaved recordings, newest first."""
    return sorted(filter(is_unsaved, unsaved_folder().glob(f"*{SUFFIX}")), reverse=True)


def recording_title(path: Path) -> str:
    if is_unsaved(path) and (match := _NAME.fullmatch(path.name)):
        day, hour, minute, model = match.groups()
        return f"{model or 'Recording'}, {day} {hour}:{minute}"
    return path.name


def unsaved_sizes() -> dict[Path, int]:
    """Returns each unsaved recording's size in bytes, newest first."""
    sizes = {}
    for path in unsaved_recordings():
        with contextlib.suppress(OSError):  # Another window may have saved it just now.
            sizes[path] = path.stat().st_size
    return sizes


def describe_unsaved() -> str:
    sizes = unsaved_sizes().values()
    return f"{count(len(sizes), 'unsaved recording')}, {byte_size(sum(sizes))} on disk"


def delete_unsaved(path: Path) -> None:
    try:
        with Claim(path):
            for file in (path, Path(f"{path}-journal")):
                file.unlink(missing_ok=True)
    except Failure as error:
        text = f"A window is still recording into {recording_title(path)}, so it was kept."
        raise Failure("usage", text) from error
    except OSError as error:
        text = f"Could not delete {path}: {error.strerror}. Check its permissions."
        raise Failure("usage", text) from error


def new_unsaved_path(model_name: str) -> Path:
    folder = unsaved_folder()
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise cannot_write(folder, error) from error
    model = re.sub(r"[^\w.-]+", "-", shareable(model_name))[:40].strip("-.")
    return folder / f"{time.strftime('%Y-%m-%d_%H%M%S')}_{model}_{uuid.uuid4().hex[:6]}{SUFFIX}"
