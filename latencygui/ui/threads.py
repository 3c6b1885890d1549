"""Runs the engine, an export or an in-process loop on a QThread."""

from PySide6.QtCore import QObject, QThread, Signal

from latencygui.engine.engine import Engine
from latencygui.protocol.threads import Wait, Work


class WorkThread(QThread):
    def __init__(self, work: Work, parent: QObject | None = None) -> None:
        super().__init__(parent)
        self._work = work
        self.setStackSize(16 << 20)  # Some systems give a thread far less than a model needs.

    def run(self) -> None:
        self._work()


class EngineThread(WorkThread):
    """Serves the engine and signals its changes of state. Samples are pulled from its status."""

    changed = Signal()
    parked = Signal()

    def __init__(self, engine: Engine, parent: QObject) -> None:
        super().__init__(engine.serve, parent)
        engine.on_change = self.changed.emit
        engine.on_parked = self.parked.emit


# Qt aborts if a running QThread is destroyed, so these are kept until they are seen to be done.
_loop_threads: list[WorkThread] = []


def start_qthread(work: Work) -> Wait:
    thread = WorkThread(work)
    _loop_threads.append(thread)
    thread.start()

    def wait() -> None:
        thread.wait()

    return wait


def loop_is_hung() -> bool:
    """Tells whether an in-process loop still runs. Call it once the engine has closed."""
    _loop_threads[:] = [thread for thread in _loop_threads if not thread.wait(1000)]
    return bool(_loop_threads)
