"""Defines what the engine needs from whatever runs a worker."""

from collections.abc import Callable
from typing import Protocol

from latencygui.protocol.ring import REQUEST, Ring
from latencygui.protocol.watchdog import Progress, read_progress
from latencygui.protocol.wire import Message
from latencygui.records.samples import Rows

Deliver = Callable[[Message], None]  # may be called from any thread


class Host(Protocol):
    can_be_killed: bool

    def send(self, command: Message) -> None:
        """Hands the worker a command. A `load` or a `start` also discards the earlier samples."""

    def steer(self, request: int) -> None:
        """Asks a busy worker to GO, PAUSE or STOP. It looks between its calls."""

    def take(self, origin_ns: int, unsettled_too: bool = False) -> Rows:
        """Returns the samples that are new. This also works after `close`."""

    def progress(self) -> Progress:
        """Returns what a `Watchdog` needs."""

    def tidy(self) -> None:
        """Trims its files. The engine calls this at every step, so it must be cheap."""

    def close(self, patient: bool = True) -> None:
        """Ends the worker, and waits for that."""


HostFactory = Callable[[Deliver], Host]


class RingHost:
    """Holds what the hosts that share a ring with their worker have in common."""

    ring: Ring

    def send(self, command: Message) -> None:
        if command["type"] in ("load", "start"):
            self.ring.reset()
        self._pass_on(command)

    def steer(self, request: int) -> None:
        self.ring.counters[REQUEST] = request

    def take(self, origin_ns: int, unsettled_too: bool = False) -> Rows:
        return self.ring.take(origin_ns, unsettled_too)

    def progress(self) -> Progress:
        return read_progress(self.ring.counters)

    def tidy(self) -> None:
        pass

    def _pass_on(self, command: Message) -> None:
        raise NotImplementedError
