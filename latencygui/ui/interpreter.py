"""Which Python the window measures in: the remembered choice, its dialog and its sign."""

from __future__ import annotations

import functools
import os
from pathlib import Path

from PySide6.QtCore import Qt, Signal
from PySide6.QtGui import QAction
from PySide6.QtWidgets import (
    QDialog,
    QDialogButtonBox,
    QFileDialog,
    QLineEdit,
    QToolButton,
    QWidget,
)

from latencygui.analysis.doctor.worker import check_essentials
from latencygui.engine.doctor import survey
from latencygui.engine.engine import Engine
from latencygui.engine.host import Deliver, Host, HostFactory
from latencygui.engine.interpreter import find_interpreter, own_interpreter
from latencygui.engine.process_host import ProcessHost
from latencygui.records.doctor import WorkerFacts
from latencygui.records.errors import Failure
from latencygui.ui.doctor_dialog import DoctorDialog, look_aside
from latencygui.ui.preferences import recall, remember
from latencygui.ui.widgets import Label, button, captioned, column, plain_tooltip, row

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
        dialog = InterpreterDialog(self.window(), self.interpreter)
        dialog.chosen.connect(self._use)
        self._open(dialog)

    def _check(self) -> None:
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


class InterpreterDialog(QDialog):
    chosen = Signal(str)

    def __init__(self, parent: QWidget, current: str) -> None:
        super().__init__(parent)
        self.setWindowTitle("Choose the Python interpreter")
        self.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        self.path = QLineEdit(current)
        self.path.setMinimumWidth(self.fontMetrics().averageCharWidth() * 56)
        self.problem = Label(role="alert", wrap=True)
        self.problem.setMinimumHeight(self.fontMetrics().lineSpacing() * 3)
        self.problem.setAlignment(Qt.AlignmentFlag.AlignTop)
        self.own = button("Use latencygui's own", lambda: self._finish(own_interpreter()))
        self.own.setToolTip(plain_tooltip(own_interpreter()))
        buttons = QDialogButtonBox(QDialogButtonBox.StandardButton.Cancel)
        buttons.addButton(self.own, QDialogButtonBox.ButtonRole.ResetRole)
        self.use = buttons.addButton("Use", QDialogButtonBox.ButtonRole.AcceptRole)
        self.use.setDefault(True)
        buttons.accepted.connect(self._try)
        buttons.rejected.connect(self.reject)
        about = Label(
            "Latency belongs to a torch build, so measure in the environment that runs your model. "
            "It needs only torch and numpy. An open model is loaded again, in a new recording.",
            wrap=True,
        )
        field = captioned("Interpreter or environment", self.path)
        choice = row(*field, button("Choose a folder…", self._browse))
        self.setLayout(column(about, choice, self.problem, buttons, spacing=10, margin=12))
        self.path.selectAll()
        self.path.setFocus()

    def _browse(self) -> None:
        # A folder, because some systems' dialogs follow a venv's link out of the venv.
        dialog = QFileDialog(self, "Choose the environment's folder")
        dialog.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        dialog.setFileMode(QFileDialog.FileMode.Directory)
        dialog.fileSelected.connect(self.path.setText)
        dialog.open()

    def _try(self) -> None:
        try:
            interpreter = find_interpreter(self.path.text().strip())
        except Failure as failure:
            self.problem.setText(failure.text)
            return
        self._set_busy(True)
        look_aside(self, functools.partial(survey, interpreter, brief=True), self._judge)

    def _judge(self, facts: WorkerFacts) -> None:
        self._set_busy(False)
        problems = [check for check in check_essentials(facts) if check.state == "problem"]
        if problems:
            self.problem.setText(f"{problems[-1].text} {problems[-1].cure}")
        else:
            self._finish(facts.interpreter)

    def _set_busy(self, busy: bool) -> None:
        self.problem.clear()
        self.path.setReadOnly(busy)
        self.use.setEnabled(not busy)
        self.use.setText("Importing its torch…" if busy else "Use")

    def _finish(self, interpreter: str) -> None:
        self.chosen.emit(interpreter)
        self.accept()
