"""Keeps copies of the user's files, and asks only for those that it does not have.

A file lies in `SENDER/COPY/ITS/WHOLE/PATH`. The copies that have the same file share it.
"""

import contextlib
import hashlib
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
        # Workers follow links, as to a cluster's home folders, and a copy is known by its path.
        self._root, self._send = root.resolve(), send
        self._folder = self._root
        self._digests: dict[str, str] = {}
        self._draft: IO[bytes] | None = None
        self._drafts_digest = hashlib.sha256()

    def consider(self, offer: Message) -> None:
        self.abandon()
        self._folder, self._digests = self._root / offer["sender"] / offer["copy"], offer["digests"]
        try:
            for folder in ("", *offer["folders"]):
                (self._folder / folder).mkdir(parents=True, exist_ok=True)
            wanted = [name for name in self._digests if not self._find(name)]
        except OSError as error:
            raise self._explain(error) from error
        self._send({"type": "answer", "folder": str(self._folder), "wanted": wanted})

    def add(self, piece: Message, data: bytes) -> None:
        """Adds to a file. An empty piece ends it, and only then does it get its name."""
        name = piece["name"]
        try:
            if self._draft is None:
                self._draft = tempfile.NamedTemporaryFile(dir=self._root, delete=False)  # noqa: SIM115
                self._drafts_digest = hashlib.sha256()
            self._draft.write(data)
            self._drafts_digest.update(data)
            if not data:
                self._draft.close()
                draft, path = Path(self._draft.name), self._folder / name
                if self._drafts_digest.hexdigest() != self._digests[name]:
                    text = f"{path.name} changed while it was copied. Try again."
                    raise Failure("unreadable", text)
                draft.replace(path)
                self._draft = None
        except OSError as error:
            raise self._explain(error) from error
        self._send({"type": "answer"})

    def abandon(self) -> None:
        draft, self._draft = self._draft, None
        if draft:
            with contextlib.suppress(OSError):  # Closing fails on a full disk.
                draft.close()
            with contextlib.suppress(OSError):
                Path(draft.name).unlink()

    def _find(self, name: str) -> bool:
        """Tells whether the copy has this file, or can link to it. It removes outdated ones."""
        path = self._folder / name
        if path.is_file() and file_digest(path) == self._digests[name]:
            return True
        path.unlink(missing_ok=True)
        path.parent.mkdir(parents=True, exist_ok=True)
        for other in (copy / name for copy in self._folder.parent.iterdir()):
            with contextlib.suppress(OSError):  # That copy lacks it, or this disk has no links.
                if file_digest(other) == self._digests[name]:
                    os.link(other, path)
                    return True
                other.unlink()
        return False

    def _explain(self, error: OSError) -> Failure:
        cure = "Free some space there, or name another disk with `env XDG_CACHE_HOME=DIR` in --via."
        return Failure("usage", f"Could not copy into {self._root}: {error.strerror}. {cure}")
