"""Asks for a run's name and note, and gives them to the engine."""

from PySide6.QtGui import QKeySequence, QShortcut
from PySide6.QtWidgets import QLineEdit, QPlainTextEdit, QWidget

from latencygui.engine.engine import Engine
from latencygui.stats.summary import Summary
from latencygui.ui.dialogs.base import Button, Dialog
from latencygui.ui.widgets.basic import captioned, column


class AnnotationDialog(Dialog):
    def __init__(self, parent: QWidget, engine: Engine, run: Summary) -> None:
        super().__init__(parent, f"Run {run.number}", Button.Ok | Button.Cancel)
        self._engine, self._recording, self._number = engine, engine.status.recording, run.number
        self.name = QLineEdit(run.name)
        self.name.selectAll()
        self.note = QPlainTextEdit(run.note)
        self.note.setTabChangesFocus(True)
        self.accepted.connect(self._annotate)
        QShortcut(QKeySequence("Ctrl+Return"), self).activated.connect(self.accept)
        fields = (*captioned("Name", self.name), *captioned("Note", self.note))
        self.setLayout(column(*fields, self.buttons, margin=14))
        self.resize(self.fontMetrics().height() * 28, self.fontMetrics().height() * 16)

    def _annotate(self) -> None:
        if self._engine.status.recording is self._recording:  # A load may have ended meanwhile.
            name, note = self.name.text().strip(), self.note.toPlainText().strip()
            self._engine.annotate(self._number, name, note)
