"""What the engine needs from whatever runs the timed loop."""

from collections.abc import Callable
from typing import Protocol

from latencygui.protocol.ring import Ring
from latencygui.protocol.wire import Message

Deliver = Callable[[Message], None]  # may be called from any thread


class Host(Protocol):
    can_be_killed: bool

    @property
    def ring(self) -> Ring:
        """Can still be read after `close`, but must then be asked for again."""

    def send(self, command: Message) -> None: ...

    def tidy(self) -> None:
        """Called at every step of the engine, so it must be cheap."""

    def close(self, patient: bool = True) -> None:
        """End the loop's process or thread, and wait for it."""


HostFactory = Callable[[Deliver], Host]
