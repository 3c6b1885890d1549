"""Makes the hosts of another machine, over one link that is opened again when it has gone."""

import queue
import threading
from collections.abc import Sequence

from latencygui.engine.hosts.base import Deliver
from latencygui.engine.hosts.remote.host import RemoteHost
from latencygui.engine.hosts.remote.link import Link
from latencygui.protocol.wire import Message
from latencygui.records.errors import Failure
from latencygui.records.place import Place
from latencygui.records.plain import Json

POLL_S = 0.05


class RemoteHosts:
    """Is a `HostFactory`. With one link there is one login, and one job in a cluster's queue."""

    def __init__(self, place: Place, terminal: Sequence[int] = ()) -> None:
        self.place = place
        self._terminal = terminal
        self.link: Link | None = None

    def __call__(self, deliver: Deliver) -> RemoteHost:
        return RemoteHost(self._open_link(), deliver, self._terminal)

    def close(self) -> None:
        if self.link:
            self.link.close()

    def survey(self, stop: threading.Event | None, brief: bool) -> Json:
        """Returns what the doctor finds there, or raises Failure."""
        link, answers = self._open_link(), _Answers()
        number = link.join(answers)
        link.channel.send({"type": "survey", "worker": number, "brief": brief})
        try:
            while not (stop and stop.is_set()):
                try:
                    answer = answers.queue.get(timeout=POLL_S)
                except queue.Empty:
                    continue
                if isinstance(answer, Failure):
                    raise answer
                return answer
            raise Failure("usage", "The check was stopped.")
        finally:
            link.leave(number)

    def _open_link(self) -> Link:
        if self.link is None or self.link.failure:
            self.link = Link(self.place)
        return self.link


class _Answers:
    def __init__(self) -> None:
        self.queue: queue.SimpleQueue[Json | Failure] = queue.SimpleQueue()

    def receive(self, frame: Message, data: bytes) -> None:
        self.queue.put(frame["facts"])

    def note_stage(self, text: str) -> None:
        pass

    def lose_link(self, failure: Failure) -> None:
        self.queue.put(failure)
