"""Shows a failure in the page: the message, its remedies, and the traceback a click away."""

from collections.abc import Callable

from PySide6.QtWidgets import QFrame, QPlainTextEdit, QPushButton

from latencygui.engine.engine import Engine
from latencygui.engine.status import Status
from latencygui.records.errors import Failure
from latencygui.ui.shell.opening import Opener
from latencygui.ui.shell.saving import Saver
from latencygui.ui.theme import font
from latencygui.ui.widgets.basic import Label, button, column, row
from latencygui.ui.widgets.flags import without_flags

LONGEST_MESSAGE = 600  # The rest goes with the details.


class Banner(QFrame):
    def __init__(self, engine: Engine, opener: Opener, saver: Saver) -> None:
        super().__init__()
        self._engine, self._opener, self._saver = engine, opener, saver
        self._status = Status()
        self._window_failure: Failure | None = None  # The engine knows nothing of it.
        self._dismissed_storage_failure: Failure | None = None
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
        self.dismiss = button("Dismiss", self._dismiss)
        sign = Label("!", "alert", scale=1.5, bold=True)
        top = row(
            sign, (self.message, 1), self._remedy_row, self.show_details, self.dismiss, spacing=10
        )
        self.setLayout(column(top, self.details, margin=8))
        self.details.hide()
        self.hide()

    def show_status(self, status: Status) -> None:
        before, self._status = self._status, status
        if status.failure is not before.failure or status.recording is not before.recording:
            self._window_failure = None
        self._update()

    def show_failure(self, failure: Failure) -> None:
        self._window_failure = failure
        self._update()

    def _dismiss(self) -> None:
        if self._window_failure:
            self._window_failure = None
        elif self._status.failure:
            self._engine.dismiss_failure()
        else:
            self._dismissed_storage_failure = self._status.storage_failure
        self._update()

    def _update(self) -> None:
        status = self._status
        failure, remedies = self._window_failure or status.failure, {}
        if failure and failure is status.failure and status.failed_request:
            remedies = self._opener.remedies(failure, status.failed_request)
        elif failure and failure is status.failure and failure.facts.get("link"):
            remedies = {"Reconnect": lambda: self._engine.reconnect()}
        elif not failure and status.storage_failure not in (None, self._dismissed_storage_failure):
            failure, remedies = status.storage_failure, {"Save elsewhere…": self._saver.ask}
        if failure is not self.failure:
            self._show(failure, remedies)

    def _show(self, failure: Failure | None, remedies: dict[str, Callable[[], None]]) -> None:
        self.failure = failure
        self.setVisible(failure is not None)
        for old in self.remedies:
            old.hide()
            old.deleteLater()
        self.remedies = [button(text, action, "primary") for text, action in remedies.items()]
        for remedy in self.remedies:
            self._remedy_row.addWidget(remedy)
            remedy.show()  # It must come with the message, not one turn of the event loop later.
        if failure:
            text, detail = without_flags(failure.text), failure.detail
            if len(text) > LONGEST_MESSAGE:
                text, detail = f"{text[:LONGEST_MESSAGE]}…", f"{detail}\n{text}".strip()
            self.message.setText(text)
            self.details.setPlainText(detail)
            self.details.moveCursor(self.details.textCursor().MoveOperation.End)
            self.show_details.setChecked(False)
            self.show_details.setVisible(bool(detail))
