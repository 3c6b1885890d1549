"""Decides when to paint: on a timer, or while the loop is parked if painting would disturb it."""

import time
from collections.abc import Callable

from PySide6.QtCore import QEvent, QObject, QTimer
from PySide6.QtWidgets import QApplication

from latencygui.engine.engine import Engine

FRAME_MS = 33
SLOW_FRAME_MS = 100
SOON_MS = 10
LONGEST_DELAY_MS = 300  # A paint waits no longer for a park, as a call may be slow, or hang.


class FrameScheduler(QObject):
    def __init__(self, parent: QObject, engine: Engine, refresh: Callable[[], None]) -> None:
        super().__init__(parent)
        self._window, self._engine, self._refresh = parent, engine, refresh
        self._reports = engine.status.reports
        self._has_changed = False
        self._timer = QTimer(self, singleShot=True)
        self._timer.timeout.connect(self._on_timer)
        self._timer.start(FRAME_MS)
        self._may_paint = self._is_stopped = False
        self._delayed = QTimer(self, singleShot=True, interval=LONGEST_DELAY_MS)
        self._delayed.timeout.connect(self._paint_delayed)
        parent.installEventFilter(self)

    def eventFilter(self, window: QObject, event: QEvent) -> bool:
        """Holds a paint back until the next park, as it takes the GIL from an in-process loop."""
        if event.type() != QEvent.Type.UpdateRequest or self._may_paint:
            return False
        status = self._engine.status
        must_wait = bool(status.parks and status.chosen and status.chosen.in_process)
        if must_wait and not self._delayed.isActive():
            self._delayed.start()
        return must_wait

    def stop(self) -> None:
        self._is_stopped = True
        self._timer.stop()

    def paint_soon(self) -> None:
        """Brings the next frame forward. One frame does for a toggle's several changes of state."""
        self._has_changed = True
        if self._timer.remainingTime() > SOON_MS:
            self._timer.start(SOON_MS)

    def paint_while_parked(self) -> None:
        self._has_changed = False
        try:
            self._refresh()
        finally:
            # The timer comes after the layout and paint events that are now queued.
            QTimer.singleShot(0, self, self._finish_painting)

    def _finish_painting(self) -> None:
        QApplication.sendPostedEvents()  # This may close the window.
        if not self._is_stopped and self._delayed.isActive():
            self._paint_delayed()
        self._engine.unpark()

    def _paint_delayed(self) -> None:
        self._delayed.stop()
        self._may_paint = True
        QApplication.sendEvent(self._window, QEvent(QEvent.Type.UpdateRequest))
        self._may_paint = False

    def _on_timer(self) -> None:
        began, status = time.perf_counter(), self._engine.status
        is_moving = status.phase in ("starting", "measuring", "stopping")
        is_due = (is_moving or status.reports is not self._reports) and not status.parks
        if is_due or self._has_changed:
            self._reports, self._has_changed = status.reports, False
            self._refresh()
        shares_cores = status.chosen is not None and status.chosen.device.emulated
        pace_ms = SLOW_FRAME_MS if shares_cores or status.phase == "idle" else FRAME_MS
        took_ms = (time.perf_counter() - began) * 1e3
        self._timer.start(max(pace_ms, int(2 * took_ms)))
