"""Offers `measure` and `explore`, which join the worker to the engine in one process."""

from __future__ import annotations

import dataclasses
import functools
import gc
import os
import queue
import weakref
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from latencygui.doctor.requirements import require_torch
from latencygui.engine.each_fit import measure_each_fit
from latencygui.engine.engine import Engine
from latencygui.engine.hosts.base import Deliver, HostFactory
from latencygui.engine.hosts.process import ProcessHost
from latencygui.engine.hosts.thread import ThreadHost
from latencygui.engine.serving import serve_until_idle
from latencygui.engine.status import Status
from latencygui.export.csv_files import write_iterations, write_runs
from latencygui.export.json_document import document
from latencygui.export.run_table import format_recording
from latencygui.protocol.threads import StartThread, start_plain_thread
from latencygui.records.errors import Failure
from latencygui.records.model import LIVE_SOURCE, ModelRequest
from latencygui.records.settings import Limits, Settings
from latencygui.records.source import names_line
from latencygui.records.speedups import split_names
from latencygui.storage.atomic import typed_path
from latencygui.storage.recording_file import save_recording

if TYPE_CHECKING:
    from latencygui.worker.runtimes.torch import LoadedModel

_FLAG_NAMES = {"sync": "synchronize", "events": "cuda_events"}


class Recording:
    """Holds what was measured. Printing it gives the table of `latencygui run`."""

    def __init__(self, status: Status) -> None:
        self._recording, self._reports = status.recording, list(status.reports)

    @property
    def runs(self) -> list[dict[str, Any]]:
        return list(self.to_dict()["runs"])

    def to_dict(self) -> dict[str, Any]:
        """Returns the document that `latencygui run --json` prints."""
        return document(self._recording, self._reports)

    def to_csv(
        self, path: str | os.PathLike[str], *, summary: bool = False, decimal_comma: bool = False
    ) -> None:
        """Writes one row per iteration, or with `summary` one per run."""
        write = write_runs if summary else write_iterations
        write(Path(path), self._recording, self._reports, decimal_comma)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes a .latency file, which the window and `latencygui report` open."""
        save_recording(self._recording, Path(path))

    def __repr__(self) -> str:
        return format_recording(self._recording, self._reports)


def measure(
    model: Any,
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
    docs/commands.md lists the settings.
    Raises `Failure`, whose `recording` holds whatever had been measured.
    """
    words = _script_arguments(model, script_arguments)
    if isinstance(model, str | os.PathLike):
        limits = Limits.for_command(iterations, seconds, Limits.timeout_s)
        engine = Engine(ProcessHost, _settings(settings, inputs), limits)
        request = ModelRequest(os.fspath(model), arch, trust=trust, script_arguments=words)
        measure_each_fit(engine, request)

        def work() -> None:
            wait(None)
    else:
        # No timeout, since a call on the caller's own thread cannot be ended.
        limits = Limits.for_command(iterations, seconds, 1e9)
        chosen = _settings(settings)
        # The engine lives on until a collection, and must not keep the user's GPU memory so long.
        adopted = _adopt(model, inputs)
        live = weakref.ref(adopted)
        hosts: queue.SimpleQueue[ThreadHost] = queue.SimpleQueue()

        def make_host(deliver: Deliver) -> ThreadHost:
            host = _thread_host(deliver, start_plain_thread, live())
            hosts.put(host)
            return host

        def work() -> None:
            hosts.get().serve()

        engine = Engine(make_host, chosen, limits)
        engine.open(ModelRequest(LIVE_SOURCE))
    wait = serve_until_idle(engine)
    try:
        work()
    finally:
        engine.close()
        wait(None)
    recording = Recording(engine.status)
    if failure := engine.status.failure:
        failure.recording = recording
        raise failure
    return recording


def explore(model: Any, inputs: Any = None, **settings: Any) -> Recording:
    """Opens the window on a live callable, and returns what was measured when it closes."""
    chosen, live = _settings(settings), _adopt(model, inputs)
    from latencygui.ui.shell.startup import start_qt

    start_qt()  # first, since it explains a Qt that cannot be imported
    from latencygui.ui.shell.application import create_window, show_window
    from latencygui.ui.threads import start_qthread

    hosts, request = thread_hosts(start_qthread, live), ModelRequest(LIVE_SOURCE)
    status, _ = show_window(create_window(hosts, chosen, Limits(), in_process=True), request)
    gc.collect()  # Another thread would otherwise free the plots' Qt objects, which can crash Qt.
    return Recording(status)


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


def _adopt(model: Any, inputs: Any) -> LoadedModel:
    if not callable(model):
        raise Failure("usage", f"Expected a module or a function, not {type(model).__name__}.")
    require_torch()
    from latencygui.worker.runtimes.torch import adopt

    return adopt(model, inputs)


def _script_arguments(model: Any, given: Any) -> tuple[str, ...]:
    if not isinstance(given, list | tuple):
        raise Failure("usage", 'script_arguments is a list, such as ["--size", "3"].')
    if given and not (isinstance(model, str | os.PathLike) and names_line(os.fspath(model))):
        raise Failure("usage", 'script_arguments is for a model given as "SCRIPT.py:LINE".')
    return tuple(map(str, given))


def _settings(given: dict[str, Any], shapes: str | Sequence[str] | None = None) -> Settings:
    values = {_FLAG_NAMES.get(name, name): value for name, value in given.items()}
    known = [field.name for field in dataclasses.fields(Settings) if field.name != "inputs"]
    for name in values.keys() - known:
        raise Failure("usage", f"There is no setting {name!r}. Choose from {', '.join(known)}.")
    for name in ("device", "dtype"):  # torch's own objects are welcome
        if values.get(name) is not None:
            values[name] = str(values[name]).removeprefix("torch.")
    if isinstance(file := values.get("prompt_file"), str | os.PathLike) and file:
        values["prompt_file"] = str(typed_path(os.fspath(file)).absolute())
    if not isinstance(speedups := values.get("speedups", ""), str):
        raise Failure("usage", 'speedups is text, such as "fp16+cuda-graph".')
    values["speedups"] = split_names(speedups)
    inputs = (shapes,) if isinstance(shapes, str) else () if shapes is None else shapes
    if not (isinstance(inputs, list | tuple) and all(isinstance(text, str) for text in inputs)):
        raise Failure("usage", 'A model given by name takes shapes, such as "1x3x224x224".')
    return Settings(**values, inputs=tuple(inputs)).check()
