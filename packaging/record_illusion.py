"""On a GPU: make the shipped recording and the README's screenshots, with the real window.

    python packaging/record_illusion.py FOLDER

Copy illusion.latency to resources/, and the pictures to docs/.
"""

from __future__ import annotations

import sys
from collections.abc import Callable
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parent.parent))

from PySide6.QtCore import QEventLoop, QTimer

from latencygui.engine.process_host import ProcessHost
from latencygui.records.settings import Limits, Settings
from latencygui.ui.application import create_window

# Each flip starts a run. Together they give each toggle of the naive loop a recorded other way.
FLIPS = (
    "synchronize",
    "empty_cache",
    "empty_cache",
    "cuda_events",
    "cuda_events",
    "cudnn_benchmark",
)
CALLS = 150


def main(folder: Path) -> None:
    window = create_window(ProcessHost, Settings("cuda"), Limits(), folder / "illusion.latency")
    window.resize(1280, 760)
    window.show()

    def wait(condition: Callable[[], bool]) -> None:
        while not condition():
            if window.status.failure:
                window.close()
                raise window.status.failure
            loop = QEventLoop()
            QTimer.singleShot(20, loop.quit)
            loop.exec()

    def wait_for_run(number: int) -> None:
        wait(lambda: len(window.status.reports) == number)
        wait(lambda: window.status.reports[-1].summary.iterations >= CALLS)

    window.opener.open("demo:rollout")
    wait_for_run(1)
    for number, key in enumerate(FLIPS, start=2):
        window.explorer.settings.toggles[key].click()
        wait_for_run(number)
        if number == 4:
            for scheme in ("Dark", "Light"):
                window.commands[scheme].trigger()
                QEventLoop().processEvents()
                window.grab().save(str(folder / f"illusion-{scheme.lower()}.png"))
    window.engine.stop()
    wait(lambda: window.status.phase == "idle")
    window.close()


if __name__ == "__main__":
    main(Path(sys.argv[1]))
