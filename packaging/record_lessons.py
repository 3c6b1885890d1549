"""Goes through lessons in the real window on a GPU, and keeps their recordings.

    python packaging/record_lessons.py FOLDER LESSON...

Copy the recordings to resources/. The cold-start lesson has a script of its own.
"""

import sys
from collections.abc import Callable
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parent.parent))

from PySide6.QtCore import QEventLoop, QTimer

from latencygui.engine.hosts.process import ProcessHost
from latencygui.records.recording import Recording
from latencygui.records.settings import Limits, Settings
from latencygui.storage.recording_file import save_recording
from latencygui.ui.lessons.catalogue import LESSONS
from latencygui.ui.lessons.steps import Lesson
from latencygui.ui.shell.application import create_window
from latencygui.ui.shell.main_window import MainWindow

RUN_S = 2.5
# These follow the queue lesson, so that each toggle of the naive loop is recorded both ways.
FURTHER_FLIPS = (("synchronize",), ("cuda_events",), ("cuda_events", "cudnn_benchmark"))


def wait(window: MainWindow, condition: Callable[[], object]) -> None:
    while not condition():
        if window.status.failure:
            raise window.status.failure
        loop = QEventLoop()
        QTimer.singleShot(20, loop.quit)
        loop.exec()


def wait_for_run(window: MainWindow, seen: list[Recording]) -> None:
    """Waits until a run that is not yet in `seen` has lasted long enough."""
    before = [run for recording in seen for run in recording.runs]

    def is_long_enough() -> bool:
        status = window.status
        is_new = status.reports and status.recording.runs[len(status.reports) - 1] not in before
        return bool(is_new and status.reports[-1].summary.elapsed_s >= RUN_S)

    wait(window, is_long_enough)
    if window.status.recording not in seen:
        seen.append(window.status.recording)


def record(window: MainWindow, lesson: Lesson, folder: Path) -> None:
    seen = [window.status.recording]
    window.lessons.begin(lesson)
    for index, step in enumerate(lesson.steps):
        if index:
            window.lessons.next.click()
        if step.probe:
            wait(window, lambda: window.status.recording.results)
        else:
            wait_for_run(window, seen)
        if not step.probe and (
            index + 1 == len(lesson.steps) or lesson.steps[index + 1].model != step.model
        ):
            if lesson.id == "queue":
                flip_further(window, seen)
            window.engine.stop()
            wait(window, lambda: window.status.phase == "idle")
    whole = Recording(seen[-1].environment, seen[-1].model, results=seen[-1].results)
    for run in (run for recording in seen for run in recording.runs):
        run.number = len(whole.runs) + 1
        whole.runs.append(run)
    save_recording(whole, folder / lesson.recording_name)


def flip_further(window: MainWindow, seen: list[Recording]) -> None:
    for keys in FURTHER_FLIPS:
        window.engine.change(**{key: not getattr(window.status.settings, key) for key in keys})
        wait_for_run(window, seen)


def main(folder: Path, names: list[str]) -> None:
    for lesson in LESSONS:
        if lesson.id in names:
            window = create_window(ProcessHost, Settings(), Limits())
            window.resize(1280, 780)
            window.show()
            try:
                record(window, lesson, folder)
            finally:
                window.close()


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2:])
