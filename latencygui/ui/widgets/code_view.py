"""Shows code to read and copy, with some of its lines shaded."""

from collections.abc import Iterable

from PySide6.QtGui import QGuiApplication, QTextCursor, QTextFormat
from PySide6.QtWidgets import QFrame, QPlainTextEdit, QTextEdit

from latencygui.storage.privacy import shareable
from latencygui.ui.theme import current_theme, font, tinted


class CodeView(QPlainTextEdit):
    def __init__(self, name: str) -> None:
        super().__init__()
        self.setReadOnly(True)
        self.setFont(font(0.86, mono=True))
        self.setFrameShape(QFrame.Shape.NoFrame)
        self.setLineWrapMode(QPlainTextEdit.LineWrapMode.NoWrap)
        self.setAccessibleName(name)

    def show_code(self, code: str, shaded: Iterable[int] = ()) -> None:
        if code != self.toPlainText():  # Otherwise it would lose the reader's place.
            self.setPlainText(code)
        self.setExtraSelections([self._shade(line) for line in shaded])

    def follow_text(self, text: str, follows_end: bool = True) -> None:
        """Shows text that changes. It keeps the reader's place, which may be the end."""
        text = text.encode(errors="replace").decode()
        if text != self.toPlainText():
            bar = self.verticalScrollBar()
            position, was_at_end = bar.value(), bar.value() == bar.maximum()
            self.setPlainText(text)
            bar.setValue(bar.maximum() if follows_end and was_at_end else position)

    def copy_all(self) -> None:
        QGuiApplication.clipboard().setText(shareable(self.toPlainText()))

    def _shade(self, line: int) -> QTextEdit.ExtraSelection:
        selection = QTextEdit.ExtraSelection()
        selection.cursor = QTextCursor(self.document().findBlockByNumber(line))
        selection.format.setBackground(tinted(current_theme().stopwatch, 0.16))
        selection.format.setProperty(QTextFormat.Property.FullWidthSelection, True)
        return selection
