"""Keeps copies of the user's files, and asks only for those that it does not have."""

import contextlib
import os
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import IO

from latencygui.protocol.named_paths import file_digest
from latencygui.protocol.wire import Message
from latencygui.records.errors import Failure


class ReceivedFiles:
    def __init__(self, root: Path, send: Callable[[Message], None]) -> None:
        self._root, self._send = root, send
        self._folder = root
        self._digests: dict[str, str] = {}
        self._draft: IO[bytes] | None = None

    def consider(self, offer: Message) -> None:
        self._folder, self._digests = self._root / offer["copy"], offer["digests"]
        try:
            self._folder.mkdir(parents=True, exist_ok=True)
            if offer["is_exact"]:  # A file that has gone may have made it another model.
                for path in list(self._folder.rglob("*")):
                    name = path.relative_to(self._folder).as_posix()
                    if path.is_file() and name not in self._digests:
                        path.unlink()
            wanted = [name for name in self._digests if not self._has(name)]
        except OSError as error:
            raise self._explain(error) from error
        self._send({"type": "answer", "folder": str(self._folder), "wanted": wanted})

    def add(self, piece: Message, data: bytes) -> None:
        """Adds to a file. An empty piece ends it, and only then does it get its name."""
        name = piece["name"]
        try:
            if self._draft is None:
                self._draft = tempfile.NamedTemporaryFile(dir=self._root, delete=False)  # noqa: SIM115
            self._draft.write(data)
            if not data:
                self._draft.close()
                draft, path = Path(self._draft.name), self._folder / name
                if file_digest(draft) != self._digests[name]:
                    raise Failure("unreadable", f"{name} changed while it was copied. Try again.")
                path.parent.mkdir(parents=True, exist_ok=True)
                draft.replace(path)
                self._draft = None
        except OSError as error:
            raise self._explain(error) from error
        self._send({"type": "answer"})

    def abandon(self) -> None:
        if self._draft:
            with contextlib.suppress(OSError):  # Closing fails on a full disk.
                self._draft.close()
            with contextlib.suppress(OSError):
                os.unlink(self._draft.name)  # noqa: PTH108

    def _has(self, name: str) -> bool:
        path = self._folder / name
        return path.is_file() and file_digest(path) == self._digests[name]

    def _explain(self, error: OSError) -> Failure:
        cure = "Free some space there, or name another disk with `env XDG_CACHE_HOME=DIR` in --via."
        return Failure("usage", f"Could not copy into {self._root}: {error.strerror}. {cure}")
