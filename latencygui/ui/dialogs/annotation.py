"""Naming a run and writing a note on it."""

from PySide6.QtCore import Qt
from PySide6.QtGui import QKeySequence, QShortcut
from PySide6.QtWidgets import QDialog, QDialogButtonBox, QLineEdit, QPlainTextEdit, QWidget

from latencygui.engine.engine import Engine
from latencygui.stats.summary import Summary
from latencygui.ui.widgets.basic import captioned, column


class AnnotationDialog(QDialog):
    def __init__(self, parent: QWidget, run: Summary) -> None:
        super().__init__(parent)
        self.setWindowTitle(f"Run {run.number}")
        self.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        self.name = QLineEdit(run.name)
        self.name.selectAll()
        self.note = QPlainTextEdit()
        self.note.setPlainText(run.note)
        self.note.setTabChangesFocus(True)
        kinds = QDialogButtonBox.StandardButton
        buttons = QDialogButtonBox(kinds.Ok | kinds.Cancel)
        buttons.accepted.connect(self.accept)
        buttons.rejected.connect(self.reject)
        QShortcut(QKeySequence("Ctrl+Return"), self).activated.connect(self.accept)
        fields = (*captioned("Name", self.name), *captioned("Note", self.note))
        self.setLayout(column(*fields, buttons, margin=14))
        line = self.fontMetrics().height()
        self.resize(line * 28, line * 16)


def ask_for_annotation(parent: QWidget, engine: Engine, run: Summary) -> None:
    dialog, recording = AnnotationDialog(parent, run), engine.status.recording

    def annotate() -> None:
        if engine.status.recording is recording:  # a load may have finished behind the dialog
            name, note = dialog.name.text().strip(), dialog.note.toPlainText().strip()
            engine.annotate(run.number, name, note)

    dialog.accepted.connect(annotate)
    dialog.open()
