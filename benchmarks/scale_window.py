"""Opens the real window, with the instruments that scale.py reads."""

import resource
import sys
import time
from collections.abc import Callable

import psutil
from PySide6.QtCore import QEvent, QEventLoop, QObject, Qt, QTimer
from PySide6.QtGui import QColor
from PySide6.QtWidgets import QApplication

from latencygui.engine.hosts.process import ProcessHost
from latencygui.records.settings import Limits, Settings
from latencygui.ui.shell.application import create_window

HEARTBEAT_MS = 5
PATIENCE_S = 120


class InstrumentedWindow(QObject):
    def __init__(self, settings: Settings) -> None:
        super().__init__()
        self.window = create_window(ProcessHost, settings, Limits())
        self.window.resize(1280, 720)
        self.window.show()
        self.engine, self.page = self.window.engine, self.window.explorer
        self.plots = self.page.plots
        self.paints = 0
        self.plots.viewport().installEventFilter(self)
        self.parked_frames: list[tuple[int, float]] = []  # samples in view, and ms
        self._time_parks()
        self.bytes_a_sample: list[tuple[int, float]] = []  # samples, and the peak so far for each
        self._bytes_before = 0
        self._beat_at, self._longest_s = time.perf_counter(), 0.0
        self._heartbeat = QTimer(self, interval=HEARTBEAT_MS, timerType=Qt.TimerType.PreciseTimer)
        self._heartbeat.timeout.connect(self._beat)
        self._heartbeat.start()
        self.wait(0.5)

    @property
    def samples(self) -> int:
        return len(self.plots.timeline)

    def close(self) -> None:
        """Deletes the window too. Left to the interpreter's exit, Qt crashes now and then."""
        self._heartbeat.stop()
        self.window.close()
        self.window.deleteLater()
        QApplication.sendPostedEvents(None, QEvent.Type.DeferredDelete)

    def eventFilter(self, watched: QObject, event: QEvent) -> bool:
        if event.type() == QEvent.Type.Paint:
            self.paints += 1
        return False

    def until(self, condition: Callable[[], object]) -> None:
        loop, deadline = QEventLoop(), time.monotonic() + PATIENCE_S

        def look() -> None:
            if condition() or self.engine.status.failure or time.monotonic() > deadline:
                loop.quit()

        self._heartbeat.timeout.connect(look)
        loop.exec()
        self._heartbeat.timeout.disconnect(look)
        if not condition():
            raise RuntimeError(self.engine.status.failure or "The window never got there.")

    def wait(self, seconds: float) -> None:
        end = time.monotonic() + seconds
        self.until(lambda: time.monotonic() > end)

    def longest_pause_ms(self, action: Callable[[], object]) -> float:
        """Returns the longest time between two beats of a timer, during `action` and just after."""
        self._beat_at, self._longest_s = time.perf_counter(), 0.0
        action()
        self.wait(0.1)
        return self._longest_s * 1e3

    def frame_ms(self, change: Callable[[], object]) -> float:
        """Returns the time from a change of the view until nothing is left to paint."""
        paints, began = self.paints, time.perf_counter()
        change()
        self.window.refresh()
        for _ in range(3):  # They are for a layout, a paint, and any paint that it causes.
            QApplication.processEvents()
        if self.paints == paints:
            raise RuntimeError("A frame painted nothing.")
        return (time.perf_counter() - began) * 1e3

    def zoom_in_and_out(self) -> None:
        for name in ["zoom_in"] * 16 + ["zoom_out"] * 16:
            self.window.commands[name].trigger()
            self.wait(0.02)
        self.plots.set_mode("all")

    def contrast_at(self, position: int, ms: float) -> int:
        """Returns how far, out of 255, the pixels at this point stand out from their row."""
        from pyqtgraph import Point

        place = Point(position, float(self.plots.latency_scale.place(ms)))
        centre = self.plots.mapFromScene(self.plots.live.latency.vb.mapViewToScene(place))
        image, y = self.plots.viewport().grab().toImage(), centre.y()

        def distance(one: QColor, other: QColor) -> int:
            return max(abs(a - b) for a, b in zip(one.getRgb(), other.getRgb(), strict=True))  # type: ignore[call-overload]

        plain = image.pixelColor(centre.x() - 20, y)
        return max(distance(image.pixelColor(centre.x() + x, y), plain) for x in range(-2, 3))

    def count_memory_from_here(self) -> None:
        self._bytes_before = psutil.Process().memory_info().rss

    def steady_bytes_a_sample(self) -> float:
        return float(psutil.Process().memory_info().rss - self._bytes_before) / self.samples

    def peak_bytes_a_sample(self) -> float:
        unit = 1 if sys.platform == "darwin" else 1024
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit
        return (peak - self._bytes_before) / max(1, self.engine.status.recording.sample_count)

    def _beat(self) -> None:
        now = time.perf_counter()
        self._beat_at, self._longest_s = now, max(self._longest_s, now - self._beat_at)

    def _time_parks(self) -> None:
        """Times what the window does while the loop is parked, which on a CPU is one frame."""
        parked, unpark = self.engine.on_parked, self.engine.unpark
        began, paints = 0.0, 0

        def on_parked() -> None:
            nonlocal began, paints
            began, paints = time.perf_counter(), self.paints
            parked()

        def on_painted() -> None:
            if self.paints > paints:
                first, end = self.plots.shown
                self.parked_frames.append((end - first, (time.perf_counter() - began) * 1e3))
                self.bytes_a_sample.append((self.samples, self.peak_bytes_a_sample()))
            unpark()

        self.engine.on_parked = on_parked
        self.engine.unpark = on_painted  # type: ignore[method-assign]
