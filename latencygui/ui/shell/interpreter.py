"""Remembers which Python the window measures in, and names it in the status bar."""

import os
from pathlib import Path

from PySide6.QtGui import QAction
from PySide6.QtWidgets import QDialog, QToolButton

from latencygui.engine.engine import Engine
from latencygui.engine.hosts.base import Deliver, Host, HostFactory
from latencygui.engine.hosts.interpreter import own_interpreter
from latencygui.engine.hosts.process import ProcessHost
from latencygui.records.errors import Failure
from latencygui.ui.preferences import INTERPRETER
from latencygui.ui.widgets.basic import plain_tooltip

LONGEST_NAME = 28


def remembered_interpreter() -> str:
    return INTERPRETER.read() or own_interpreter()


def hosts_in(interpreter: str) -> HostFactory:
    """Returns hosts that fail if the interpreter has gone. A fallback would time another torch."""

    def make_host(deliver: Deliver) -> Host:
        if not os.access(interpreter, os.X_OK):
            raise Failure(
                "usage",
                f"The chosen interpreter, {interpreter}, is no longer there. Choose another, or "
                "go back to latencygui's own, under Measure, “Choose the Python interpreter”.",
            )
        return ProcessHost(deliver, interpreter)

    return make_host


def short_name(interpreter: str) -> str:
    """Names an interpreter by its environment's folder, and its project's where that says more."""
    if interpreter == own_interpreter():
        return "latencygui's own"
    folder = Path(interpreter).parent
    folder = folder.parent if folder.name in ("bin", "Scripts") else folder
    is_common = folder.name.lstrip(".") in ("venv", "env")
    name = f"{folder.parent.name}/{folder.name}" if is_common else folder.name or interpreter
    return name if len(name) <= LONGEST_NAME else f"{name[: LONGEST_NAME - 1]}…"


class InterpreterSign(QToolButton):
    """Names the interpreter, and carries out the commands that choose it and check it."""

    def __init__(self, engine: Engine, interpreter: str, choose: QAction, check: QAction) -> None:
        super().__init__()
        self._engine = engine
        self.setAutoRaise(True)
        self.setEnabled(choose.isEnabled())
        self.clicked.connect(choose.trigger)
        choose.triggered.connect(self._choose)
        check.triggered.connect(self._check)
        self._show(interpreter)

    def _show(self, interpreter: str) -> None:
        self.interpreter = interpreter
        self.setText(f"Python: {short_name(interpreter)}".replace("&", "&&"))
        self.setToolTip(plain_tooltip(f"Models are measured in {interpreter}"))
        self.setAccessibleName(f"Python interpreter: {interpreter}")

    def _choose(self) -> None:
        # The dialogs are imported late, for a quick start.
        from latencygui.ui.dialogs.interpreter import InterpreterDialog

        dialog = InterpreterDialog(self.window(), self.interpreter)
        dialog.chosen.connect(self._use)
        self._open(dialog)

    def _check(self) -> None:
        from latencygui.ui.dialogs.doctor import DoctorDialog

        self._open(DoctorDialog(self.window(), self.interpreter))

    def _open(self, dialog: QDialog) -> None:
        """Opens a dialog and holds the running model, which its import of torch would slow."""
        engine = self._engine
        engine.hold()
        dialog.finished.connect(lambda: engine.release())
        dialog.open()

    def _use(self, interpreter: str) -> None:
        INTERPRETER.write("" if interpreter == own_interpreter() else interpreter)
        if interpreter != self.interpreter:
            self._show(interpreter)
            self._engine.use_hosts(hosts_in(interpreter))
