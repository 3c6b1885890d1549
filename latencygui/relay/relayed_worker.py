"""Stands in for the engine beside one worker, so that the loop never waits for the link."""

import contextlib
import dataclasses
import functools
import queue
import threading
import time
import traceback
from collections.abc import Callable
from pathlib import Path
from typing import Any

from latencygui.engine.hosts.process import ProcessHost
from latencygui.engine.machine_watch import MachineWatch
from latencygui.protocol.channel import Channel
from latencygui.protocol.named_paths import Named, with_paths_changed
from latencygui.protocol.ring import SETTLED, TAKEN, WRITTEN
from latencygui.protocol.watchdog import Progress
from latencygui.protocol.wire import Message
from latencygui.records.errors import Failure
from latencygui.records.model import ModelRequest
from latencygui.records.observations import Machine, Observations
from latencygui.records.place import anchored, joined
from latencygui.records.plain import from_plain, to_plain
from latencygui.records.recording import Conditions
from latencygui.records.script import Script, checked_script
from latencygui.records.settings import Settings
from latencygui.relay.received_files import ReceivedFiles
from latencygui.relay.script_streams import ScriptStreams

TICK_S = 0.05
QUIET_TICK_S = 0.5  # between parks, and while a probe or a load has the machine
# Over a quicker link the window may share this machine's cores, as beside a container.
NEAR_S = 0.01
_OVERTAKES_A_PARTIAL = ("stage", "run-grown")
_ENDS_A_RUN = ("ended", "failed", "died")


