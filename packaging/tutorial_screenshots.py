"""Follows docs/tutorial.md in the real window, and takes its pictures.

    python packaging/tutorial_screenshots.py

The figures are measured as it goes, so use a quiet machine, and name it in the tutorial.
"""

import os
import shutil
from collections.abc import Iterator
from pathlib import Path

from PySide6.QtWidgets import QApplication, QMenu
from screenshots import ROOT, SIZES, fresh_window, run_tab, shoot, show_tab  # type: ignore[import-not-found]

from latencygui.records.script import Script
from latencygui.ui.shell.main_window import MainWindow

BUILDS_MODEL = "model = Spotter().eval()\n"


def choose(title: str) -> None:
    menu = QApplication.activePopupWidget()
    assert isinstance(menu, QMenu)
    next(action for action in menu.actions() if action.text() == title).trigger()
    menu.close()


def steps(window: MainWindow, script: Path) -> Iterator[str]:
    watched = Script(script.name, (), folder=".")  # A picture must not show the temporary path.
    run_tab(window, lambda: window.tabs.watch_script(watched))
    yield "watch"
    show_tab(window, "watch").answer.next.click()
    run_tab(window, lambda: choose("Layers"))
    yield "layers"
    tune = show_tab(window, "tune")
    tune.may_compile.setChecked(False)
    run_tab(window, tune.start)
    yield "tune"
    tune.copy.click()
    pasted = f"{BUILDS_MODEL}{QApplication.clipboard().text()}\ntorch.set_grad_enabled(False)\n"
    script.write_text(script.read_text("utf-8").replace(BUILDS_MODEL, pasted), "utf-8")
    run_tab(window, lambda: window.tabs.watch_script(watched))
    yield "after"


if __name__ == "__main__":
    with fresh_window() as window:
        os.chdir(os.environ["LATENCYGUI_HOME"])
        for name in steps(window, Path(shutil.copy(ROOT / "examples" / "camera.py", "."))):
            shoot(window, SIZES[-1], "Light", ROOT / "docs" / f"tutorial-{name}.png")
        os.chdir(ROOT)
