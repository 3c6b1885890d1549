"""Asks for an interpreter, and takes it only if its torch imports."""

import functools

from PySide6.QtCore import Qt, Signal
from PySide6.QtWidgets import QFileDialog, QLineEdit, QWidget

from latencygui.doctor.examine import survey
from latencygui.doctor.facts import WorkerFacts
from latencygui.doctor.worker_checks import check_essentials
from latencygui.engine.hosts.interpreter import find_interpreter, own_interpreter
from latencygui.records.errors import Failure
from latencygui.records.source import unquoted
from latencygui.ui.dialogs.base import Dialog, Role
from latencygui.ui.widgets.basic import Label, button, captioned, column, plain_tooltip, row


class InterpreterDialog(Dialog):
    chosen = Signal(str)

    def __init__(self, parent: QWidget, current: str) -> None:
        super().__init__(parent, "Choose the Python interpreter")
        self.path = QLineEdit(current)
        self.path.setMinimumWidth(self.fontMetrics().averageCharWidth() * 56)
        self.problem = Label(role="alert", wrap=True)
        self.problem.setMinimumHeight(self.fontMetrics().lineSpacing() * 3)
        self.problem.setAlignment(Qt.AlignmentFlag.AlignTop)
        self.own = button("Use latencygui's own", lambda: self._finish(own_interpreter()))
        self.own.setToolTip(plain_tooltip(own_interpreter()))
        self.buttons.addButton(self.own, Role.ResetRole)
        self.use = self.add_accept_button("Use")
        about = Label(
            "Latency belongs to a torch build, so measure in the environment that runs your model. "
            "It needs only torch and numpy. An open model is loaded again, in a new recording.",
            wrap=True,
        )
        field = captioned("Interpreter or environment", self.path)
        choice = row(*field, button("Choose a folder…", self._browse))
        self.setLayout(column(about, choice, self.problem, self.buttons, spacing=10, margin=12))
        self.path.selectAll()
        self.path.setFocus()

    def _browse(self) -> None:
        # It asks for a folder, because some systems' dialogs follow a venv's link out of the venv.
        dialog = QFileDialog(self, "Choose the environment's folder")
        dialog.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        dialog.setFileMode(QFileDialog.FileMode.Directory)
        dialog.fileSelected.connect(self.path.setText)
        dialog.open()

    def accept(self) -> None:
        """Checks the typed interpreter first, and closes only if it will do."""
        try:
            interpreter = find_interpreter(unquoted(self.path.text().strip()))
        except Failure as failure:
            self.problem.setText(failure.text)
            return
        self._set_busy(True)
        self.run_in_background(functools.partial(survey, interpreter, brief=True), self._judge)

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
        super().accept()
