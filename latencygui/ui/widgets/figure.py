"""Shows one large figure, with its name and a note."""

from PySide6.QtWidgets import QFrame

from latencygui.text.wording import UNKNOWN
from latencygui.ui.widgets.basic import ElidedLabel, Label, column, keep_units, plain_tooltip, row


class Figure(QFrame):
    """Has its name and its value on one line, and the note below them."""

    def __init__(
        self, title: str, role: str, explanation: str, scale: float = 1.35, wraps: bool = False
    ) -> None:
        super().__init__()
        self.title, self.value = ElidedLabel(title), Label(UNKNOWN, role, scale, bold=True)
        self.note = (Label if wraps else ElidedLabel)(role="muted", scale=0.92, wrap=wraps)
        self.setAccessibleName(title)
        self.setAccessibleDescription(explanation)
        self.setToolTip(plain_tooltip(explanation))
        for label in self.title, self.note:
            if isinstance(label, ElidedLabel):
                label.explain(explanation)
        self.setLayout(column(row((self.title, 1), self.value), self.note, spacing=0))

    def show_figure(self, value: str, note: str) -> None:
        self.value.setText(value)
        self.note.setText(keep_units(note))
