"""Stands for one worker on another machine."""

import contextlib
import os
import queue
import threading
from collections import deque
from collections.abc import Sequence

import numpy as np

from latencygui.engine.hosts.base import Deliver
from latencygui.engine.hosts.remote.checking import MessageChecker
from latencygui.engine.hosts.remote.copying import Copier
from latencygui.engine.hosts.remote.link import CLOSING_S, Link
from latencygui.engine.hosts.remote.upload import Uploader
from latencygui.protocol.named_paths import with_paths_changed
from latencygui.protocol.packed_stamps import unpack_stamps
from latencygui.protocol.ring import GO, ROW_FIELDS, as_samples
from latencygui.protocol.watchdog import Progress
from latencygui.protocol.wire import Message
from latencygui.records.errors import Failure
from latencygui.records.samples import Rows, are_possible

NEWS_EVERY_S = 1.0  # The relay reports a worker's progress at least this often.


class RemoteHost:
    """Is called by the engine, and as a `Listener` by the link's threads."""

    can_be_killed = True

    def __init__(self, link: Link, deliver: Deliver, terminal: Sequence[int] = ()) -> None:
        self.link = link
        self._deliver, self._terminal = deliver, terminal
        self._stamps: deque[Rows] = (
            deque()
        )  # They have arrived, and the engine is yet to take them.
        self._steps, self._is_users_code = 0, False
        self._request = GO  # what the loop was last asked to do
        self._is_running = False
        self._has_closed = threading.Event()
        self._checker = MessageChecker()
        self._uploader = Uploader(self._send, self.note_stage)
        self._copier = Copier(link.place, self._uploader)
        # A command may have to wait for its files, and what follows it must not overtake it.
        self._outbox: queue.SimpleQueue[Message | None] = queue.SimpleQueue()
        self._number = link.join(self)
        self._send({"type": "open", "terminal": list(map(os.isatty, terminal[1:]))})
        threading.Thread(target=self._send_in_order, name="link-commands", daemon=True).start()

    def send(self, command: Message) -> None:
        if command["type"] in ("load", "start"):
            self._stamps.clear()
            self._request, self._is_running = GO, command["type"] == "start"
        if not self.link.is_up:
            self.note_stage(self.link.stage)
        self._outbox.put({"type": "command", "command": command})

    def steer(self, request: int) -> None:
        if request != self._request:
            self._request = request
            self._outbox.put({"type": "steer", "request": request})

    def take(self, origin_ns: int, unsettled_too: bool = False) -> Rows:
        batches = [self._stamps.popleft() for _ in range(len(self._stamps))]
        samples = as_samples(np.concatenate([np.empty(0, ROW_FIELDS), *batches]), origin_ns)
        if are_possible(samples):
            return samples
        self.link.reject(ValueError("impossible times"))
        return samples[:0]

    def progress(self) -> Progress:
        if not self.link.is_up:
            return Progress(0, False, waits_for=f"“{self.link.stage}”")
        delay_s = NEWS_EVERY_S + self.link.channel.silent_s
        return Progress(self._steps + self._uploader.steps, self._is_users_code, delay_s)

    def tidy(self) -> None:
        pass

    def close(self, patient: bool = True) -> None:
        self._deliver = lambda message: None
        self._uploader.stop()
        self._outbox.put(None)
        self._send({"type": "close"})
        if self._is_running and self.link.is_lively:  # Its last samples are still there.
            self._has_closed.wait(CLOSING_S)
        self._send({"type": "forget"})
        self.link.leave(self._number)

    def receive(self, frame: Message, data: bytes) -> None:
        kind = frame["type"]
        if kind == "samples":
            self._stamps.append(unpack_stamps(data))
            self._steps, self._is_users_code = int(frame["steps"]), bool(frame["is_users_code"])
        elif kind == "message":
            if frame["wants_receipt"]:  # By this the relay learns that the link has caught up.
                self._send({"type": "receipt"})
            self._pass_message_on(self._checker.checked(frame["message"]))
        elif kind == "answer":
            folder, wanted = str(frame.get("folder", "")), set(frame.get("wanted", ()))
            self._uploader.take_answer({"folder": folder, "wanted": wanted})
        elif kind == "closed":
            self._has_closed.set()
        elif kind == "output" and self._terminal:
            descriptor = self._terminal[2 if frame["is_error"] else 1]
            with contextlib.suppress(OSError), open(descriptor, "wb", closefd=False) as stream:
                stream.write(data)
        elif kind == "wants-input" and self._terminal:
            threading.Thread(target=self._pass_input_on, name="link-input", daemon=True).start()

    def note_stage(self, text: str) -> None:
        self._deliver({"type": "stage", "text": text})

    def lose_link(self, failure: Failure) -> None:
        self._has_closed.set()
        self._deliver({"type": "died", "failure": failure.to_plain()})

    def _pass_message_on(self, message: Message) -> None:
        if message["type"] in ("ended", "failed", "died"):
            self._is_running = False
        self._deliver(self._copier.as_named_here(message))

    def _send_in_order(self) -> None:
        while frame := self._outbox.get():
            try:
                if frame["type"] == "command":
                    frame["command"] = with_paths_changed(frame["command"], self._copier.copy)
                self._send(frame)
            except Failure as failure:
                self._deliver({"type": "failed", "failure": failure.to_plain()})

    def _pass_input_on(self) -> None:
        data, stdin = b"", self._terminal[0]
        with contextlib.suppress(OSError, AttributeError):  # Windows has no foreground job.
            # A job in the background would be stopped for reading the terminal.
            if not os.isatty(stdin) or os.tcgetpgrp(stdin) == os.getpgrp():
                data = os.read(stdin, 1 << 16)
        self._send({"type": "input"}, data)

    def _send(self, frame: Message, data: bytes = b"") -> None:
        # Weights hardly compress, and trying would be slower than a good link.
        self.link.channel.send({**frame, "worker": self._number}, data, level=0 if data else 6)
