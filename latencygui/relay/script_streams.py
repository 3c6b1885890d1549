"""Gives a watched script a stdin, a stdout and a stderr that lead over the link."""

import contextlib
import os
import queue
import select
import threading
from collections.abc import Callable

from latencygui.protocol.wire import Message

PIECE_BYTES = 1 << 16
MOST_PIECES_LEFT = 32  # A pipe holds fewer, but a process that the script left may print for ever.


class ScriptStreams:
    def __init__(self, are_terminals: list[bool], send: Callable[[Message, bytes], None]) -> None:
        self._send = send
        self._lock = threading.Lock()
        self._input: queue.SimpleQueue[bytes] = queue.SimpleQueue()
        stdin, feeding = os.pipe()
        # On a terminal Python shows each line at once, and progress bars draw.
        pairs = [os.openpty() if is_terminal else os.pipe() for is_terminal in are_terminals]
        self.lent = [stdin, *(writing for _, writing in pairs)]
        self._outputs = [reading for reading, _ in pairs]
        threading.Thread(target=self._write_input, args=(feeding,), daemon=True).start()
        threading.Thread(target=self._read_output, daemon=True).start()

    def feed(self, data: bytes) -> None:
        """Takes the next piece of stdin, which is empty at its end."""
        self._input.put(data)

    def drain(self) -> None:
        """Sends what has been printed, so that it comes before our own result."""
        with self._lock:
            for _ in range(MOST_PIECES_LEFT):
                if not (ready := select.select(self._outputs, [], [], 0)[0]):
                    return
                for each in ready:
                    frame = {"type": "output", "is_error": each == self._outputs[1]}
                    self._send(frame, os.read(each, PIECE_BYTES))

    def _read_output(self) -> None:
        while select.select(self._outputs, [], []):
            self.drain()

    def _write_input(self, descriptor: int) -> None:
        with contextlib.suppress(OSError), open(descriptor, "wb") as stdin:
            self._send({"type": "wants-input"}, b"")
            while data := self._input.get():
                stdin.write(data)
                stdin.flush()
                self._send({"type": "wants-input"}, b"")
