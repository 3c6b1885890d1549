"""Which Python the window measures in: the remembered choice, and its sign."""

import os
from pathlib import Path

from PySide6.QtGui import QAction
from PySide6.QtWidgets import QDialog, QToolButton

from latencygui.engine.engine import Engine
from latencygui.engine.hosts.base import Deliver, Host, HostFactory
from latencygui.engine.hosts.interpreter import own_interpreter
from latencygui.engine.hosts.process import ProcessHost
from latencygui.records.errors import Failure
from latencygui.ui.preferences import recall, remember
from latencygui.ui.widgets.basic import plain_tooltip

LONGEST_NAME = 28


def remembered_interpreter() -> str:
    return str(recall("python")) or own_interpreter()


def hosts_in(interpreter: str) -> HostFactory:
    """If it has gone we say so, and never fall back: that would time another torch."""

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
    """Its environment's folder, with the project's where that says more."""
    if interpreter == own_interpreter():
        return "latencygui's own"
    folder = Path(interpreter).parent
    folder = folder.parent if folder.name in ("bin", "Scripts") else folder
    is_common = folder.name.lstrip(".") in ("venv", "env")
    name = f"{folder.parent.name}/{folder.name}" if is_common else folder.name or interpreter
    return name if len(name) <= LONGEST_NAME else f"{name[: LONGEST_NAME - 1]}…"


class InterpreterSign(QToolButton):
    """In the status bar. It also carries out the two commands about the interpreter."""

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
        from latencygui.ui.dialogs.interpreter import InterpreterDialog  # late, for a quick start

        dialog = InterpreterDialog(self.window(), self.interpreter)
        dialog.chosen.connect(self._use)
        self._open(dialog)

    def _check(self) -> None:
        from latencygui.ui.dialogs.doctor import DoctorDialog

        self._open(DoctorDialog(self.window(), self.interpreter))

    def _open(self, dialog: QDialog) -> None:
        """Each imports torch, which would slow a running model."""
        engine = self._engine
        engine.hold()
        dialog.finished.connect(lambda: engine.release())
        dialog.open()

    def _use(self, interpreter: str) -> None:
        remember("python", "" if interpreter == own_interpreter() else interpreter)
        if interpreter != self.interpreter:
            self._show(interpreter)
            self._engine.use_hosts(hosts_in(interpreter))
