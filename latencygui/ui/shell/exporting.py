"""Export: what to write, where, and the writing itself."""

import functools
from collections.abc import Callable, Sequence
from pathlib import Path

from PySide6.QtCore import QObject, Qt, Signal
from PySide6.QtWidgets import (
    QCheckBox,
    QDialog,
    QDialogButtonBox,
    QMainWindow,
    QRadioButton,
    QWidget,
)

from latencygui.engine.engine import Engine
from latencygui.engine.status import Status
from latencygui.export.csv_files import write_iterations, write_runs
from latencygui.export.html_report import write_html
from latencygui.records.errors import Failure
from latencygui.text.wording import count
from latencygui.ui.dialogs.files import ask_to_save
from latencygui.ui.explorer.page import ExplorerPage
from latencygui.ui.plots.picture import save_picture
from latencygui.ui.preferences import recall, remember
from latencygui.ui.shell.export_progress import Cancelled, ExportProgress, Job
from latencygui.ui.threads import WorkThread
from latencygui.ui.widgets.basic import column

KINDS = {
    "iterations": "CSV, one row per &iteration",
    "runs": "CSV, one row per &run",
    "html": "Report (&HTML)",
    "png": "The plot as &PNG",
    "svg": "The plot as &SVG",
}
Write = Callable[[Status, Job], str]  # returns what it wrote, in words


class ExportDialog(QDialog):
    def __init__(self, parent: QWidget, selected: int, has_runs: bool) -> None:
        super().__init__(parent)
        self.setWindowTitle("Export")
        self.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        self.kinds = {kind: QRadioButton(text) for kind, text in KINDS.items()}
        which = "selected run" if selected == 1 else "selected runs"
        self.selected_only = QCheckBox(f"&Only the {which}")
        self.decimal_comma = QCheckBox("Semicolons and &decimal commas (1,5 for 1.5)")
        self.decimal_comma.setChecked(recall("decimal_comma"))
        self._selected = selected
        buttons = QDialogButtonBox(QDialogButtonBox.StandardButton.Cancel)
        buttons.addButton("Choose a file…", QDialogButtonBox.ButtonRole.AcceptRole).setDefault(True)
        buttons.accepted.connect(self.accept)
        buttons.rejected.connect(self.reject)
        options = column(self.selected_only, self.decimal_comma)
        self.setLayout(
            column(column(*self.kinds.values()), options, buttons, spacing=16, margin=16)
        )
        for kind, choice in self.kinds.items():
            choice.setEnabled(has_runs or kind == "html")
            choice.toggled.connect(self._enable_options)
        self.kinds["iterations" if has_runs else "html"].setChecked(True)

    @property
    def kind(self) -> str:
        return next((kind for kind, choice in self.kinds.items() if choice.isChecked()), "")

    def _enable_options(self) -> None:
        is_table = self.kind in ("iterations", "runs")
        self.decimal_comma.setEnabled(is_table)
        self.selected_only.setEnabled(is_table and self._selected > 0)


class Exporter(QObject):
    finished = Signal(str)
    failed = Signal(Failure)
    _refreshed = Signal(object, object, object, object)

    def __init__(self, window: QMainWindow, engine: Engine, page: ExplorerPage) -> None:
        super().__init__(window)
        self._window, self._engine, self._page = window, engine, page
        self.progress = ExportProgress()
        window.statusBar().addPermanentWidget(self.progress)
        self.progress.hide()
        self._refreshed.connect(self._write_in_background)
        self.failed.connect(self._stay_open)

    def ask(self) -> None:
        rows = self._page.table.selected_rows()
        dialog = ExportDialog(self._window, len(rows), bool(self._engine.status.reports))
        dialog.accepted.connect(lambda: self._ask_where(dialog, rows))
        dialog.open()

    def _ask_where(self, dialog: ExportDialog, rows: list[int]) -> None:
        kind, comma = dialog.kind, dialog.decimal_comma.isChecked()
        remember("decimal_comma", comma)
        model = self._engine.status.recording.model
        name = Path(model.name).stem if model else "latency"
        if kind in ("png", "svg"):
            save = functools.partial(self.export_picture, as_svg=kind == "svg")
            ask_to_save(self._window, "Export the plot", name, kind, save)
        elif kind == "html":
            ask_to_save(self._window, "Export the report", name, "html", self.export_report)
        else:
            chosen = rows if dialog.selected_only.isChecked() else None
            save_table = functools.partial(self.export_table, kind=kind, rows=chosen, comma=comma)
            ask_to_save(self._window, "Export CSV", f"{name}-{kind}", "csv", save_table)

    def export_picture(self, path: Path, as_svg: bool) -> None:
        self._report(
            lambda: save_picture(self._page.plots, self._page.caption(), path, as_svg), path
        )

    def export_table(self, path: Path, kind: str, rows: Sequence[int] | None, comma: bool) -> None:
        def write(status: Status, job: Job) -> str:
            reports = [r for index, r in enumerate(status.reports) if rows is None or index in rows]
            if kind == "runs":
                return count(write_runs(path, status.recording, reports, comma), "row")
            return count(write_iterations(path, status.recording, reports, comma, job.step), "row")

        self._export(write, path)

    def export_report(self, path: Path) -> None:
        def write(status: Status, job: Job) -> str:
            write_html(path, status.recording, status.reports)
            return "the report"

        self._export(write, path)

    def _export(self, write: Write, path: Path) -> None:
        job = self.progress.begin(path.name)
        self._engine.refresh(lambda status: self._refreshed.emit(status, job, write, path))

    def _write_in_background(self, status: Status, job: Job, write: Write, path: Path) -> None:
        if job.is_cancelled:  # the window may have closed, and would not wait for a new thread
            job.ended.emit()
            return
        thread = WorkThread(lambda: self._report(lambda: write(status, job), path), self)
        thread.finished.connect(job.ended)
        if status.parks:  # the writing would take cores from the model
            self._engine.hold()
            thread.finished.connect(self._release)
        thread.finished.connect(thread.deleteLater)
        thread.start()

    def _stay_open(self) -> None:
        self.progress.close_afterwards(False)  # or nobody would see the failure

    def _release(self) -> None:
        self._engine.release()

    def _report(self, write: Callable[[], str | None], path: Path) -> None:
        try:
            self.finished.emit(f"Exported {write() or 'the plot'} to {path}")
        except Cancelled:
            self.finished.emit(f"Export cancelled: nothing was written to {path}")
        except Failure as failure:
            self.failed.emit(failure)
