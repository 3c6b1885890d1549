"""Runs an engine for a command, showing progress, handling Ctrl-C and keeping stdout clean."""

import contextlib
import os
import shutil
import sys
import time
from collections.abc import Callable, Iterator

from latencygui.engine.engine import Engine
from latencygui.engine.hosts.remote import CONNECTING, COPYING
from latencygui.engine.interrupts import on_interrupt
from latencygui.engine.serving import serve_until_idle
from latencygui.engine.status import Status
from latencygui.records import place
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
        line = ProgressLine()
        if place.current.via:
            line.show_once(f"{CONNECTING} {place.current.label}…")
        wait = serve_until_idle(engine)
        while not wait(0.25):
            status = engine.status
            is_shown = was_interrupted or not is_quiet or status.stage.startswith(COPYING)
            if status.stage.startswith(CONNECTING):
                line.show_once(f"{status.stage}…")
            elif status.link_silent_s:
                line.show("Nothing is coming over the link…")
            else:
                line.show(progress(status) if is_shown else "")
        line.show("")
    return was_interrupted


class ProgressLine:
    """Says what is going on: all the time on a terminal, and in a log when a step takes long."""

    def __init__(self) -> None:
        self._text, self._since, self._is_logged = "", 0.0, False
        self._shown_once = ""

    def show_once(self, text: str) -> None:
        """Leaves the cursor alone afterwards, since ssh may be asking for a password there."""
        if not sys.stderr.isatty():
            self.show(text)
        elif text != self._shown_once:
            self._shown_once = text
            print(printable(text).ljust(len(self._text)), file=sys.stderr, flush=True)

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
