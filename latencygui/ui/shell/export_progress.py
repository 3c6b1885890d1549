"""Shows how far the exports in the background have come, and cancels them."""

import threading

from PySide6.QtCore import QObject, Signal
from PySide6.QtWidgets import QProgressBar, QWidget

from latencygui.ui.widgets.basic import ElidedLabel, button, row

PATIENCE_S = 0.25


class Cancelled(Exception):
    pass


class ExportJob(QObject):
    stepped = Signal()
    ended = Signal()

    def __init__(self, name: str, parent: QObject) -> None:
        super().__init__(parent)
        self.name = name
        self.share: float | None = None  # None until the job reports
        self.is_cancelled = False
        self.seen = threading.Event()
        self.seen.set()

    def step(self, share: float) -> None:
        """Reports progress from the export's thread, and waits for the window to show it.

        Left to run free, the thread would win the GIL at every call into Qt, and stall each frame.
        """
        self.share = share
        if self.seen.is_set():  # Otherwise the window is busy, or is closing and waits for us.
            self.seen.clear()
            self.stepped.emit()
            self.seen.wait(PATIENCE_S)
        if self.is_cancelled:
            raise Cancelled


class ExportProgress(QWidget):
    may_close = Signal()

    def __init__(self) -> None:
        super().__init__()
        self._jobs: list[ExportJob] = []
        self.is_closing = False
        self.text = ElidedLabel()
        self.text.setMaximumWidth(self.fontMetrics().averageCharWidth() * 45)
        self.bar = QProgressBar()
        self.bar.setAccessibleName("Export progress")
        self.bar.setFixedSize(110, 12)
        self.bar.setTextVisible(False)
        self.cancel = button("Cancel export", self.cancel_all)
        self.setLayout(row(self.text, self.bar, self.cancel))
        self.hide()

    @property
    def is_busy(self) -> bool:
        return bool(self._jobs)

    def begin(self, name: str) -> ExportJob:
        job = ExportJob(name, self)
        job.stepped.connect(self._show_jobs)
        job.ended.connect(self._end)
        self._jobs.append(job)
        self._show_jobs()
        return job

    def _end(self) -> None:
        job = self.sender()
        assert isinstance(job, ExportJob)
        self._jobs.remove(job)
        job.deleteLater()
        self._show_jobs()
        if self.is_closing and not self._jobs:
            self.is_closing = False
            self.may_close.emit()

    def close_afterwards(self) -> None:
        self.is_closing = True
        self._show_jobs()

    def stay_open(self) -> None:
        self.is_closing = False
        self._show_jobs()

    def cancel_all(self) -> None:
        for job in self._jobs:
            job.is_cancelled = True
            job.seen.set()

    def _show_jobs(self) -> None:
        shares = [job.share for job in self._jobs if job.share is not None]
        names = ", ".join(job.name for job in self._jobs)
        doing = "Closing after exporting" if self.is_closing else "Exporting"
        self.text.setText(f"{doing} {names}")
        self.bar.setRange(0, 100 if shares else 0)
        self.bar.setValue(int(100 * min(shares, default=0)))
        self.cancel.setVisible(bool(shares))  # Only a job that reports can be told to stop.
        self.setVisible(bool(self._jobs))
        for job in self._jobs:
            job.seen.set()
