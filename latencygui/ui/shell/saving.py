"""Sees that nothing is lost: Save, recent files, and the offers to recover and to save."""

from collections.abc import Callable
from pathlib import Path

from PySide6.QtCore import QObject, Qt, QTimer
from PySide6.QtWidgets import QMessageBox, QWidget

from latencygui.engine.engine import Engine
from latencygui.engine.status import Status
from latencygui.records.model import ModelRequest
from latencygui.storage.claims import take_interrupted
from latencygui.storage.live_file import is_shipped
from latencygui.storage.unsaved import is_unsaved, recording_title
from latencygui.ui.dialogs.files import ask_to_save
from latencygui.ui.shell.banner import Offer
from latencygui.ui.shell.recent import note_recent


class Saver(QObject):
    def __init__(self, window: QWidget, engine: Engine) -> None:
        super().__init__(window)
        self._window, self._engine = window, engine
        self._status = Status()
        self._opened_from: Path | None = None
        self._noted: ModelRequest | None = None
        self.recovery = Offer("Reopen", self._reopen, self._offer_next)
        self.reminder = Offer("Save…", self.ask)
        self._interrupted = take_interrupted()
        for path in reversed(self._interrupted):
            note_recent(ModelRequest(str(path)))
        self._offered: Path | None = None
        QTimer.singleShot(0, self, self._offer_next)  # once it has its place in the window

    def show_status(self, status: Status) -> None:
        before, self._status = self._status, status
        is_another = status.recording is not before.recording
        if is_another:
            self._opened_from = None
        if status.path and (is_another or status.path != before.path):
            note_recent(ModelRequest(str(status.path)))
        if status.chosen and status.request is not self._noted and status.phase == "measuring":
            self._noted = status.request
            if status.request:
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
        model = self._status.recording.model
        own = None if self._status.path else self._opened_from  # it lacks the names and notes
        name = Path(model.name).stem if model else "recording"
        recording = self._status.recording

        def save(path: Path) -> None:
            if self._engine.status.recording is recording:
                self._engine.save(path)

        dialog = ask_to_save(self._window, "Save the recording", name, "latency", save)
        if own and not is_shipped(own) and not is_unsaved(own):
            dialog.setDirectory(str(own.absolute().parent))
            dialog.selectFile(own.name)

    def confirm_closing(self, close: Callable[[], object]) -> bool:
        """True if nothing would be lost. Otherwise it asks, and may `close` later."""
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

    def _reopen(self) -> None:
        if self._offered:
            self._engine.view(self._offered)
        self._offer_next()

    def _offer_next(self) -> None:
        self._offered = self._interrupted.pop(0) if self._interrupted else None
        if self._offered is None:
            self.recovery.hide()
            return
        menu = "Unsaved recordings" if is_unsaved(self._offered) else "Open recent"
        self.recovery.offer(
            f"latencygui did not close properly, but its recording was kept: "
            f"{recording_title(self._offered)}. It is also under File > {menu}."
        )
