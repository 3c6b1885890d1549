"""Keeps one connection to a relay, which all the workers on that machine share."""

import contextlib
import io
import itertools
import re
import subprocess
import threading
from collections import deque
from collections.abc import Callable
from typing import Protocol, cast

from latencygui.engine.hosts.remote import prefix
from latencygui.engine.hosts.remote.bundle import source_archive, source_digest
from latencygui.protocol.channel import BEAT_S, LOST_AFTER_S, Channel
from latencygui.protocol.wire import Message
from latencygui.records.errors import Failure, one_line
from latencygui.records.folders import PACKAGE
from latencygui.records.place import Place

CONNECTING, COPYING = "Connecting through", "Copying"  # Stages begin with these.
CLOSING_S = 2.0
MALFORMED = (LookupError, TypeError, ValueError, AttributeError, ArithmeticError, RecursionError)
_BOOT_LINE = re.compile(rb"latencygui-boot (\S+)")
# The interactive prompt reads ahead, so nothing may follow this line until it has answered.
_FIRST_LINE = (
    "import os, sys; _ = os.write(1, b'\\nlatencygui-' + (b'boot terminal\\n' if os.isatty(0) "
    "else b'boot hello\\n')); exec(sys.stdin.buffer.read({}))\n"
)
# It must not fall back to the prompt, even in a Python that cannot read boot.py.
_BOOT = """
try:
    exec({source!a})
    os._exit(boot(*{arguments!a}))
except BaseException as error:
    os.write(2, ("\\n%s\\n" % error).encode())
    os._exit(1)
"""


class Listener(Protocol):
    def receive(self, frame: Message, data: bytes) -> None: ...

    def note_stage(self, text: str) -> None: ...

    def lose_link(self, failure: Failure) -> None: ...


class Link:
    def __init__(self, place: Place) -> None:
        self.place = place
        self.is_up = False
        self.failure: Failure | None = None
        self.stage = f"{CONNECTING} {place.label}"
        self._process = prefix.start_python(place)
        self._stdin = cast(io.BufferedIOBase, self._process.stdin)
        self.channel = Channel(cast(io.BufferedIOBase, self._process.stdout), self._stdin)
        self._listeners: dict[int, Listener] = {}
        self._numbers = itertools.count(1)
        self._lock = threading.Lock()
        self._said: deque[str] = deque(maxlen=40)
        self._error_reader = _start(self._read_errors)
        self._reader = _start(self._read)
        _start(self._watch)

    def join(self, listener: Listener) -> int:
        """Returns the number under which frames reach this listener."""
        with self._lock:
            number = next(self._numbers)
            self._listeners[number] = listener
            failure = self.failure
        if failure:
            listener.lose_link(failure)
        return number

    def leave(self, number: int) -> None:
        with self._lock:
            self._listeners.pop(number, None)

    def close(self) -> None:
        """Closes the relay's stdin, at which it ends its workers."""
        was_up = self.is_up and self.channel.silent_s < 3 * BEAT_S
        self._fail(Failure("worker-died", "The link was closed."), kills=not was_up)
        self._reader.join(CLOSING_S)
        self._end_process()

    def reject(self, error: Exception) -> None:
        """Gives up a link over which something came that no relay of ours would send."""
        self._lose(f"brought something that cannot be read ({one_line(error)[:200]})")

    def _read(self) -> None:
        assert self._process.stdout is not None
        try:
            with contextlib.suppress(OSError):
                self._connect()
            for frame, data in self.channel.frames() if self.is_up else ():
                if listener := self._listeners.get(frame["worker"]):
                    listener.receive(frame, data)
        except MALFORMED as error:
            self.reject(error)
        with contextlib.suppress(subprocess.TimeoutExpired):
            self._process.wait(CLOSING_S)
        self._error_reader.join(0.5)
        if self.is_up:
            self._lose("was cut")
        else:
            status = self._process.poll()
            self._refuse(prefix.explain_failed_start(self.place, list(self._said), status))
            with contextlib.suppress(OSError):
                self._stdin.close()
        self._process.stdout.close()

    def _connect(self) -> None:
        source = (PACKAGE / "relay" / "boot.py").read_text("utf-8")
        arguments = (source_digest(), self.place.python, self.place.label)
        boot = _BOOT.format(source=source, arguments=arguments).encode()
        self._write(_FIRST_LINE.format(len(boot)).encode())
        for found in filter(None, map(_BOOT_LINE.search, self.channel.lines)):  # past any banner
            if found[1] == b"hello":
                self._write(boot)
            elif found[1] == b"terminal":
                self._refuse(prefix.NO_TERMINAL_WANTED)
                return
            elif found[1] == b"wants-code":
                self._announce(f"{COPYING} the worker through {self.place.label}")
                archive = source_archive()
                self._write(b"%d\n%s" % (len(archive), archive))
            elif found[1] == b"linked":
                self.is_up = True
                self._announce("Starting the worker")
                self.channel.start_sending()
                return

    def _write(self, data: bytes) -> None:
        self._stdin.write(data)
        self._stdin.flush()

    def _read_errors(self) -> None:
        """Shows what the prefix says while it connects, such as that a job is queued."""
        errors, unfinished = cast(io.BufferedIOBase, self._process.stderr), ""
        with errors:
            while piece := errors.read1(4096):
                text = re.sub(r"(>>>|\.\.\.) ", "", unfinished + piece.decode(errors="replace"))
                *lines, unfinished = text.split("\n")
                self._said += filter(None, map(str.strip, lines))
                unfinished = unfinished[-4096:]
                latest = unfinished.strip() or (self._said[-1] if self._said else "")
                if latest and self.stage.startswith(CONNECTING):
                    self._announce(f"{CONNECTING} {self.place.label}: {latest[:200]}")
        self._said += filter(None, [unfinished.strip()])

    def _watch(self) -> None:
        while self._reader.is_alive():
            self._reader.join(BEAT_S)
            if self.is_up and self.channel.silent_s > LOST_AFTER_S:
                self._lose(f"has been silent for {LOST_AFTER_S:.0f} s")
                return

    def _announce(self, stage: str) -> None:
        self.stage = stage
        for listener in list(self._listeners.values()):
            listener.note_stage(stage)

    def _refuse(self, reason: str) -> None:
        text = f"Cannot measure through {self.place.label}. {reason}"
        self._fail(Failure("usage", text, "\n".join(self._said), {"link": True}))

    def _lose(self, how: str) -> None:
        text = f"The link through {self.place.label} {how}. What had arrived is kept."
        self._fail(Failure("worker-died", text, "\n".join(self._said), {"link": True}))

    def _fail(self, failure: Failure, kills: bool = True) -> None:
        with self._lock:
            listeners, self._listeners = list(self._listeners.values()), {}
            self.failure = self.failure or failure
        self.channel.stop_sending()
        for listener in listeners:
            listener.lose_link(failure)
        if kills:
            self._end_process()

    def _end_process(self) -> None:
        # Asked politely, ssh puts the terminal's echo back, and srun gives up its job.
        with contextlib.suppress(OSError):  # sudo is not ours to end
            self._process.terminate()
            try:
                self._process.wait(CLOSING_S)
            except subprocess.TimeoutExpired:
                self._process.kill()
                self._process.wait()


def _start(work: Callable[[], None]) -> threading.Thread:
    thread = threading.Thread(target=work, name="link", daemon=True)
    thread.start()
    return thread
