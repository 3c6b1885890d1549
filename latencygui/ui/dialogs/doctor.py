"""Shows what `latencygui doctor` finds."""

from PySide6.QtWidgets import QPlainTextEdit, QWidget

from latencygui.doctor.examine import Examination, examine
from latencygui.records.place import Place
from latencygui.ui.dialogs.base import Button, Dialog, Role
from latencygui.ui.widgets.basic import Label, button, column
from latencygui.ui.widgets.code_view import CodeView


class DoctorDialog(Dialog):
    def __init__(self, parent: QWidget, place: Place) -> None:
        super().__init__(parent, f"Check {place.label or 'this machine'}", Button.Close)
        self.verdict = Label("Importing torch and trying each device…", bold=True, wrap=True)
        self.text = CodeView("What was found")
        self.text.setLineWrapMode(QPlainTextEdit.LineWrapMode.WidgetWidth)
        self.copy = button("Copy", self.text.copy_all)
        self.copy.setEnabled(False)
        self.buttons.addButton(self.copy, Role.ActionRole)
        self.setLayout(column(self.verdict, self.text, self.buttons, spacing=10, margin=12))
        metrics = self.text.fontMetrics()
        self.resize(metrics.averageCharWidth() * 124, metrics.height() * 28)
        self.run_in_background(lambda stop: examine(place, stop), self._show)

    def _show(self, found: Examination) -> None:
        self.verdict.setText(found.verdict)
        self.text.show_code(found.as_text())
        self.copy.setEnabled(True)
