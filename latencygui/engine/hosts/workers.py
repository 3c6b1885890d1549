"""Keeps the engine's hosts: the one in use, and a spare that is importing torch."""

from collections.abc import Callable

from latencygui.engine.hosts.base import Host, HostFactory
from latencygui.engine.hosts.places import close_hosts
from latencygui.engine.hosts.process import ProcessHost
from latencygui.protocol.wire import Message
from latencygui.records.errors import Failure
from latencygui.records.plain import from_plain
from latencygui.records.recording import DeviceInfo, Environment


class Workers:
    def __init__(
        self,
        make_host: HostFactory,
        in_process: bool,
        deliver: Callable[[Callable[[], Host], Message], None],
    ) -> None:
        """Takes `deliver`, which gets the sender lazily: a host may speak while it is made."""
        self.current: Host | None = None
        self.environment: Environment | None = None
        self.devices: tuple[DeviceInfo, ...] = ()
        self.cannot_start = False
        self._make_host = make_host
        self._in_process = in_process
        self._deliver = deliver
        self._spare: Host | None = None
        self._ready: set[Host] = set()

    @property
    def is_ready(self) -> bool:
        """Tells whether the current worker has imported torch."""
        return self.current in self._ready

    def replace(self, make_host: HostFactory) -> None:
        """Switches to processes of another environment, of which nothing is known yet."""
        self.close()
        self._make_host, self._in_process = make_host, False
        self.environment, self.devices, self.cannot_start = None, (), False

    def close(self) -> None:
        self.drop_current(patient=True)
        self.drop_spare()
        close_hosts(self._make_host)

    def take(self) -> Host:
        if self.current is None:
            self.current, self._spare = self._spare or self._start(self._make_host), None
        return self.current

    def start_throwaway(self, elsewhere: HostFactory | None = None) -> Host:
        return self._start(elsewhere or (ProcessHost if self._in_process else self._make_host))

    def warm_up(self) -> None:
        # In this process there is nothing to gain, except to learn what devices there are.
        if self._spare is None and not (self._in_process and (self.devices or self.current)):
            self.cannot_start = True
            self._spare, self.cannot_start = self._start(self._make_host), False
            self._spare.send({"type": "preload"})

    def note(self, host: Host, message: Message) -> None:
        if message["type"] == "ready" and host in (self.current, self._spare):
            self._ready.add(host)
            self.environment = from_plain(Environment, message["environment"])
            self.devices = tuple(from_plain(DeviceInfo, item) for item in message["devices"])
        elif message["type"] == "died" and host is self._spare:
            self.cannot_start = True
            self.drop_spare()
            if message["failure"]["facts"].get("link") and not self.current:
                raise Failure(**message["failure"])

    def drop_current(self, patient: bool) -> None:
        host, self.current = self.current, None
        self._close(host, patient)

    def drop_spare(self) -> None:
        spare, self._spare = self._spare, None
        self._close(spare, patient=True)

    def _close(self, host: Host | None, patient: bool) -> None:
        if host:
            host.close(patient)
            self._ready.discard(host)

    def _start(self, make: HostFactory) -> Host:
        host: Host = make(lambda message: self._deliver(lambda: host, message))
        return host
