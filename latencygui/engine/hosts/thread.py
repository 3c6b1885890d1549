"""Runs the timed loop on a thread of this process."""

import threading
from collections.abc import Callable
from typing import Protocol

from latencygui.engine.hosts.base import Deliver, RingHost
from latencygui.protocol.ring import SIZE_BYTES, STOP, Ring
from latencygui.protocol.threads import StartThread
from latencygui.protocol.wire import Message
from latencygui.records.errors import Failure

PATIENCE_S = 15.0  # enough for a full backlog to drain


class Session(Protocol):
    def deliver(self, command: Message) -> None: ...

    def serve(self, start_thread: StartThread) -> None: ...


class ThreadHost(RingHost):
    can_be_killed = False

    def __init__(
        self,
        deliver: Deliver,
        make_session: Callable[[Ring, Deliver], Session],
        start_thread: StartThread,
    ) -> None:
        self.ring = Ring(bytearray(SIZE_BYTES))
        self._deliver = deliver
        self._session = make_session(self.ring, deliver)
        self._start_thread = start_thread
        self._finished = threading.Event()

    def serve(self) -> None:
        """Runs the worker on the calling thread until `close`."""
        try:
            self._session.serve(self._start_thread)
        except KeyboardInterrupt:  # on the caller's thread it is the caller's
            raise
        except BaseException as error:
            failure = Failure("worker-died", f"The timed loop could not go on: {error!r}")
            self._deliver({"type": "died", "failure": failure.to_plain()})
        finally:
            self._finished.set()

    def _pass_on(self, command: Message) -> None:
        self._session.deliver(command)

    def close(self, patient: bool = True) -> None:
        self.steer(STOP)
        self.send({"type": "unpark"})
        self.send({"type": "quit"})
        self._finished.wait(PATIENCE_S if patient else 0.1)  # a hung call cannot be ended
