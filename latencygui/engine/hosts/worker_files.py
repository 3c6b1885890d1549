"""Makes the two temporary files of a worker process: its ring of samples, and its log."""

import contextlib
import mmap
import os
import shutil
import tempfile
import threading
from pathlib import Path

from latencygui.protocol.ring import SIZE_BYTES
from latencygui.records.errors import Failure

LOG_TAIL_BYTES = 8000
LARGEST_LOG_BYTES = 8 << 20


class RingFile:
    def __init__(self) -> None:
        cause: OSError | None = None
        for parent in ("/dev/shm", None):  # memory first, so that no disk write can stall the loop
            folder = None
            try:
                folder = Path(tempfile.mkdtemp(prefix="latencygui-", dir=parent))
                self.path = folder / "ring"
                with self.path.open("w+b") as file:
                    file.write(bytes(SIZE_BYTES))  # claim the space: a fault later would be fatal
                    file.flush()
                    self.memory = mmap.mmap(file.fileno(), 0)
                return
            except OSError as error:
                cause = error
                if folder:
                    shutil.rmtree(folder, ignore_errors=True)
        raise _no_room(cause)

    def remove(self) -> None:
        with contextlib.suppress(BufferError):  # a traceback may still hold a view of it
            self.memory.close()
        shutil.rmtree(self.path.parent, ignore_errors=True)


class Log:
    """Takes a worker's output into a file, since a pipe would make a model that prints wait."""

    def __init__(self) -> None:
        try:
            self.file = tempfile.TemporaryFile(buffering=0)  # noqa: SIM115
        except OSError as error:
            raise _no_room(error) from error
        self._earlier = b""
        self._lock = threading.Lock()

    def trim(self) -> None:
        """Empties a large log, or a model that prints in every call would fill the disk."""
        with self._lock, contextlib.suppress(OSError, ValueError):  # it may be closed
            if os.fstat(self.file.fileno()).st_size > LARGEST_LOG_BYTES:
                self._earlier = self._read_tail()
                self.file.seek(0)  # the worker writes at this same position
                self.file.truncate(0)

    def tail(self) -> str:
        with self._lock:
            return self._read_tail().decode(errors="replace").strip()

    def _read_tail(self) -> bytes:
        self.file.seek(max(0, os.fstat(self.file.fileno()).st_size - LOG_TAIL_BYTES))
        latest = self.file.read(LOG_TAIL_BYTES).replace(b"\0", b"")
        return (self._earlier + latest)[-LOG_TAIL_BYTES:]


def _no_room(cause: OSError | None) -> Failure:
    return Failure("worker-died", f"Could not create a temporary file ({cause}). Free some space.")
