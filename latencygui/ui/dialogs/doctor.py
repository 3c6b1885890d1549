"""`latencygui doctor` in the window, and the background work that it shares with the chooser."""

import threading
from collections.abc import Callable
from typing import Any

from PySide6.QtCore import Qt, QTimer
from PySide6.QtWidgets import QDialog, QDialogButtonBox, QPlainTextEdit, QWidget

from latencygui.doctor.examine import Examination, examine
from latencygui.ui.widgets.basic import Label, button, column
from latencygui.ui.widgets.code_view import CodeView

POLL_MS = 50


def look_aside(
    dialog: QDialog, work: Callable[[threading.Event], Any], then: Callable[[Any], None]
) -> None:
    """`work` runs on a thread until its event is set, which is when the dialog goes."""
    stop, results = threading.Event(), []
    thread = threading.Thread(target=lambda: results.append(work(stop)), name="doctor", daemon=True)
    timer = QTimer(dialog, interval=POLL_MS)

    def poll() -> None:
        if results and not stop.is_set():
            timer.stop()
            then(results[0])

    def end() -> None:
        stop.set()
        thread.join()

    timer.timeout.connect(poll)
    dialog.finished.connect(end)
    dialog.destroyed.connect(end)
    thread.start()
    timer.start()


class DoctorDialog(QDialog):
    def __init__(self, parent: QWidget, interpreter: str) -> None:
        super().__init__(parent)
        self.setWindowTitle("Check this machine")
        self.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        self.verdict = Label("Importing torch and trying each device…", bold=True, wrap=True)
        self.text = CodeView("What was found")
        self.text.setLineWrapMode(QPlainTextEdit.LineWrapMode.WidgetWidth)
        self.copy = button("Copy", self.text.copy_all)
        self.copy.setEnabled(False)
        buttons = QDialogButtonBox(QDialogButtonBox.StandardButton.Close)
        buttons.addButton(self.copy, QDialogButtonBox.ButtonRole.ActionRole)
        buttons.rejected.connect(self.reject)
        self.setLayout(column(self.verdict, self.text, buttons, spacing=10, margin=12))
        metrics = self.text.fontMetrics()
        self.resize(metrics.averageCharWidth() * 124, metrics.height() * 28)
        look_aside(self, lambda stop: examine(interpreter, stop), self._show)

    def _show(self, found: Examination) -> None:
        self.verdict.setText(found.verdict)
        self.text.show_code(found.as_text())
        self.copy.setEnabled(True)
