"""Runs one probe in a worker that is then ended, since probes leave their process changed."""

from collections.abc import Callable, Iterator

from latencygui.probes import PROBES
from latencygui.protocol.ring import Ring
from latencygui.protocol.wire import Message
from latencygui.records.model import ModelRequest
from latencygui.records.plain import from_plain, to_plain
from latencygui.records.settings import Settings
from latencygui.worker.failures import explain
from latencygui.worker.probing.context import ProbeContext


def run_probe(
    command: Message, further: Iterator[Message], ring: Ring, send: Callable[[Message], None]
) -> None:
    """Sends what the probe's `worker.run` returns: its result, or None if it has nothing."""
    request = command["request"] and from_plain(ModelRequest, command["request"])
    settings = from_plain(Settings, command["settings"])
    context = ProbeContext(
        request, settings, command["options"], ring, send, further, command["timeout_s"]
    )
    try:
        found = PROBES[command["kind"]].part("worker").run(context)
        send({"type": "result", "data": to_plain(found or {})})
    except (Exception, SystemExit) as error:
        send({"type": "failed", "failure": explain(error, None).to_plain()})
