"""Shows one large figure, with its name above and a note below."""

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QSizePolicy, QWidget

from latencygui.text.wording import UNKNOWN
from latencygui.ui.widgets.basic import ElidedLabel, Label, column, plain_tooltip


class _Figure(QWidget):
    def __init__(self, title: str, value: ElidedLabel, note: Label, explanation: str) -> None:
        super().__init__()
        self._title = title
        self.title, self.value, self.note = ElidedLabel(title, bold=True), value, note
        self.setAccessibleName(title)
        self.setAccessibleDescription(explanation)
        self.setToolTip(plain_tooltip(explanation))
        for label in self.title, value, note:
            if isinstance(label, ElidedLabel):
                label.explain(explanation)
        self.setLayout(column(self.title, value, note, spacing=0))

    def show_figure(self, value: str, note: str, tag: str) -> None:
        self.title.setText(f"{self._title} ({tag})" if tag else self._title)
        self.value.setText(value)
        self.note.setText(note)


class Figure(_Figure):
    def __init__(self, title: str, role: str, explanation: str, widest: str) -> None:
        value = ElidedLabel(UNKNOWN, role, scale=2.15, bold=True)
        super().__init__(title, value, ElidedLabel(role="muted", scale=0.92), explanation)
        self.setFixedWidth(value.fontMetrics().horizontalAdvance(widest) + 8)


class NarrowFigure(_Figure):
    """Takes the width that its row gives it, and wraps its note."""

    def __init__(self, title: str, role: str, explanation: str) -> None:
        value = ElidedLabel(UNKNOWN, role, scale=1.6, bold=True)
        note = Label(role="muted", scale=0.92, wrap=True)
        super().__init__(title, value, note, explanation)
        note.setAlignment(Qt.AlignmentFlag.AlignTop)
        note.setMinimumHeight(note.fontMetrics().lineSpacing() * 2)  # Or the plot would jump.
        for label in (self.title, value):
            label.setFixedHeight(label.sizeHint().height())
        widest = value.fontMetrics().horizontalAdvance("0.888 ms")
        self.setMinimumWidth(max(widest, self.title.sizeHint().width()))
        self.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Preferred)
