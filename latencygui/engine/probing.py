"""Follows one probe in a throwaway worker: its progress, its result so far, and its end."""

import dataclasses
import time
from typing import Any

from latencygui.engine.activity import STOP_GRACE_S
from latencygui.engine.hosts.base import Host
from latencygui.engine.received_files import ReceivedFiles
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
            "options": to_plain(options),
            "timeout_s": timeout_s,
        }
        self._watchdog: Watchdog | None = None
        self._timeout_s = timeout_s
        self._kill_at: float | None = None

    @property
    def is_over(self) -> bool:
        return self.result.outcome != "measuring"

    @property
    def is_stopping(self) -> bool:
        return self._kill_at is not None

    def begin(self, host: Host) -> None:
        self.host, self.stage = host, "Starting"
        self._watchdog = Watchdog(host.progress)
        host.send(self._command)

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
        self._command["options"] = to_plain(options)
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
            if self.host:
                self.host.close()
                self.host = self._watchdog = None  # nothing may use a closed one

    def _update(self, **changes: Any) -> None:
        self.result = dataclasses.replace(self.result, **changes)
