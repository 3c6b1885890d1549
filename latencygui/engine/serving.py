"""Drives an engine through the commands it was given, for the commands and the Python API."""

import threading
from collections.abc import Callable

from latencygui.engine.engine import Engine


def serve_until_idle(engine: Engine) -> Callable[[float | None], bool]:
    """Starts the engine, and returns a wait that tells if it has finished and raises its faults."""
    finished = threading.Event()
    faults: list[BaseException] = []

    def serve() -> None:
        try:
            engine.serve(until_idle=True)
        except BaseException as fault:
            faults.append(fault)
        finally:
            finished.set()

    def wait(timeout_s: float | None) -> bool:
        done = finished.wait(timeout_s)
        if faults:
            raise faults[0]
        return done

    threading.Thread(target=serve, name="engine", daemon=True).start()
    return wait
