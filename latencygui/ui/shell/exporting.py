"""Exports the recording or the plot: asks what and where, then writes in the background."""

import dataclasses
import functools
from collections.abc import Callable, Sequence
from pathlib import Path

from PySide6.QtCore import QObject, Signal
from PySide6.QtWidgets import QMainWindow

from latencygui.engine.engine import Engine
from latencygui.engine.status import Status
from latencygui.export.csv_files import write_iterations, write_runs, write_spans
from latencygui.export.html_report import write_html
from latencygui.records.errors import Failure
from latencygui.text.wording import count
from latencygui.ui.dialogs.export import ExportDialog
from latencygui.ui.dialogs.files import ask_to_save
from latencygui.ui.explorer.page import ExplorerPage
from latencygui.ui.plots.picture import save_picture
from latencygui.ui.preferences import DECIMAL_COMMA
from latencygui.ui.shell.export_progress import Cancelled, ExportJob, ExportProgress
from latencygui.ui.shell.tabs import Tabs
from latencygui.ui.threads import WorkThread

Write = Callable[[Status, ExportJob], str]  # It returns what it wrote, in words.


class Exporter(QObject):
    finished = Signal(str)
    failed = Signal(Failure)
    _refreshed = Signal(object, object, object, object)

    def __init__(self, window: QMainWindow, engine: Engine, page: ExplorerPage, tabs: Tabs) -> None:
        super().__init__(window)
        self._window, self._engine, self._page, self._tabs = window, engine, page, tabs
        self.progress = ExportProgress()
        window.statusBar().addPermanentWidget(self.progress)
        self._refreshed.connect(self._write_in_background)
        self.failed.connect(self.progress.stay_open)  # Otherwise nobody would see the failure.

    def ask(self) -> None:
        rows = self._page.table.selected_rows()
        status = self._engine.status
        dialog = ExportDialog(self._window, len(rows), bool(status.reports), status.recording.runs)
        dialog.accepted.connect(lambda: self._ask_where(dialog, rows))
        dialog.open()

    def _ask_where(self, dialog: ExportDialog, rows: list[int]) -> None:
        kind, comma = dialog.kind, dialog.decimal_comma.isChecked()
        DECIMAL_COMMA.write(comma)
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
        def write() -> str:
            tab = self._tabs.current_probe
            view, caption = (tab and tab.picture()) or (self._page.plots, self._page.caption())
            save_picture(view, caption, path, as_svg)
            return "the plot"

        self._write_and_report(write, path)

    def export_table(self, path: Path, kind: str, rows: Sequence[int] | None, comma: bool) -> None:
        def write(status: Status, job: ExportJob) -> str:
            reports = [r for index, r in enumerate(status.reports) if rows is None or index in rows]
            if kind == "runs":
                return count(write_runs(path, status.recording, reports, comma), "row")
            if kind == "spans":
                numbers = {report.summary.number for report in reports}
                runs = [run for run in status.recording.runs if run.number in numbers]
                chosen = dataclasses.replace(status.recording, runs=runs)
                return count(write_spans(path, chosen, comma, job.step), "row")
            return count(write_iterations(path, status.recording, reports, comma, job.step), "row")

        self._export(write, path)

    def export_report(self, path: Path) -> None:
        def write(status: Status, job: ExportJob) -> str:
            write_html(path, status.recording, status.reports)
            return "the report"

        self._export(write, path)

    def _export(self, write: Write, path: Path) -> None:
        job = self.progress.begin(path.name)
        self._engine.refresh(lambda status: self._refreshed.emit(status, job, write, path))

    def _write_in_background(
        self, status: Status, job: ExportJob, write: Write, path: Path
    ) -> None:
        if job.is_cancelled:  # The window may have closed, and would not wait for a new thread.
            job.ended.emit()
            return
        work = functools.partial(self._write_and_report, lambda: write(status, job), path)
        thread = WorkThread(work, self)
        thread.finished.connect(job.ended)
        if status.parks:  # The writing would take cores from the model.
            self._engine.hold()
            thread.finished.connect(self._release)
        thread.finished.connect(thread.deleteLater)
        thread.start()

    def _release(self) -> None:
        self._engine.release()

    def _write_and_report(self, write: Callable[[], str], path: Path) -> None:
        try:
            self.finished.emit(f"Exported {write()} to {path}")
        except Cancelled:
            self.finished.emit(f"Export cancelled: nothing was written to {path}")
        except Failure as failure:
            self.failed.emit(failure)
