"""Makes a copy of some files on another machine, and sends only those that it lacks."""

import hashlib
import os
import platform
import queue
import time
from collections import deque
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path

from latencygui.engine.hosts.remote import COPYING
from latencygui.protocol.named_paths import file_digest
from latencygui.protocol.wire import Message
from latencygui.records.errors import Failure

PIECE_BYTES = 1 << 17
MOST_BYTES_UNDER_WAY = 4 << 20
AHEAD_S = 1.0  # After a Stop, the next command waits for what is under way.


def name_in_copy(path: Path) -> str:
    """Returns where a path lies in a copy. It is kept whole, so relative paths hold there too."""
    return path.as_posix().lstrip("/")


class Uploader:
    """Works on one thread, which waits for the relay's answers. Any other may hand those over."""

    def __init__(
        self, send: Callable[[Message, bytes], None], announce: Callable[[str], None]
    ) -> None:
        self._send, self._announce = send, announce
        self._answers: queue.SimpleQueue[Message | None] = queue.SimpleQueue()
        self.steps = 0  # A copy that moves is no hang.

    def take_answer(self, answer: Message) -> None:
        self._answers.put(answer)

    def stop(self) -> None:
        self._answers.put(None)

    def upload(self, files: Mapping[Path, Path], folders: Iterable[Path] = ()) -> str:
        """Returns the copy's folder there. `files` gives each path the file that has its content.

        Each set of paths has a copy of its own, so none holds a file that is left from another.
        """
        sources = {name_in_copy(path): source for path, source in sorted(files.items())}
        digests = {}
        for name, source in sources.items():
            self._announce(f"Checking {Path(name).name}")
            digests[name] = file_digest(source)
        offer = {"sender": _short_hash([platform.node()]), "copy": _short_hash(sources)}
        contents = {"digests": digests, "folders": list(map(name_in_copy, folders))}
        self._send({"type": "offer", **offer, **contents}, b"")
        while not (answer := self._next_answer())["folder"]:
            pass  # That was for a piece of an upload that failed.
        self._send_files({name: sources[name] for name in sources if name in answer["wanted"]})
        self._announce("Loading")
        return answer["folder"]

    def _send_files(self, sources: Mapping[str, Path]) -> None:
        total = sum(source.stat().st_size for source in sources.values())
        under_way: deque[tuple[str, int]] = deque()
        sent, arrived, began = 0, 0, time.monotonic()

        def wait_until_under_way(most_bytes: float) -> None:
            nonlocal arrived
            while under_way and sent - arrived >= most_bytes:
                self._next_answer()
                name, size = under_way.popleft()
                arrived += size
                share = f": {arrived / 1e6:,.0f} of {total / 1e6:,.0f} MB"
                self._announce(f"{COPYING} {Path(name).name}{share if total > 1e6 else ''}")

        for name, source in sources.items():
            with source.open("rb") as file:
                while True:
                    data = file.read(PIECE_BYTES)
                    self._send({"type": "piece", "name": name}, data)  # An empty one ends it.
                    under_way.append((name, len(data)))
                    sent += len(data)
                    bytes_per_s = arrived / (time.monotonic() - began + 1e-3)
                    ahead = 2 * PIECE_BYTES + AHEAD_S * bytes_per_s
                    wait_until_under_way(min(ahead, MOST_BYTES_UNDER_WAY))
                    if not data:
                        break
        wait_until_under_way(0)

    def _next_answer(self) -> Message:
        if (answer := self._answers.get()) is None:
            self.stop()  # for the next that waits
            raise Failure("usage", "The copy was stopped.")
        self.steps += 1
        return answer


def _short_hash(names: Iterable[str]) -> str:
    return hashlib.sha256(os.fsencode("\0".join(names))).hexdigest()[:12]
