"""Shows one large figure, with its name above and a note below."""

from PySide6.QtWidgets import QWidget

from latencygui.text.wording import UNKNOWN
from latencygui.ui.widgets.basic import ElidedLabel, column, plain_tooltip


class Figure(QWidget):
    def __init__(self, title: str, role: str, explanation: str, widest: str) -> None:
        super().__init__()
        self._title = title
        self.title = ElidedLabel(title, bold=True)
        self.value = ElidedLabel(UNKNOWN, role, scale=2.15, bold=True)
        self.note = ElidedLabel(role="muted", scale=0.92)
        self.setAccessibleName(title)
        self.setAccessibleDescription(explanation)
        self.setToolTip(plain_tooltip(explanation))
        for label in (self.title, self.value, self.note):
            label.explain(explanation)
        self.setLayout(column(self.title, self.value, self.note, spacing=0))
        self.setFixedWidth(self.value.fontMetrics().horizontalAdvance(widest) + 8)

    def show_figure(self, value: str, note: str, tag: str) -> None:
        self.title.setText(f"{self._title} ({tag})" if tag else self._title)
        self.value.setText(value)
        self.note.setText(note)
