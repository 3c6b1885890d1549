"""`latencygui run`."""

from __future__ import annotations

import argparse
import contextlib
import os
import shutil
import signal
import sys
from collections.abc import Callable, Iterator
from pathlib import Path

from latencygui.cli.arguments import limits_of, request_of, settings_of
from latencygui.cli.output import INTERRUPTED, check_outputs, print_result, write_files
from latencygui.cli.table import printable
from latencygui.engine.engine import Engine
from latencygui.engine.host import HostFactory
from latencygui.engine.one_run import start_one_run
from latencygui.engine.status import Status
from latencygui.records.errors import Failure
from latencygui.storage.recording_file import is_recording


def run(arguments: argparse.Namespace, make_host: HostFactory) -> int:
    if is_recording(Path(arguments.model)):
        raise Failure("usage", f"{arguments.model} is a recording. Use latencygui report.")
    check_outputs(arguments, [arguments.model, arguments.model.partition(":")[0]])
    engine = Engine(make_host, settings_of(arguments), limits_of(arguments), arguments.save)
    interrupts: list[int] = []

    def interrupt() -> None:
        interrupts.append(1)
        # A thread cannot be killed, so a second interrupt leaves it behind.
        (engine.close if arguments.in_process and len(interrupts) > 1 else engine.stop)()

    with _on_interrupt(interrupt), _stdout_to_stderr():
        wait = start_one_run(engine, request_of(arguments))
        while not wait(0.25):
            _show_progress(_progress(engine.status))
        _show_progress("")
    status = engine.status
    write_failure = write_files(arguments, status.recording, status.reports)
    failure = status.failure or status.storage_failure or write_failure
    code = print_result(arguments.json, status.recording, status.reports, failure)
    for other in (status.storage_failure, write_failure):
        if other and other is not failure:
            print(f"latencygui: {printable(other.text)}", file=sys.stderr)
    return INTERRUPTED if interrupts else code


def _progress(status: Status) -> str:
    if not status.reports:
        return f"{status.stage or 'Starting'}…"
    report = status.reports[-1]
    if status.phase == "stopping":
        return "Waiting for the last calls…"
    calls = report.summary.iterations
    return f"{calls:,} calls   stopwatch {report.stopwatch}   true cost {report.cost}"


def _show_progress(text: str) -> None:
    if sys.stderr.isatty():
        width = shutil.get_terminal_size().columns - 1
        print(f"\r{printable(text)[:width]:{width}}\r", end="", file=sys.stderr, flush=True)


@contextlib.contextmanager
def _on_interrupt(handler: Callable[[], None]) -> Iterator[None]:
    numbers = (signal.SIGINT, signal.SIGTERM)
    before = [signal.signal(number, lambda *_: handler()) for number in numbers]
    try:
        yield
    finally:
        for number, old in zip(numbers, before, strict=True):
            signal.signal(number, old)


@contextlib.contextmanager
def _stdout_to_stderr() -> Iterator[None]:
    """A model that runs in this process must not print into our JSON."""
    sys.stdout.flush()
    saved = os.dup(1)
    os.dup2(2, 1)
    try:
        yield
    finally:
        sys.stdout.flush()
        os.dup2(saved, 1)
        os.close(saved)
