"""Runs an engine for a Python call, showing progress and keeping what an interrupt cuts short."""

from collections.abc import Callable

from latencygui.api.progress import progress_line
from latencygui.api.recording import Recording
from latencygui.engine.engine import Engine
from latencygui.engine.serving import serve_until_idle
from latencygui.engine.status import Status

POLL_S = 0.25


def drive(
    engine: Engine, progress: Callable[[Status], str], serve_here: Callable[[], None] | None = None
) -> Recording:
    """Runs the engine until it is idle. `serve_here` runs its worker on the calling thread."""
    with progress_line() as show:

        def show_and_unpark() -> None:
            try:
                show(progress(engine.status))
            finally:
                engine.unpark()

        # Where showing could slow the loop, it happens only while the loop stands still.
        engine.on_parked = show_and_unpark
        show(progress(engine.status))
        wait = serve_until_idle(engine)
        try:
            if serve_here:
                serve_here()
            else:
                while not wait(POLL_S):
                    if not engine.status.parks:
                        show(progress(engine.status))
        except KeyboardInterrupt:
            if not serve_here:  # The worker finishes its call, and says how the run ended.
                engine.stop()
                wait(None)
            engine.close()
            wait(None)
            if engine.status.recording.is_empty:
                raise
        finally:
            engine.close()
            wait(None)
    recording = Recording(engine.status.recording, engine.status.reports)
    if failure := engine.status.failure:
        failure.recording = recording
        raise failure
    return recording
