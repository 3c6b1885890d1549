"""Follows one probe in a throwaway worker: its progress, its result so far, and its end."""

import dataclasses
import time
from collections.abc import Callable
from typing import Any

from latencygui.engine.activity import STOP_GRACE_S
from latencygui.engine.hosts.base import Host, HostFactory
from latencygui.engine.hosts.places import close_hosts, hosts_at
from latencygui.engine.received_files import ReceivedFiles
from latencygui.probes.detour import Detour, TakesDetours
from latencygui.protocol.ring import STOP
from latencygui.protocol.watchdog import Watchdog
from latencygui.protocol.wire import Message
from latencygui.records.errors import Failure
from latencygui.records.model import ModelRequest
from latencygui.records.plain import Json, from_plain, to_plain
from latencygui.records.recording import Conditions, Environment, Result
from latencygui.records.settings import Limits, Settings


class Probing:
    def __init__(
        self,
        kind: str,
        request: ModelRequest | None,
        settings: Settings,
        options: Any,
        timeout_s: float = Limits.timeout_s,
    ) -> None:
        self.result: Result[Json] = Result(kind, {}, outcome="measuring")
        self.stage = "Waiting for the device"
        self.failure: Failure | None = None
        self.host: Host | None = None
        self.request, self.options = request, options
        self.files = ReceivedFiles()
        self._command = {
            "type": "probe",
            "kind": kind,
            "request": request and to_plain(request),
            "settings": to_plain(settings),
            "timeout_s": timeout_s,
        }
        self._options = options  # with what the detours so far have found
        self._detour: Detour | None = None
        self._detour_hosts: HostFactory | None = None
        self._watchdog: Watchdog | None = None
        self._timeout_s = timeout_s
        self._kill_at: float | None = None

    @property
    def is_over(self) -> bool:
        return self.result.outcome != "measuring"

    @property
    def is_stopping(self) -> bool:
        return self._kill_at is not None

    def begin(self, start_host: Callable[[HostFactory | None], Host]) -> None:
        """Begins the next detour, or else the probe itself."""
        options = self._options
        self._detour = options.next_detour() if isinstance(options, TakesDetours) else None
        self._detour_hosts = hosts_at(self._detour.place) if self._detour else None
        self.host, self.stage = start_host(self._detour_hosts), "Starting"
        self._watchdog = Watchdog(self.host.progress)
        command = self._command | {"options": to_plain(options)}
        if self._detour:
            command |= {"options": to_plain(self._detour.options), "request": None}
        self.host.send(command)

    def receive(self, message: Message) -> None:
        kind = message["type"]
        if kind == "partial" and self._watchdog:  # a script shows life this way
            self._watchdog.reset()
        if kind == "stopping" and self._kill_at:  # a script may be saving its work
            self._kill_at = time.monotonic() + STOP_GRACE_S
        elif kind == "stage":
            self.stage = message["text"]
        elif kind == "file":
            self.files.receive(message)
        elif self._detour and kind == "result":
            self._options = self._detour.finish(message["data"])
            self._close_host()
        elif self._detour and kind in ("described", "partial"):
            return
        elif kind == "described":
            conditions = message["conditions"] and from_plain(Conditions, message["conditions"])
            environment = from_plain(Environment, message["environment"])
            self._update(conditions=conditions, environment=environment)
        elif kind in ("partial", "result"):
            self._update(data=message["data"])
            if kind == "result":
                self.end("stopped" if self._kill_at else "finished")
        elif kind in ("failed", "died"):
            if "other_model" in (message["failure"].get("facts") or {}):
                self.request = None  # or the window would ask to trust the wrong file
            failure = dict(message["failure"])
            if kind == "died" and self.result.environment:  # which step, it could not say
                failure["text"] += f" The last stage was “{self.stage}”."
            self.end("failed", Failure(**failure))

    def adjust(self, options: Any) -> None:
        self.options = self._options = options
        if self.host:
            self.host.send({"type": "adjust", "options": to_plain(options)})

    def cancel(self) -> None:
        """Asks the probe to stop. With no result yet, or at the second asking, it ends at once."""
        if self.host is None or not self.result.data or self._kill_at:
            self.end("stopped")
        else:
            self.host.steer(STOP)
            self.stage, self._kill_at = "Stopping", time.monotonic() + STOP_GRACE_S

    def watch(self) -> None:
        delay_s = self.host.progress().delay_s if self.host else 0.0
        if self._kill_at and time.monotonic() > self._kill_at + delay_s:
            self.end("stopped")
        elif self.host and self._watchdog:
            try:
                self._watchdog.check(f"“{self.stage}”", self._timeout_s)
            except Failure as failure:
                self.end("failed", failure)

    def end(self, outcome: str, failure: Failure | None = None) -> None:
        if not self.is_over:
            self._update(outcome=outcome)
            self.failure = failure
            self._close_host()

    def _close_host(self) -> None:
        if self.host:
            self.host.close()
            self.host = self._watchdog = None  # nothing may use a closed one
        if self._detour_hosts:
            close_hosts(self._detour_hosts)

    def _update(self, **changes: Any) -> None:
        self.result = dataclasses.replace(self.result, **changes)
