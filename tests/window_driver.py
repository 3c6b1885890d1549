"""Uses the real window as a person would: by its buttons, toggles and dialogs."""

import csv
import time
from pathlib import Path

import numpy as np
from PySide6.QtCore import Qt
from PySide6.QtWidgets import QDialogButtonBox, QFileDialog, QLineEdit

from latencygui.ui.dialogs.export import ExportDialog

PATIENCE_MS = 90_000


class Driver:
    def __init__(self, qtbot, window):
        self.qtbot, self.window, self.page = qtbot, window, window.explorer

    @property
    def status(self):
        return self.window.status

    @property
    def report(self):
        return self.status.reports[-1]

    @property
    def summary(self):
        return self.report.summary

    @property
    def finding_ids(self):
        return own_findings(finding.id for finding in self.report.findings)

    def until(self, condition):
        self.qtbot.waitUntil(lambda: bool(condition()), timeout=PATIENCE_MS)

    def click(self, widget):
        assert widget.isVisible() and widget.isEnabled()
        self.qtbot.mouseClick(widget, Qt.MouseButton.LeftButton)

    def press(self, name):
        self.click(self.page.buttons[name])

    def type_into(self, field, text):
        field.selectAll()
        field.insert(text)
        self.qtbot.keyClick(field, Qt.Key.Key_Return)

    def pick(self, choice, value):
        index = choice.findData(value)
        assert index >= 0
        choice.setCurrentIndex(index)
        choice.activated.emit(index)

    def dialog(self, kind):
        def shown():
            return [each for each in self.window.findChildren(kind) if each.isVisible()]

        self.until(shown)
        return shown()[-1]

    def choose_file(self, path):
        dialog = self.dialog(QFileDialog)
        # If its field lacks the focus, Qt also selects a namesake in the shown folder.
        dialog.setDirectory(str(Path(path).parent))
        dialog.findChild(QLineEdit, "fileNameEdit").setText(str(path))
        dialog.accept()

    def open_through_dialog(self, path):
        self.window.commands["open"].trigger()
        self.choose_file(path)

    def wait_for_calls(self, calls, run=None):
        """Waits until run number `run`, or else any run, has made that many."""

        def enough():
            if self.status.failure and self.status.phase == "idle":
                raise RuntimeError(f"{self.status.failure.text}\n{self.status.failure.detail}")
            runs = len(self.status.reports)
            return runs >= (run or 1) and self.summary.iterations >= calls

        self.until(enough)
        return self.summary

    def next_run(self, action, calls=5):
        run = len(self.status.reports) + 1
        action()
        return self.wait_for_calls(calls, run)

    def flip(self, key, calls=5):
        return self.next_run(lambda: self.click(self.page.settings.toggles[key]), calls)

    def start(self, calls=5):
        def press():
            self.press("start")
            self.until(lambda: self.status.phase != "idle")

        return self.next_run(press, calls)

    def stop(self):
        self.press("stop")
        self.until(lambda: self.status.phase == "idle")

    def watch(self, seconds):
        end = time.monotonic() + seconds
        self.until(lambda: time.monotonic() > end)

    def wait_for_failure(self):
        self.until(lambda: self.window.banner.isVisible() and self.status.phase == "idle")
        return self.window.banner.failure

    def export(self, path, kind="iterations", selected_only=False, decimal_comma=False):
        self.press("export")
        dialog = self.dialog(ExportDialog)
        dialog.kinds[kind].setChecked(True)
        dialog.selected_only.setChecked(selected_only)
        dialog.decimal_comma.setChecked(decimal_comma)
        buttons = dialog.findChild(QDialogButtonBox)
        self.click(next(each for each in buttons.buttons() if each.isDefault()))
        with self.qtbot.waitSignal(self.window.exporter.finished, timeout=PATIENCE_MS):
            self.choose_file(path)

    def plotted(self, name="timer_ms"):
        return self.page.plots.timeline.series[name].values.view()

    def labels(self):
        timeline = self.page.plots.timeline
        return [timeline.label(index) for index in range(len(timeline.runs))]

    def start_pane_ms(self):
        """Returns the stopwatch's line in the pane that keeps a run's start in view."""
        heights = self.page.plots.start.traces["timer_ms"].line.getData()[1]
        return self.page.plots.latency_scale.ms(heights)

    def assert_csv_is_the_plot(self, path):
        rows = read_csv(path)
        assert len(rows) == len(self.plotted()) > 0
        for name in ("timer_ms", "event_ms", "call_ms", "wait_ms", "after_ms", "queued"):
            written = [float(row[name] or "nan") for row in rows]
            np.testing.assert_allclose(written, self.plotted(name), rtol=1e-6, atol=1e-6)


def own_findings(ids):
    """Returns the ids, less those that tell of the machine that the tests happen to run on."""
    return [
        id for id in ids if id not in ("device-shared", "not-steady", "gc-pause", "slow-warmup")
    ]


def read_csv(path, **dialect):
    with path.open(newline="", encoding="utf-8-sig") as file:
        return list(csv.DictReader(file, **dialect))
