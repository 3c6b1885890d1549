"""Carries frames over a pair of pipes that may be slow, and may have other text on them.

A frame is a JSON message and some bytes, compressed and checksummed. It is one line, because
some prefixes, such as srun, pass only whole lines on.
"""

import contextlib
import json
import queue
import threading
import time
import zlib
from collections.abc import Iterator
from io import BufferedIOBase

from latencygui.protocol.wire import Message

BEAT_S = 1.0  # Each end sends something at least this often.
LOST_AFTER_S = 20.0  # of silence, at which each end gives the other up
LARGEST_FRAME_BYTES = 256 << 20
_MARK = b"latencygui-frame "


class Channel:
    def __init__(self, incoming: BufferedIOBase, outgoing: BufferedIOBase) -> None:
        self._incoming, self._outgoing = incoming, outgoing
        self._waiting: queue.SimpleQueue[tuple[object, bytes] | None] = queue.SimpleQueue()
        self._heard_at = time.monotonic()
        self._forgotten: set[object] = set()
        self.lines = self._read_lines()

    @property
    def silent_s(self) -> float:
        return time.monotonic() - self._heard_at

    def send(self, message: Message, data: bytes = b"", level: int = 6) -> None:
        """Queues a frame, from any thread. It never waits for the link."""
        body = zlib.compress(json.dumps(message).encode() + b"\n" + data, level)
        line = _MARK + body.replace(b"\\", b"\\b").replace(b"\n", b"\\n") + b"\n"
        self._waiting.put((message.get("worker"), line))

    def forget(self, worker: int) -> None:
        """Drops what is still waiting to be sent about a worker."""
        self._forgotten.add(worker)

    def start_sending(self) -> None:
        threading.Thread(target=self._write, name="link-writer", daemon=True).start()

    def stop_sending(self) -> None:
        self._waiting.put(None)

    def frames(self) -> Iterator[tuple[Message, bytes]]:
        """Yields frames until the pipe closes. A damaged one is a ValueError."""
        for line in self.lines:
            _, found, body = line.partition(_MARK)
            if found:
                yield _unpack(body.replace(b"\\n", b"\n").replace(b"\\b", b"\\"))

    def _read_lines(self) -> Iterator[bytes]:
        """Reads in pieces, since a long line that is on its way is a sign of life too."""
        unfinished = bytearray()
        while piece := self._incoming.read1(1 << 16):
            self._heard_at = time.monotonic()
            *ends, rest = piece.split(b"\n")
            for end in ends:
                yield bytes(unfinished) + end
                unfinished.clear()
            unfinished += rest
            if len(unfinished) > LARGEST_FRAME_BYTES:
                raise ValueError("a line has no end")

    def _write(self) -> None:
        with contextlib.suppress(OSError, ValueError), self._outgoing:  # The reader notices.
            while True:
                try:
                    waiting = self._waiting.get(timeout=BEAT_S)
                except queue.Empty:
                    waiting = None, b"\n"
                if waiting is None:
                    return
                if waiting[0] not in self._forgotten:
                    self._outgoing.write(waiting[1])
                    self._outgoing.flush()


def _unpack(body: bytes) -> tuple[Message, bytes]:
    inflater = zlib.decompressobj()
    try:
        text, _, data = inflater.decompress(body, LARGEST_FRAME_BYTES).partition(b"\n")
    except zlib.error as error:
        raise ValueError("a frame is damaged") from error
    if not inflater.eof:
        raise ValueError("a frame is cut short or too large")
    return json.loads(text), data
