"""Gives the timed loop a thread. The window passes QThreads instead."""

import threading
from collections.abc import Callable

Work = Callable[[], None]
Wait = Callable[[], None]
StartThread = Callable[[Work], Wait]  # starts the work, and returns a way to wait for it


def start_plain_thread(work: Work) -> Wait:
    thread = threading.Thread(target=work, name="timed-loop", daemon=True)
    thread.start()
    return thread.join
