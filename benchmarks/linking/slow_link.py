"""Relays loopback connections late and slowly, and can stall or cut them."""

import contextlib
import math
import queue
import socket
import threading
import time
from collections.abc import Callable

PIECE_BYTES = 1460  # as in one packet


class SlowLink:
    def __init__(self, target: int, round_trip_s: float = 0, bits_per_s: float = math.inf) -> None:
        self._target, self._delay_s, self._bytes_per_s = target, round_trip_s / 2, bits_per_s / 8
        self._server = socket.create_server(("127.0.0.1", 0))
        self.port: int = self._server.getsockname()[1]
        self.flows = threading.Event()  # Clear it to stall the link.
        self.flows.set()
        self.bytes_sent = self.bytes_received = 0
        self._sockets: list[socket.socket] = []
        _start(self._accept)

    def cut(self) -> None:
        sockets, self._sockets = self._sockets, []
        for each in sockets:
            with contextlib.suppress(OSError), each:
                each.shutdown(socket.SHUT_RDWR)

    def close(self) -> None:
        self._sockets.append(self._server)
        self.cut()
        self.flows.set()

    def _accept(self) -> None:
        with contextlib.suppress(OSError):
            while True:
                near = self._server.accept()[0]
                far = socket.create_connection(("127.0.0.1", self._target))
                self._sockets += [near, far]
                for source, sink in ((near, far), (far, near)):
                    sink.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                    pieces: queue.SimpleQueue[tuple[float, bytes]] = queue.SimpleQueue()
                    _start(self._read, source, pieces)
                    _start(self._write, sink, pieces, sink is far)

    def _read(
        self, source: socket.socket, pieces: "queue.SimpleQueue[tuple[float, bytes]]"
    ) -> None:
        free_at, data = 0.0, b"."
        while data:
            try:
                data = source.recv(PIECE_BYTES if self._bytes_per_s < math.inf else 1 << 16)
            except OSError:
                data = b""
            free_at = max(free_at, time.monotonic()) + len(data) / self._bytes_per_s
            pieces.put((free_at + self._delay_s, data))

    def _write(
        self, sink: socket.socket, pieces: "queue.SimpleQueue[tuple[float, bytes]]", is_up: bool
    ) -> None:
        with contextlib.suppress(OSError):
            while True:
                due, data = pieces.get()
                time.sleep(max(0, due - time.monotonic()))
                self.flows.wait()
                if not data:
                    return sink.shutdown(socket.SHUT_WR)
                sink.sendall(data)
                self.bytes_sent += len(data) if is_up else 0
                self.bytes_received += 0 if is_up else len(data)


def _start(work: Callable[..., None], *arguments: object) -> None:
    threading.Thread(target=work, args=arguments, daemon=True).start()
