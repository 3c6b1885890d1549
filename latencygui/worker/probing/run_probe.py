"""Runs one probe in a worker that is then ended, since probes leave their process changed."""

from collections.abc import Callable, Iterator

from latencygui.probes import PROBES
from latencygui.protocol.ring import Ring
from latencygui.protocol.wire import Message
from latencygui.records.model import ModelRequest
from latencygui.records.plain import from_plain, to_plain
from latencygui.records.settings import Settings
from latencygui.records.source import names_line
from latencygui.worker.failures import explain
from latencygui.worker.probing.context import ProbeContext


def run_probe(
    command: Message, further: Iterator[Message], ring: Ring, send: Callable[[Message], None]
) -> None:
    """Sends what the probe's `worker.run` returns: its result, or None if it has nothing.

    A script's line is reached first, if `worker.loads_model` says that this process needs it.
    """
    request = command["request"] and from_plain(ModelRequest, command["request"])
    settings = from_plain(Settings, command["settings"])
    context = ProbeContext(
        request, settings, command["options"], ring, send, further, command["timeout_s"]
    )
    probe = PROBES[command["kind"]]

    def answer() -> None:
        try:
            found = probe.part("worker").run(context)
            send({"type": "result", "data": to_plain(found or {})})
        except (Exception, SystemExit) as error:
            send({"type": "failed", "failure": explain(error, None).to_plain()})

    if request and names_line(request.source) and probe.part("worker").loads_model(context):
        from latencygui.worker.line.search import run_to_line

        run_to_line(request, context.timeout_s, context.pulse, send, answer)
    answer()
