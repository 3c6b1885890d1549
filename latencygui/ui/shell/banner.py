"""A failure in the page: the plain message, its remedies, and the traceback one click away."""

import re
from collections.abc import Callable, Mapping

from PySide6.QtCore import Signal
from PySide6.QtWidgets import QFrame, QPlainTextEdit, QPushButton

from latencygui.records.errors import Failure
from latencygui.ui.theme import font
from latencygui.ui.widgets.basic import Label, button, column, row

LONGEST_MESSAGE = 600  # the rest goes with the details
_FLAGS = {
    r"with --trust\b": "with the button",
    r"(, as in| with) --arch\b[^,]*?(?=, or |\.$)": " under “Choose its code”",
    r", as in --input\b": " in the Input field, as in",
    r"with --input\b": "in the Input field",
    r"--device cpu\b": "cpu",
}


class Banner(QFrame):
    dismissed = Signal()

    def __init__(self) -> None:
        super().__init__()
        self.setProperty("role", "alert")
        self.failure: Failure | None = None
        self.message = Label(wrap=True)
        self.remedies: list[QPushButton] = []
        self._remedy_row = row()
        self.details = QPlainTextEdit()
        self.details.setReadOnly(True)
        self.details.setFont(font(0.9, mono=True))
        self.details.setAccessibleName("Details of the failure")
        self.details.setFixedHeight(self.details.fontMetrics().height() * 7)
        self.show_details = QPushButton("Details")
        self.show_details.setCheckable(True)
        self.show_details.toggled.connect(self.details.setVisible)
        self.dismiss = button("Dismiss", self.dismissed.emit)
        sign = Label("!", "alert", scale=1.5, bold=True)
        top = row(
            sign, (self.message, 1), self._remedy_row, self.show_details, self.dismiss, spacing=10
        )
        self.setLayout(column(top, self.details, margin=8))
        self.details.hide()
        self.hide()

    def show_failure(
        self, failure: Failure | None, remedies: Mapping[str, Callable[[], object]]
    ) -> None:
        if failure is self.failure:
            return
        self.failure = failure
        self.setVisible(failure is not None)
        for old in self.remedies:
            old.hide()
            old.deleteLater()
        self.remedies = [button(text, action, "primary") for text, action in remedies.items()]
        for remedy in self.remedies:
            self._remedy_row.addWidget(remedy)
            remedy.show()  # with the message, not one turn of the event loop later
        if failure:
            text, detail = _for_the_window(failure.text), failure.detail
            if len(text) > LONGEST_MESSAGE:
                text, detail = f"{text[:LONGEST_MESSAGE]}…", f"{detail}\n{text}".strip()
            self.message.setText(text)
            self.details.setPlainText(detail)
            self.details.moveCursor(self.details.textCursor().MoveOperation.End)
            self.show_details.setChecked(False)
            self.show_details.setVisible(bool(detail))


class Offer(QFrame):
    """Like a banner, but nothing is wrong."""

    def __init__(
        self, verb: str, accept: Callable[[], object], decline: Callable[[], object] | None = None
    ) -> None:
        super().__init__()
        self.setProperty("role", "lesson")
        self.message = Label(wrap=True)
        self.accept = button(verb, accept, "primary")
        self.dismiss = button("Dismiss", decline or self.hide)
        self.setLayout(row((self.message, 1), self.accept, self.dismiss, spacing=10, margin=8))
        self.hide()

    def offer(self, text: str) -> None:
        self.message.setText(text)
        self.show()


def _for_the_window(text: str) -> str:
    """The cures name flags; here each has a button or a field."""
    for flag, here in _FLAGS.items():
        text = re.sub(flag, here, text)
    return text
