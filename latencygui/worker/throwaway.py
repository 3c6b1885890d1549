"""A worker that runs one probe and is then ended, since probes leave their process changed."""

from __future__ import annotations

import importlib
from collections.abc import Callable, Iterator

from latencygui.records.model import ModelRequest
from latencygui.records.plain import from_plain
from latencygui.records.ring import Ring
from latencygui.records.settings import Settings
from latencygui.records.wire import Message
from latencygui.worker.failures import explain
from latencygui.worker.probes.context import ProbeContext


def run_probe(
    command: Message, further: Iterator[Message], ring: Ring, send: Callable[[Message], None]
) -> None:
    """The probe of kind K is `worker.probes.K.run(context)`, which returns JSON values."""
    request = command["request"] and from_plain(ModelRequest, command["request"])
    settings = from_plain(Settings, command["settings"])
    context = ProbeContext(request, settings, command["options"], ring, send, further)
    try:
        probe = importlib.import_module(f"latencygui.worker.probes.{command['kind']}")
        send({"type": "result", "data": probe.run(context)})
    except (Exception, SystemExit) as error:
        send({"type": "failed", "failure": explain(error, None).to_plain()})
