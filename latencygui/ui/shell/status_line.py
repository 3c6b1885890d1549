"""Says at the foot of the window what is going on, and where the recording is."""

import functools
from pathlib import Path

from PySide6.QtCore import Qt, QTimer
from PySide6.QtWidgets import QProgressBar, QPushButton, QStatusBar

from latencygui.engine.status import Status
from latencygui.storage.unsaved import is_unsaved
from latencygui.text.wording import count
from latencygui.ui.widgets.basic import ElidedLabel

ANNOUNCEMENT_MS = 8000


class StatusLine(QStatusBar):
    def __init__(self) -> None:
        super().__init__()
        self.text = ElidedLabel()
        self.where = ElidedLabel(role="muted")
        self.where.setAlignment(Qt.AlignmentFlag.AlignRight | Qt.AlignmentFlag.AlignVCenter)
        self.busy = QProgressBar()
        self.busy.setAccessibleName("Loading")
        self.busy.setRange(0, 0)
        self.busy.setFixedSize(110, 12)
        self.cancel = QPushButton("Cancel")
        self._phase = self._activity = ""
        self._follows_probe = False
        self._announcement = QTimer(self, singleShot=True, interval=ANNOUNCEMENT_MS)
        self._announcement.timeout.connect(self._show_activity)
        self.setContentsMargins(6, 0, 0, 0)
        self.addWidget(self.busy)
        self.addWidget(self.cancel)
        self.addWidget(self.text, 1)
        self.addPermanentWidget(self.where)

    def announce(self, text: str) -> None:
        self.text.setText(text)
        self._announcement.start()

    def _show_activity(self) -> None:
        self.text.setText(self._activity)

    def show_status(self, status: Status) -> None:
        loading = status.phase == "loading"
        self.busy.setVisible(loading)
        self.cancel.setVisible(loading)
        if status.phase != self._phase:
            self._follows_probe = (self._phase, status.phase) == ("probing", "idle")
            self._phase = status.phase
            self._announcement.stop()
        # "Stopped" would read as if the tab had not finished.
        is_silent = self._follows_probe and status.request
        self._activity = "" if is_silent else _describe_activity(status)
        if not self._announcement.isActive():
            self._show_activity()
        environment = status.recording.environment
        parts = [f"torch {environment.torch}"] if environment and environment.torch else []
        if status.reports or status.recording.results:
            parts.append(_describe_location(status.path, status.storage_failure is not None))
        self.where.setText(" · ".join(parts))


@functools.lru_cache(maxsize=1)  # It looks at the disk, and is asked at every frame.
def _describe_location(path: Path | None, has_failed: bool) -> str:
    if has_failed:
        return "not saved"
    return "kept under Unsaved recordings" if path is None or is_unsaved(path) else path.name


def _describe_activity(status: Status) -> str:
    if status.link_silent_s:
        return f"Nothing has come over the link for {status.link_silent_s:.0f} s…"
    waited = f" for {status.silent_s:.0f} s" if status.silent_s >= 3 else ""
    if status.phase == "loading" and status.request:
        return f"{status.request.source}: {status.stage}{waited}…"
    if status.phase == "probing":
        return f"{status.stage}…"
    if status.is_inspecting:
        return "Checking the model in a short separate pass, which is not counted…"
    if status.phase == "stopping":
        return f"Waiting{waited} for the last call. Stop again to end its worker."
    if status.phase == "idle":
        if status.request:
            return "Stopped"
        has_calls = any(not each.summary.conditions.is_script for each in status.reports)
        return "A recording: under Latency, pick a run or flip a toggle" if has_calls else ""
    if waited and status.reports and not status.reports[-1].summary.iterations:
        return f"The first call has been running{waited}. If the model hangs, Stop ends it."
    if waited:
        return f"No call has returned{waited}. If the model hangs, Stop ends it."
    if status.phase == "starting":
        return f"{status.stage or 'Starting the next run'}…"
    calls = count(status.reports[-1].summary.iterations, "call") if status.reports else ""
    return f"{status.phase.capitalize()}: run {len(status.reports)}, {calls}"