class RelayedWorker:
    def __init__(self, channel: Channel, number: int, cache: Path, terminal: list[bool]) -> None:
        """Takes in `terminal` whether a script's stdout and stderr are terminals, if it has any."""
        self._channel, self._number, self._terminal = channel, number, terminal
        self._inbox: queue.SimpleQueue[Callable[[], None]] = queue.SimpleQueue()
        self._files = ReceivedFiles(cache / "sent", self._send)
        self._streams: ScriptStreams | None = None
        self._progress: Progress | None = None
        self._machine: MachineWatch | None = None
        self._machine_seen = Machine()
        self._tick_s = QUIET_TICK_S
        self._partial: Message | None = None  # It waits until the link has caught up.
        self._asked_at: float | None = None  # when we sent a frame whose receipt is still to come
        self._is_near = self._awaits_unpark = self._is_closed = False
        self.thread = threading.Thread(target=self._serve, daemon=True)
        self.thread.start()

    def take(self, frame: Message, data: bytes) -> None:
        """Takes a frame from the link, on any thread."""
        self._inbox.put(functools.partial(self._obey, frame, data))

    def _serve(self) -> None:
        with contextlib.ExitStack() as stack:
            stack.callback(self._files.abandon)
            try:
                if self._terminal:
                    self._streams = ScriptStreams(self._terminal, self._send)
                lent = self._streams.lent if self._streams else ()
                self._host = ProcessHost(self._hear, terminal=lent)
                stack.callback(self._close_host)
                self._loop()
            except Failure as failure:
                self._send_message({"type": "died", "failure": failure.to_plain()})
            except Exception:
                text = "latencygui itself failed there. Please report the details."
                fault = Failure("worker-died", text, traceback.format_exc())
                self._send_message({"type": "died", "failure": fault.to_plain()})
        self._send({"type": "closed"})

    def _loop(self) -> None:
        due = 0.0
        while not self._is_closed:
            try:
                job = self._inbox.get(timeout=max(0, due - time.monotonic()))
            except queue.Empty:
                self._host.tidy()
                self._forward_samples()
                self._watch_machine()
                due = time.monotonic() + self._tick_s
            else:
                job()
                due = min(due, time.monotonic() + self._tick_s)

    def _close_host(self) -> None:
        self._host.close()
        self._forward_samples(unsettled_too=True)

    def _obey(self, frame: Message, data: bytes) -> None:
        kind = frame["type"]
        if kind == "command":
            self._pass_on(frame["command"])
        elif kind == "steer":
            self._host.steer(frame["request"])
        elif kind == "receipt" and self._asked_at:
            self._is_near, self._asked_at = time.monotonic() - self._asked_at < NEAR_S, None
            self._release_partial()
        elif kind == "offer":
            self._files.consider(frame)
        elif kind == "piece":
            self._files.add(frame, data)
        elif kind == "input" and self._streams:
            self._streams.feed(data)
        elif kind == "close":
            self._is_closed = True

    def _pass_on(self, command: Message) -> None:
        if command["type"] != "unpark":
            self._host.send(with_paths_changed(command, _as_here))
        elif self._awaits_unpark:
            self._awaits_unpark = False
            self._host.send(command)

    def _hear(self, message: Message) -> None:
        self._inbox.put(functools.partial(self._forward, message))

    def _forward(self, message: Message) -> None:
        kind = message["type"]
        if kind == "partial":
            self._partial = message
            if self._asked_at is None:
                self._release_partial()
            return
        if kind not in _OVERTAKES_A_PARTIAL:
            self._release_partial()
        if kind == "started":
            device = from_plain(Conditions, message["conditions"]).device
            self._machine = MachineWatch(device, message["pid"])
            self._tick_s = QUIET_TICK_S if message["parks"] else TICK_S
        elif kind in ("parked", "paused", *_ENDS_A_RUN):
            self._forward_samples(unsettled_too=kind in _ENDS_A_RUN)
        if kind in _ENDS_A_RUN:
            self._machine, self._tick_s = None, QUIET_TICK_S
        if self._streams and kind in ("result", *_ENDS_A_RUN):
            self._streams.drain()
        if kind == "parked":
            self._awaits_unpark = self._is_near and self._asked_at is None
            self._send_message(message, wants_receipt=True)
            if not self._awaits_unpark:
                self._host.send({"type": "unpark"})
        else:
            self._send_message(message)

    def _release_partial(self) -> None:
        partial, self._partial = self._partial, None
        if partial:
            self._send_message(partial, wants_receipt=True)

    def _forward_samples(self, unsettled_too: bool = False) -> None:
        ring, progress, data = self._host.ring, self._host.progress(), b""
        if ring.counters[WRITTEN if unsettled_too else SETTLED] > ring.counters[TAKEN]:
            from latencygui.protocol.packed_stamps import pack_stamps  # numpy may be missing

            data = pack_stamps(ring.take_stamps(unsettled_too))
        if data or progress != self._progress:
            self._progress = progress
            steps = {"steps": progress.steps, "is_users_code": progress.is_users_code}
            self._send({"type": "samples", **steps}, data)

    def _watch_machine(self) -> None:
        if self._machine:
            self._machine.look()
            if self._machine.seen != self._machine_seen:
                self._machine_seen = self._machine.seen
                observations = to_plain(Observations(machine=self._machine_seen))
                self._send_message({"type": "observed", "observations": observations})

    def _send_message(self, message: Message, wants_receipt: bool = False) -> None:
        asks = wants_receipt and self._asked_at is None
        self._send({"type": "message", "message": message, "wants_receipt": asks})
        if asks:
            self._asked_at = time.monotonic()

    def _send(self, frame: Message, data: bytes = b"") -> None:
        self._channel.send({**frame, "worker": self._number}, data)


def _as_here(named: Named) -> Named:
    """Does for a path what the command line and the window do for one of their own machine."""
    changes: dict[str, Any] = {}
    if isinstance(named, Script | ModelRequest) and named.folder:
        changes["folder"] = anchored(named.folder)
    if isinstance(named, Script) and not named.is_module:
        path = joined(changes.get("folder"), named.script)
        changes["script"] = checked_script(path, (), in_its_folder=False).script
    if isinstance(named, Settings) and named.prompt_file:
        changes["prompt_file"] = anchored(named.prompt_file)
    return dataclasses.replace(named, **changes)
