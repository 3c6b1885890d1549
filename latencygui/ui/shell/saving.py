"""Sees that nothing is lost: Save, recent files, and the offers to recover and to save."""

from collections.abc import Callable
from pathlib import Path

from PySide6.QtCore import QObject, Qt, QTimer
from PySide6.QtWidgets import QFrame, QMessageBox, QWidget

from latencygui.engine.engine import Engine
from latencygui.engine.status import Status
from latencygui.records.model import ModelRequest
from latencygui.storage.claims import take_interrupted
from latencygui.storage.live_file import is_shipped
from latencygui.storage.unsaved import is_unsaved, recording_title
from latencygui.ui.dialogs.files import ask_to_save
from latencygui.ui.shell.recent import note_recent
from latencygui.ui.widgets.basic import Label, button, row


class Offer(QFrame):
    """Offers one action across the top of the window."""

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


class Saver(QObject):
    def __init__(self, window: QWidget, engine: Engine) -> None:
        super().__init__(window)
        self._window, self._engine = window, engine
        self._status = Status()
        self._opened_from: Path | None = None
        self._noted_request: ModelRequest | None = None
        self.recovery = Offer("Reopen", self._accept_recovery, self._next_recovery)
        self.reminder = Offer("Save…", self.ask)
        self._interrupted = take_interrupted()
        for path in reversed(self._interrupted):
            note_recent(ModelRequest(str(path)))
        QTimer.singleShot(0, self, self._offer_recovery)  # By then it has its place in the window.

    def show_status(self, status: Status, is_lesson: bool) -> None:
        before, self._status = self._status, status
        is_new_recording = status.recording is not before.recording
        if is_new_recording:
            self._opened_from = None
        if status.path and (is_new_recording or status.path != before.path):
            note_recent(ModelRequest(str(status.path)))
        is_measuring = status.chosen and status.phase == "measuring"
        if is_measuring and status.request and status.request is not self._noted_request:
            self._noted_request = status.request
            if not is_lesson:
                note_recent(status.request)
        if status.path or not status.is_opened:
            self._opened_from = status.path if status.is_opened else None
            self.reminder.hide()
        elif before.path and self._opened_from:
            self.reminder.offer(
                f"Your names and notes are not in {recording_title(self._opened_from)} yet. "
                "Until you save, they are in an unsaved copy."
            )

    def ask(self) -> None:
        recording = self._status.recording
        name = Path(recording.model.name).stem if recording.model else "recording"
        original = None if self._status.path else self._opened_from  # It lacks the new notes.

        def save(path: Path) -> None:
            # A watch that changes its pass goes on in a copy of its recording.
            if self._engine.status.recording.created == recording.created:
                self._engine.save(path)

        dialog = ask_to_save(self._window, "Save the recording", name, "latency", save)
        if original and not is_shipped(original) and not is_unsaved(original):
            dialog.setDirectory(str(original.absolute().parent))
            dialog.selectFile(original.name)

    def confirm_closing(self, close: Callable[[], object]) -> bool:
        """Returns True if nothing would be lost. Otherwise it asks, and may `close` later."""
        if not self._engine.status.storage_failure:
            return True
        box = QMessageBox(self._window)
        box.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        box.setWindowTitle("Not saved")
        box.setText("This recording could not be written in full. Save it somewhere else?")
        buttons = QMessageBox.StandardButton
        box.setStandardButtons(buttons.Save | buttons.Discard | buttons.Cancel)
        box.button(buttons.Save).clicked.connect(self.ask)
        box.button(buttons.Discard).clicked.connect(lambda: close())
        box.open()
        return False

    def _accept_recovery(self) -> None:
        self._engine.view(self._interrupted[0])
        self._next_recovery()

    def _next_recovery(self) -> None:
        del self._interrupted[0]
        self._offer_recovery()

    def _offer_recovery(self) -> None:
        self.recovery.setVisible(bool(self._interrupted))
        if self._interrupted:
            path = self._interrupted[0]
            menu = "Unsaved recordings" if is_unsaved(path) else "Open recent"
            self.recovery.offer(
                f"latencygui did not close properly, but its recording was kept: "
                f"{recording_title(path)}. It is also under File > {menu}."
            )
