"""Starts a worker process, and watches it."""

import contextlib
import errno
import subprocess
import sys
import threading
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from latencygui.engine.hosts import guard
from latencygui.engine.hosts.base import Deliver, RingHost
from latencygui.engine.hosts.interpreter import own_interpreter
from latencygui.engine.hosts.worker_files import Log, RingFile
from latencygui.protocol.exits import KILLED, describe_exit, has_crashed
from latencygui.protocol.ring import Ring
from latencygui.protocol.terminal import lending_options
from latencygui.protocol.wire import Message, read_messages, write_message
from latencygui.records.errors import Failure
from latencygui.records.folders import PACKAGE

# Out of the terminal's process group, so that Ctrl-C reaches us alone.
if sys.platform == "win32":
    APART: dict[str, Any] = {
        "creationflags": subprocess.CREATE_NEW_PROCESS_GROUP | subprocess.CREATE_NO_WINDOW
    }
else:
    APART: dict[str, Any] = {"start_new_session": True}


class ProcessHost(RingHost):
    can_be_killed = True

    def __init__(
        self, deliver: Deliver, python: str | None = None, terminal: Sequence[int] = ()
    ) -> None:
        """Takes in `terminal` a stdin, a stdout and a stderr for the script that it is to run."""
        self._deliver = deliver
        self._python = python or own_interpreter()
        self._was_ready = False
        with contextlib.ExitStack() as undo:
            self._log = Log()
            undo.callback(self._log.file.close)
            self._ring_file = RingFile()
            self.ring = Ring(self._ring_file.memory)
            undo.callback(self._remove_ring)
            ring, launch = self._ring_file.path, PACKAGE / "worker" / "launch.py"
            self.folder = ring.parent
            lending = lending_options(terminal) if terminal else {}
            words: list[str | Path] = [self._python, launch, ring]
            self._process = _start(words, subprocess.PIPE, self._log.file, **lending)
            undo.enter_context(self._process)
            undo.callback(self._process.kill)
            ours = own_interpreter()
            self._guard = _start([ours, "-I", "-S", guard.__file__, str(self.pid), self.folder])
            undo.pop_all()
        self._reader = threading.Thread(target=self._read, name="worker-reader", daemon=True)
        self._watcher = threading.Thread(target=self._watch, name="worker-watcher", daemon=True)
        self._reader.start()
        self._watcher.start()

    @property
    def pid(self) -> int:
        return self._process.pid

    def _pass_on(self, command: Message) -> None:
        assert self._process.stdin is not None
        with contextlib.suppress(OSError, ValueError):  # the watcher reports a dead worker
            write_message(self._process.stdin, command)

    def tidy(self) -> None:
        self._log.trim()

    def close(self, patient: bool = True) -> None:
        self._process.kill()
        self._watcher.join()
        for pipe in (self._process.stdin, self._guard.stdin):
            with contextlib.suppress(OSError):
                assert pipe is not None
                pipe.close()
        self._log.file.close()
        self._remove_ring()
        self._deliver = lambda message: None  # it holds us, and so our ring, until a collection

    def _remove_ring(self) -> None:
        # A copy keeps the last samples readable, since Windows does not remove a mapped file.
        self.ring = Ring(bytearray(self.ring.memory))
        self._ring_file.remove()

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
        if sys.platform != "win32":  # there its job ends them: see worker/launch.py
            guard.kill_with_children(self.pid)
        self._reader.join(timeout=1)
        self._deliver({"type": "died", "failure": self._explain_death(code).to_plain()})

    def _explain_death(self, code: int) -> Failure:
        log = self._log.tail()
        if not self._was_ready and code >= 0:
            said = log.splitlines()[-1] if log else f"exit status {code}"
            text = (
                f"The worker could not start in {self._python} ({said}). "
                "It needs Python 3.10 or later, with torch 2.6 or later and numpy."
            )
        elif not has_crashed(code):
            text = f"The model ended its process with exit status {code}. Look for an exit call."
        elif code == KILLED:
            text = (
                "The model's process was killed (SIGKILL), as a system does when memory runs out. "
                "Try a smaller input."
            )
        else:
            name = describe_exit(code)
            text = (
                f"The model crashed its process: {name}. The fault is in native code that it calls."
            )
        return Failure("worker-died", text, log)


def _start(
    words: list[str | Path],
    stdout: int = subprocess.DEVNULL,
    stderr: Any = subprocess.DEVNULL,
    **options: Any,
) -> subprocess.Popen[bytes]:
    try:
        return subprocess.Popen(
            words, stdin=subprocess.PIPE, stdout=stdout, stderr=stderr, **APART | options
        )
    except OSError as error:
        is_busy = error.errno in (errno.EMFILE, errno.ENFILE, errno.EAGAIN, errno.ENOMEM)
        cure = "Close some programs and try again." if is_busy else "Name a Python interpreter."
        raise Failure("usage", f"Could not start {words[0]}: {error.strerror}. {cure}") from error
