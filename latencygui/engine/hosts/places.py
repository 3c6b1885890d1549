"""Makes the hosts of a place: this machine, or one behind a prefix."""

import functools
from collections.abc import Sequence

from latencygui.engine.hosts.base import HostFactory
from latencygui.engine.hosts.interpreter import find_interpreter
from latencygui.engine.hosts.process import ProcessHost
from latencygui.records.place import Place


def hosts_at(place: Place, terminal: Sequence[int] = ()) -> HostFactory:
    if place.via:
        # This is imported late, for a quick start.
        from latencygui.engine.hosts.remote.hosts import RemoteHosts

        return RemoteHosts(place, terminal)
    return functools.partial(ProcessHost, python=find_interpreter(place.python), terminal=terminal)


def close_hosts(hosts: HostFactory) -> None:
    if link := getattr(hosts, "link", None):  # Only those of another machine have one.
        link.close()
