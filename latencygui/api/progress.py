"""Shows one line of progress in a notebook or on a terminal, and nothing anywhere else."""

import contextlib
import importlib
import sys
import threading
import time
from collections.abc import Callable, Iterator

from latencygui.cli.driving import ProgressLine

EVERY_S = 0.5  # Each line makes a browser paint, perhaps on the model's cores.

Show = Callable[[str], None]


@contextlib.contextmanager
def progress_line() -> Iterator[Show]:
    """Yields a function that any thread may call, and that has done its work when it returns."""
    draw = _in_notebook() or (ProgressLine().show if sys.stderr and sys.stderr.isatty() else None)
    if draw is None:
        yield lambda text: None
        return
    lock, due, shown = threading.Lock(), 0.0, ""

    def show(text: str) -> None:
        nonlocal due, shown
        with lock:
            if text != shown and (time.monotonic() >= due or not text):
                draw(text)
                due, shown = time.monotonic() + EVERY_S, text

    try:
        yield show
    finally:
        show("")


def _in_notebook() -> Show | None:
    shell = sys.modules["IPython"].get_ipython() if "IPython" in sys.modules else None
    if not hasattr(shell, "kernel"):
        return None
    display = importlib.import_module("IPython.display").display
    nothing = {"text/html": "", "text/plain": ""}
    handle = display(nothing, raw=True, display_id=True)

    def draw(text: str) -> None:
        handle.update({"text/plain": text} if text else nothing, raw=True)
        sys.stdout.flush()  # This waits for the kernel's sending thread, which needs Python's lock.

    return draw
