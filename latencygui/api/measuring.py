"""Offers `measure` and `explore`."""

from __future__ import annotations

import functools
import gc
import os
import queue
import weakref
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

from latencygui.api.arguments import Model, adopt_live, read_settings
from latencygui.api.driving import drive
from latencygui.api.recording import Recording
from latencygui.cli.run import run_progress
from latencygui.engine.each_fit import measure_each_fit
from latencygui.engine.engine import Engine
from latencygui.engine.hosts.base import Deliver, HostFactory
from latencygui.engine.hosts.process import ProcessHost
from latencygui.engine.hosts.thread import ThreadHost
from latencygui.protocol.threads import StartThread, start_plain_thread
from latencygui.records.errors import Failure
from latencygui.records.model import LIVE_SOURCE, ModelRequest
from latencygui.records.settings import Limits
from latencygui.records.source import names_line

if TYPE_CHECKING:
    from latencygui.worker.runtimes.torch import LoadedModel


def measure(
    model: Model,
    inputs: Any = None,
    *,
    iterations: int | None = None,
    seconds: float | None = None,
    arch: str | None = None,
    trust: bool = False,
    script_arguments: Sequence[str] = (),
    **settings: Any,
) -> Recording:
    """Times `model` until its cost is known within 1% (2 to 10 s), or for as long as given.

    A live callable is timed on the calling thread and left as it was found; `inputs` is a
    tensor, a tuple of arguments or a dict of keywords. A path or a name is timed in a worker,
    and `inputs` holds shapes such as "1x3x224x224". "SCRIPT.py:LINE" takes `script_arguments`.
    An interrupt returns what was measured. docs/python.md lists the settings.
    Raises `Failure`, whose `recording` holds whatever had been measured.
    """
    words = _script_arguments(model, script_arguments)
    if isinstance(model, str | os.PathLike):
        limits = Limits.for_command(iterations, seconds, Limits.timeout_s)
        engine = Engine(ProcessHost, read_settings(settings, inputs), limits)
        request = ModelRequest(os.fspath(model), arch, trust=trust, script_arguments=words)
        measure_each_fit(engine, request)
        return drive(engine, run_progress)
    # No timeout, since a call on the caller's own thread cannot be ended.
    limits = Limits.for_command(iterations, seconds, 1e9)
    chosen = read_settings(settings)
    # The engine lives on until a collection, and must not keep the user's GPU memory so long.
    adopted = adopt_live(model, inputs)
    live = weakref.ref(adopted)
    hosts: queue.SimpleQueue[ThreadHost] = queue.SimpleQueue()

    def make_host(deliver: Deliver) -> ThreadHost:
        host = _thread_host(deliver, start_plain_thread, live())
        hosts.put(host)
        return host

    engine = Engine(make_host, chosen, limits)
    engine.open(ModelRequest(LIVE_SOURCE))
    return drive(engine, run_progress, lambda: hosts.get().serve())


def explore(model: Callable[..., Any], inputs: Any = None, **settings: Any) -> Recording:
    """Opens the window on a live callable, and returns what was measured when it closes."""
    chosen, live = read_settings(settings), adopt_live(model, inputs)
    from latencygui.ui.shell.startup import start_qt

    start_qt()  # first, since it explains a Qt that cannot be imported
    from latencygui.ui.shell.application import create_window, show_window
    from latencygui.ui.threads import start_qthread

    hosts, request = thread_hosts(start_qthread, live), ModelRequest(LIVE_SOURCE)
    status, _ = show_window(create_window(hosts, chosen, Limits(), in_process=True), request)
    gc.collect()  # Another thread would otherwise free the plots' Qt objects, which can crash Qt.
    return Recording(status.recording, status.reports)


def thread_hosts(start_thread: StartThread, live: LoadedModel | None = None) -> HostFactory:
    import torch  # noqa: F401 - here, since a first import on the engine's thread would stall it

    def make_host(deliver: Deliver) -> ThreadHost:
        host = _thread_host(deliver, start_thread, live)
        start_thread(host.serve)
        return host

    return make_host


def _thread_host(
    deliver: Deliver, start_thread: StartThread, live: LoadedModel | None
) -> ThreadHost:
    from latencygui.worker.session import Session

    make_session = functools.partial(Session, in_process=True, live_model=live)
    return ThreadHost(deliver, make_session, start_thread)


def _script_arguments(model: Any, given: Any) -> tuple[str, ...]:
    if not isinstance(given, list | tuple):
        raise Failure("usage", 'script_arguments is a list, such as ["--size", "3"].')
    if given and not (isinstance(model, str | os.PathLike) and names_line(os.fspath(model))):
        raise Failure("usage", 'script_arguments is for a model given as "SCRIPT.py:LINE".')
    return tuple(map(str, given))
