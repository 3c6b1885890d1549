"""Keeps the user's earlier answers: consent to a file's code, and a checkpoint's architecture."""

import contextlib
import hashlib
import os
from collections.abc import Sequence
from pathlib import Path
from typing import BinaryIO

from latencygui.records.digests import stream_digest
from latencygui.records.errors import Failure
from latencygui.records.folders import state_folder
from latencygui.records.model import ModelRequest
from latencygui.worker.runtimes.torch.failures import listed


def _content_hash(file: BinaryIO) -> str:
    file.seek(0)
    digest = stream_digest(file)
    file.seek(0)
    return digest


def require_consent(request: ModelRequest, path: Path, file: BinaryIO, runs: Sequence[str]) -> None:
    """Returns only if the user allows this very content to run its code."""
    if request.trust:
        if request.remember:
            _write("trusted", _content_hash(file), str(path))
        return
    has_any = (state_folder() / "trusted").is_dir()  # Hashing a large file takes a while.
    if not has_any or _read("trusted", _content_hash(file)) is None:
        raise Failure(
            "needs-trust",
            f"Opening {path.name} would run code that the file chooses: {listed(runs, 6)}. "
            "If you trust where it came from, allow that with --trust.",
            facts={"runs": list(runs), "path": str(path)},
        )


def remember_architecture(path: Path, file: BinaryIO, architecture: str) -> None:
    """Saves a file's architecture by path, to outlive training, and content, to outlive a move."""
    _write("architectures", _path_key(path), architecture)
    _write("architectures", _content_hash(file), architecture)


def architecture_by_path(path: Path) -> str | None:
    return _read("architectures", _path_key(path))


def architecture_by_content(file: BinaryIO) -> str | None:
    has_any = (state_folder() / "architectures").is_dir()
    return _read("architectures", _content_hash(file)) if has_any else None


def _path_key(path: Path) -> str:
    return "path-" + hashlib.sha256(os.fsencode(path.resolve())).hexdigest()


def _read(kind: str, key: str) -> str | None:
    try:
        return os.fsdecode((state_folder() / kind / key).read_bytes())
    except (OSError, ValueError):
        return None


def _write(kind: str, key: str, text: str) -> None:
    """Writes one file for each answer, so that two windows cannot lose each other's."""
    with contextlib.suppress(OSError):  # The model still opens; the question comes again.
        folder = state_folder() / kind
        folder.mkdir(parents=True, exist_ok=True)
        draft = folder / f"{key}.{os.getpid()}"
        draft.write_bytes(os.fsencode(text))
        draft.replace(folder / key)
