"""Runs an engine for a command: progress on a terminal, Ctrl-C, and a stdout kept clean."""

from __future__ import annotations

import contextlib
import os
import shutil
import sys
from collections.abc import Callable, Iterator

from latencygui.cli.table import printable
from latencygui.engine.engine import Engine
from latencygui.engine.interrupts import on_interrupt
from latencygui.engine.one_run import serve_until_idle
from latencygui.engine.status import Status


def drive(engine: Engine, progress: Callable[[Status], str]) -> bool:
    """Until it has done what it was told. Returns whether the user interrupted it."""
    interrupts: list[int] = []

    def interrupt() -> None:
        interrupts.append(1)
        (engine.close if len(interrupts) > 1 else engine.stop)()

    with on_interrupt(interrupt), _stdout_to_stderr():
        wait = serve_until_idle(engine)
        while not wait(0.25):
            _show_progress(progress(engine.status))
        _show_progress("")
    return bool(interrupts)


def _show_progress(text: str) -> None:
    if sys.stderr.isatty():
        width = shutil.get_terminal_size().columns - 1
        print(f"\r{printable(text)[:width]:{width}}\r", end="", file=sys.stderr, flush=True)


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
