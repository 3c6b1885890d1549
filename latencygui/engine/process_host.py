"""Starts a worker process, and watches it."""

from __future__ import annotations

import contextlib
import mmap
import os
import shutil
import signal
import subprocess
import sys
import tempfile
import threading
from pathlib import Path
from typing import Any

from latencygui.engine import guard
from latencygui.engine.host import Deliver
from latencygui.records.errors import Failure
from latencygui.records.folders import PACKAGE
from latencygui.records.ring import SIZE_BYTES, Ring
from latencygui.records.wire import Message, read_messages, write_message

LOG_TAIL_BYTES = 8000

# Out of the terminal's process group, so that Ctrl-C reaches us alone.
if sys.platform == "win32":
    _APART: dict[str, Any] = {
        "creationflags": subprocess.CREATE_NEW_PROCESS_GROUP | subprocess.CREATE_NO_WINDOW
    }
else:
    _APART: dict[str, Any] = {"start_new_session": True}


class ProcessHost:
    can_be_killed = True

    def __init__(self, deliver: Deliver, python: str | None = None) -> None:
        self._deliver = deliver
        self._python = python or sys.executable
        self._was_ready = False
        self._log = tempfile.TemporaryFile()  # noqa: SIM115 - a pipe would block a model that prints
        self._folder, self.ring = _create_ring()
        try:
            self._process = subprocess.Popen(
                [self._python, PACKAGE / "worker" / "launch.py", self._folder / "ring"],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=self._log,
                **_APART,
            )
        except OSError as error:
            self._remove_files()
            text = f"Could not start {self._python}: {error.strerror}. Name a Python interpreter."
            raise Failure("usage", text) from error
        self._guard = subprocess.Popen(
            [sys.executable, "-I", "-S", guard.__file__, str(self.pid), self._folder],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            **_APART,
        )
        self._reader = threading.Thread(target=self._read, name="worker-reader", daemon=True)
        self._watcher = threading.Thread(target=self._watch, name="worker-watcher", daemon=True)
        self._reader.start()
        self._watcher.start()

    @property
    def pid(self) -> int:
        return self._process.pid

    def send(self, command: Message) -> None:
        assert self._process.stdin is not None
        with contextlib.suppress(OSError, ValueError):  # the watcher reports a dead worker
            write_message(self._process.stdin, command)

    def close(self, patient: bool = True) -> None:
        self._process.kill()
        self._watcher.join()
        for pipe in (self._process.stdin, self._guard.stdin):
            with contextlib.suppress(OSError):
                assert pipe is not None
                pipe.close()
        self._remove_files()

    def _remove_files(self) -> None:
        self._log.close()
        shutil.rmtree(self._folder, ignore_errors=True)

    def _read(self) -> None:
        assert self._process.stdout is not None
        with self._process.stdout:
            for message in read_messages(self._process.stdout):
                self._was_ready = True
                self._deliver(message)

    def _watch(self) -> None:
        # The end of its output is no sign: a child that the model forked keeps the pipe open.
        code = self._process.wait()
        self._guard.kill()  # before the system can give the worker's number to another process
        self._guard.wait()
        if sys.platform != "win32":
            guard.kill_with_children(self.pid)
        self._reader.join(timeout=1)
        self._deliver({"type": "died", "failure": self._explain_death(code).to_plain()})

    def _explain_death(self, code: int) -> Failure:
        self._log.seek(max(0, os.fstat(self._log.fileno()).st_size - LOG_TAIL_BYTES))
        log = self._log.read().decode(errors="replace").strip()
        if not self._was_ready and code >= 0:
            said = log.splitlines()[-1] if log else f"exit status {code}"
            text = (
                f"The worker could not start in {self._python} ({said}). "
                "It needs Python 3.10 or later, with torch 2.6 or later and numpy."
            )
        elif code >= 0:
            text = f"The model ended its process with exit status {code}. Look for an exit call."
        elif -code == signal.SIGKILL:
            text = (
                "The model's process was killed (SIGKILL), as a system does when memory runs out. "
                "Try a smaller input."
            )
        else:
            name = signal.strsignal(-code) or f"signal {-code}"
            text = (
                f"The model crashed its process: {name}. The fault is in native code that it calls."
            )
        return Failure("worker-died", text, log)


def _create_ring() -> tuple[Path, Ring]:
    cause: OSError | None = None
    for parent in ("/dev/shm", None):  # memory first, so that no disk write can stall the loop
        folder = None
        try:
            folder = Path(tempfile.mkdtemp(prefix="latencygui-", dir=parent))
            with (folder / "ring").open("w+b") as file:
                file.write(bytes(SIZE_BYTES))  # claim the space now: a fault later would be fatal
                file.flush()
                return folder, Ring(mmap.mmap(file.fileno(), 0))
        except OSError as error:
            cause = error
            if folder:
                shutil.rmtree(folder, ignore_errors=True)
    raise Failure("worker-died", f"Could not create a temporary file ({cause}). Free some space.")
