"""Gives a probe its options and its link to the engine. It imports no torch until asked to."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from latencygui.protocol import ring as slots
from latencygui.protocol.ring import Ring
from latencygui.protocol.watchdog import Pulse
from latencygui.protocol.wire import Message
from latencygui.records.errors import Failure
from latencygui.records.model import ModelRequest
from latencygui.records.plain import Json, to_plain
from latencygui.records.recording import Conditions, Environment
from latencygui.records.settings import Limits, Settings

if TYPE_CHECKING:
    from latencygui.worker.timing.caller import Caller
    from latencygui.worker.timing.subject import Subject


@dataclass
class ProbeContext:
    """Serves a probe's `run`. `prepare(load())` gives a `Caller` for the user's model."""

    request: ModelRequest | None
    settings: Settings
    options: Json  # `from_plain` makes its spec's dataclass of them
    _ring: Ring
    send: Callable[[Message], None]
    commands: Iterator[Message]  # further ones, for a probe that runs as another's `Child`
    timeout_s: float = Limits.timeout_s
    # As they were before any model's code ran. Each further process starts from them.
    folder: Path = field(default_factory=Path.cwd)
    environment: dict[str, str] = field(default_factory=lambda: dict(os.environ))

    @property
    def pulse(self) -> Pulse:
        return Pulse(self._ring.counters)

    @property
    def ring_path(self) -> Path:
        """Returns the ring's file. Its folder is removed however the worker ends."""
        assert self._ring.path is not None
        return self._ring.path

    @property
    def ring_folder(self) -> Path | None:
        """Returns that folder, or None for a probe that runs in the user's own process."""
        return self._ring.path and self._ring.path.parent

    def progress(self, text: str) -> None:
        self.send({"type": "stage", "text": text})

    def publish(self, data: Any) -> None:
        """Sends a result so far, which is kept if the worker is stopped or dies."""
        self.send({"type": "partial", "data": to_plain(data)})

    @property
    def should_stop(self) -> bool:
        """Tells whether Cancel was pressed. The worker is killed a few seconds later."""
        return self._ring.counters[slots.REQUEST] == slots.STOP

    def conclude(self, data: Any, failure: Failure | None = None) -> None:
        """Sends the result of a probe that cannot return, as when it ends on another thread."""
        self.send({"type": "partial" if failure else "result", "data": to_plain(data)})
        if failure:
            self.send({"type": "failed", "failure": failure.to_plain()})

    def describe(
        self, conditions: Conditions | None = None, environment: Environment | None = None
    ) -> None:
        """Sends the result's conditions. It imports torch, unless `environment` is given."""
        if environment is None:
            from latencygui.worker.timing.subject import describe_environment

            environment = describe_environment()
        self.send(
            {
                "type": "described",
                "environment": to_plain(environment),
                "conditions": conditions and to_plain(conditions),
            }
        )

    def load(self) -> Subject:
        from latencygui.worker.timing.subject import Subject

        assert self.request is not None
        subject = Subject.load(self.request, self.progress, self.pulse)
        self.settings = subject.with_defaults(self.settings)
        return subject

    def prepare(self, subject: Subject, **changes: Any) -> Caller:
        """Prepares the model under our settings with `changes`, and sends its conditions."""
        caller = subject.prepare(replace(self.settings, **changes))
        caller.on_new_conditions = self.describe
        self.describe(caller.conditions)
        return caller
