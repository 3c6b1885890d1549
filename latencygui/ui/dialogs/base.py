"""Holds what the dialogs share: their set-up, their buttons and their work in the background."""

import threading
from collections.abc import Callable
from typing import TypeVar

from PySide6.QtCore import Qt, QTimer
from PySide6.QtWidgets import QDialog, QDialogButtonBox, QPushButton, QWidget

T = TypeVar("T")
Button = QDialogButtonBox.StandardButton
Role = QDialogButtonBox.ButtonRole
POLL_MS = 50


class Dialog(QDialog):
    """Is the base of our dialogs, and deletes itself once closed. A subclass lays out `buttons`."""

    def __init__(self, parent: QWidget, title: str, buttons: Button = Button.Cancel) -> None:
        super().__init__(parent)
        self.setWindowTitle(title)
        self.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        self.buttons = QDialogButtonBox(buttons)
        self.buttons.accepted.connect(self.accept)
        self.buttons.rejected.connect(self.reject)

    def add_accept_button(self, text: str) -> QPushButton:
        added = self.buttons.addButton(text, Role.AcceptRole)
        added.setDefault(True)
        return added

    def run_in_background(
        self, work: Callable[[threading.Event], T], then: Callable[[T], None]
    ) -> None:
        """Runs `work` on a thread, and sets its event to stop it when the dialog goes."""
        stop, results = threading.Event(), []
        thread = threading.Thread(target=lambda: results.append(work(stop)), daemon=True)
        timer = QTimer(self, interval=POLL_MS)

        def poll() -> None:
            if results and not stop.is_set():
                timer.stop()
                then(results[0])

        def end() -> None:
            stop.set()
            thread.join()

        timer.timeout.connect(poll)
        self.finished.connect(end)
        self.destroyed.connect(end)
        thread.start()
        timer.start()
