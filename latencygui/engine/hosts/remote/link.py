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

from latencygui.engine.hosts.remote import CONNECTING, COPYING, MALFORMED, prefix
from latencygui.engine.hosts.remote.handshake import shake_hands
from latencygui.protocol.channel import BEAT_S, LOST_AFTER_S, Channel
from latencygui.protocol.wire import Message
from latencygui.records.errors import Failure, one_line
from latencygui.records.place import Place, without_secrets

CLOSING_S = 2.0


class Listener(Protocol):
    def receive(self, frame: Message, data: bytes) -> None: ...

    def note_stage(self, text: str) -> None: ...

    def lose_link(self, failure: Failure) -> None: ...


class Link:
    """Has three threads: one reads the prefix's stdout, one its stderr, and one times silence."""

    def __init__(self, place: Place) -> None:
        self.place = place
        self.is_up = False
        self.failure: Failure | None = None
        self.stage = f"{CONNECTING} {place.label}"
        self._process = prefix.start_python(place)
        self._stdin = cast(io.BufferedIOBase, self._process.stdin)
        self._stdout = cast(io.BufferedIOBase, self._process.stdout)
        self.channel = Channel(self._stdout, self._stdin)
        self._expects_beats = False
        self._listeners: dict[int, Listener] = {}
        self._numbers = itertools.count(1)
        self._lock = threading.Lock()
        self._said: deque[str] = deque(maxlen=40)  # the last lines of the prefix's stderr
        self._error_reader = _start(self._read_errors)
        self._reader = _start(self._read)
        _start(self._watch)

    @property
    def is_lively(self) -> bool:
        """Tells whether it is worth waiting for an answer."""
        return self.is_up and self.channel.silent_s < 2 * BEAT_S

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
        self._fail(Failure("worker-died", "The link was closed."), kills=not self.is_lively)
        self._reader.join(CLOSING_S)
        self._end_process()

    def reject(self, error: Exception) -> None:
        """Gives up a link over which something came that no relay of ours would send."""
        self._lose(f"brought something that cannot be read ({one_line(error)[:200]})")

    def _read(self) -> None:
        """Opens the link, hands its frames out, and reports how it ended."""
        try:
            with contextlib.suppress(OSError):
                self._connect()
                if self.is_up:
                    self._hand_out_frames()
        except MALFORMED as error:
            self.reject(error)
        with contextlib.suppress(subprocess.TimeoutExpired):
            self._process.wait(CLOSING_S)
        self._error_reader.join(0.5)  # The prefix's last words name the cause.
        if self.is_up:
            self._lose(f"was cut ({self._said[-1].rstrip('.')[:200]})" if self._said else "was cut")
        else:
            status = self._process.poll()
            self._refuse(prefix.explain_failed_start(self.place, list(self._said), status))
            with contextlib.suppress(OSError):  # Once a link is up, its channel does this.
                self._stdin.close()
        self._stdout.close()

    def _connect(self) -> None:
        for answer in shake_hands(self.place, self._stdin, self.channel.lines):
            # A login, a job's queue or an interpreter's start may be silent for any time.
            self._expects_beats = answer in ("wants-code", "linked")
            if answer == "terminal":
                self._refuse(prefix.NO_TERMINAL_WANTED)
                return
            if answer == "wants-code":
                self._announce(f"{COPYING} the worker through {self.place.label}")
            elif answer == "linked":
                self.is_up = True
                self._said.clear()
                self._announce("Starting the worker")
                self.channel.start_sending()
                return

    def _hand_out_frames(self) -> None:
        for frame, data in self.channel.frames():
            if listener := self._listeners.get(frame["worker"]):
                listener.receive(frame, data)

    def _read_errors(self) -> None:
        """Shows what the prefix says while it connects, such as that a job is queued."""
        errors, unfinished = cast(io.BufferedIOBase, self._process.stderr), ""
        with errors:
            while piece := errors.read1(4096):
                # Python's own prompts are among it.
                text = re.sub(r"(>>>|\.\.\.) ", "", unfinished + piece.decode(errors="replace"))
                *lines, unfinished = without_secrets(text).split("\n")
                self._said += filter(None, map(str.strip, lines))
                unfinished = unfinished[-4096:]
                latest = unfinished.strip() or (self._said[-1] if self._said else "")
                if latest and self.stage.startswith(CONNECTING):
                    self._announce(f"{CONNECTING} {self.place.label}: {latest[:200]}")
        self._said += filter(None, [unfinished.strip()])

    def _watch(self) -> None:
        while self._reader.is_alive():
            self._reader.join(BEAT_S)
            if self._expects_beats and self.channel.silent_s > LOST_AFTER_S:
                silence = f"has been silent for {LOST_AFTER_S:.0f} s"
                if self.is_up:
                    self._lose(silence)
                else:
                    self._refuse(f"The link {silence}. Check it, and try again.")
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
