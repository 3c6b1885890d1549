"""The run's loop as code that can be copied and run."""

from __future__ import annotations

from PySide6.QtGui import QGuiApplication, QShowEvent, QTextFormat
from PySide6.QtWidgets import QFrame, QPlainTextEdit, QTextEdit, QWidget

from latencygui.analysis.loop_code import loop_code
from latencygui.records.recording import Conditions
from latencygui.ui.theme import current_theme, font, tinted
from latencygui.ui.widgets import ElidedLabel, button, column, row


class CodePanel(QWidget):
    def __init__(self) -> None:
        super().__init__()
        self._conditions: Conditions | None = None
        self._loop_line = 0
        self.text = QPlainTextEdit()
        self.text.setReadOnly(True)
        self.text.setFont(font(0.88, mono=True))
        self.text.setFrameShape(QFrame.Shape.NoFrame)
        self.text.setLineWrapMode(QPlainTextEdit.LineWrapMode.NoWrap)
        self.text.setAccessibleName("The loop as code")
        self.copy = button(
            "Copy", lambda: QGuiApplication.clipboard().setText(self.text.toPlainText())
        )
        hint = ElidedLabel("Shaded lines are on the stopwatch.", "muted", scale=0.92)
        self.setLayout(column(self.text, row((hint, 1), self.copy, margin=4), spacing=0))

    def show_loop(self, conditions: Conditions | None) -> None:
        if conditions is self._conditions:
            return
        self._conditions = conditions
        code = loop_code(conditions) if conditions else ""
        self.text.setPlainText(code)
        shaded, timed = [], False
        for number, line in enumerate(code.split("\n")):
            timed &= not line.strip().startswith("t1 = ")
            if timed:
                shaded.append(self._shade(number))
            timed |= line.strip().startswith("t0 = ")
            if line.startswith("with torch."):
                self._loop_line = number
        self.text.setExtraSelections(shaded)
        self._scroll_to_loop()

    def showEvent(self, event: QShowEvent) -> None:
        self._scroll_to_loop()

    def _scroll_to_loop(self) -> None:
        self.text.verticalScrollBar().setValue(self._loop_line)

    def _shade(self, line: int) -> QTextEdit.ExtraSelection:
        selection = QTextEdit.ExtraSelection()
        cursor = self.text.textCursor()
        cursor.setPosition(self.text.document().findBlockByNumber(line).position())
        selection.cursor = cursor
        selection.format.setBackground(tinted(current_theme().stopwatch, 0.16))
        selection.format.setProperty(QTextFormat.Property.FullWidthSelection, True)
        return selection
