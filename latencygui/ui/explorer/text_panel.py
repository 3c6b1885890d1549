"""Shows the text that a request generated."""

from PySide6.QtWidgets import QPlainTextEdit, QWidget

from latencygui.records.generation import GeneratedText
from latencygui.ui.widgets.basic import captioned, column

LINES = 3


class TextPanel(QWidget):
    def __init__(self) -> None:
        super().__init__()
        self._shown: GeneratedText | None = None
        self.text = QPlainTextEdit()
        self.text.setReadOnly(True)
        self.text.setPlaceholderText("Only spaces or special tokens came out.")
        self.text.setFixedHeight(self.text.fontMetrics().lineSpacing() * LINES + 12)
        self.setLayout(column(*captioned("Generated text", self.text), spacing=2))
        self.hide()

    def show_text(self, generated: GeneratedText | None) -> None:
        if generated != self._shown:  # Otherwise each frame would undo a selection.
            self._shown = generated
            self.text.setPlainText(generated.text.strip() if generated else "")
            self.setVisible(generated is not None)
