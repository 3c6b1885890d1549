"""Runs an engine for a command, showing progress, handling Ctrl-C and keeping stdout clean."""

import contextlib
import os
import shutil
import sys
import time
from collections.abc import Callable, Iterator

from latencygui.engine.engine import Engine
from latencygui.engine.interrupts import on_interrupt
from latencygui.engine.serving import serve_until_idle
from latencygui.engine.status import Status
from latencygui.text.terminal import printable

LONG_STEP_S = 5.0


def drive(engine: Engine, progress: Callable[[Status], str], is_quiet: bool = False) -> bool:
    """Runs the engine until it is idle. Returns whether the user interrupted it.

    With `is_quiet`, progress shows only after that.
    """
    was_interrupted = False

    def interrupt() -> None:
        nonlocal was_interrupted
        action = engine.close if was_interrupted else engine.stop
        was_interrupted = True
        action()

    with on_interrupt(interrupt), _stdout_to_stderr():
        wait = serve_until_idle(engine)
        line = _ProgressLine()
        while not wait(0.25):
            line.show(progress(engine.status) if was_interrupted or not is_quiet else "")
        line.show("")
    return was_interrupted


class _ProgressLine:
    """Says what is going on: all the time on a terminal, and in a log when a step takes long."""

    def __init__(self) -> None:
        self._text, self._since, self._is_logged = "", 0.0, False

    def show(self, text: str) -> None:
        if not (text or self._text):
            return
        if text != self._text:
            self._text, self._since, self._is_logged = text, time.monotonic(), False
        elapsed_s, text = time.monotonic() - self._since, printable(text)
        if sys.stderr.isatty():
            width = shutil.get_terminal_size().columns - 1
            text += f" {elapsed_s:.0f} s" if elapsed_s >= 3 else ""
            print(f"\r{text[:width]:{width}}\r", end="", file=sys.stderr, flush=True)
        elif elapsed_s >= LONG_STEP_S and not self._is_logged:
            self._is_logged = True
            print(f"latencygui: {text}", file=sys.stderr, flush=True)


@contextlib.contextmanager
def _stdout_to_stderr() -> Iterator[None]:
    """Keeps a model that runs in this process from printing into our JSON."""
    sys.stdout.flush()
    saved = os.dup(1)
    os.dup2(2, 1)
    try:
        yield
    finally:
        sys.stdout.flush()
        os.dup2(saved, 1)
        os.close(saved)
