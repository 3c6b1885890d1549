"""What the engine needs from whatever runs the timed loop."""

from __future__ import annotations

from collections.abc import Callable
from typing import Protocol

from latencygui.records.ring import Ring
from latencygui.records.wire import Message

Deliver = Callable[[Message], None]  # may be called from any thread


class Host(Protocol):
    ring: Ring
    can_be_killed: bool

    def send(self, command: Message) -> None: ...

    def close(self, patient: bool = True) -> None:
        """End the loop's process or thread, and wait for it."""


HostFactory = Callable[[Deliver], Host]
