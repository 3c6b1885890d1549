"""Lists the runs, one to a row."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from PySide6.QtCore import QAbstractTableModel, QModelIndex, Qt
from PySide6.QtGui import QResizeEvent, QShowEvent
from PySide6.QtWidgets import QHeaderView, QTableView

from latencygui.findings.run_report import RunReport
from latencygui.text import wording
from latencygui.text.glossary import MEANINGS
from latencygui.ui.widgets.basic import plain_tooltip
from latencygui.ui.widgets.tables import Index

Role = Qt.ItemDataRole
_ROOT = QModelIndex()


@dataclass(frozen=True)
class Column:
    title: str
    digits: int  # its width; 0 takes the rest
    text: Callable[[RunReport], str]
    alignment: Qt.AlignmentFlag = Qt.AlignmentFlag.AlignLeft | Qt.AlignmentFlag.AlignVCenter


def _interval(report: RunReport) -> str:
    latency = report.summary.latency
    if latency is None:
        return ""
    parts = ["provisional"] if latency.provisional else []
    if latency.low is not None and latency.high is not None:
        parts.insert(0, wording.duration_range(latency.low, latency.high))
    return ", ".join(parts)


def _loop(report: RunReport) -> str:
    conditions = report.summary.conditions
    threads = conditions.settings.threads if conditions.device.kind.startswith("cpu") else None
    settings = wording.describe_settings(conditions)
    if conditions.is_script:
        settings = f"passes of {conditions.model.name}, {settings}".removesuffix(", plain loop")
    return f"{settings}, {wording.count(threads, 'thread')}" if threads else settings


def _clock(report: RunReport) -> str:
    source = report.summary.latency.source if report.summary.latency else ""
    return "stopwatch" if source == "timer" else source


def _device(report: RunReport) -> str:
    device = report.summary.conditions.device
    return "emulated" if device.emulated else device.id


def _name_and_note(report: RunReport) -> str:
    """Returns the name and the note on one line, no longer than a cell could show."""
    summary = report.summary
    return " ".join(": ".join(filter(None, (summary.name, summary.note)))[:200].split())


_CENTRE = Qt.AlignmentFlag.AlignCenter
COLUMNS = (
    Column("Run", 4, lambda r: str(r.summary.number), _CENTRE),
    Column("Name and note", 13, _name_and_note),
    Column("Loop", 0, _loop),
    Column("Input", 20, lambda r: wording.describe_inputs(r.summary.conditions.workload.inputs)),
    Column("Device", 9, _device),
    Column("Calls", 9, lambda r: f"{r.summary.iterations:,}", _CENTRE),
    Column("First call", 9, lambda r: wording.duration(r.summary.first_call_ms), _CENTRE),
    Column("Stopwatch", 17, lambda r: r.stopwatch, _CENTRE),
    Column("True cost", 10, lambda r: r.cost, _CENTRE),
    Column("95% interval", 25, _interval),
    Column("By", 10, _clock),
    Column("State", 10, lambda r: r.summary.outcome),
)
NAME_COLUMN, LOOP_COLUMN = 1, 2
LEAST_LOOP_DIGITS = 24
_GLOSSARY_TERMS = {"Stopwatch": "Your stopwatch"}  # where they differ from the titles


class RunsModel(QAbstractTableModel):
    reports: Sequence[RunReport] = ()

    def show_reports(self, reports: Sequence[RunReport], is_new_recording: bool) -> None:
        if is_new_recording or len(reports) < len(self.reports):
            self.beginResetModel()
            self.reports = reports
            self.endResetModel()
        elif len(reports) > len(self.reports):
            self.beginInsertRows(_ROOT, len(self.reports), len(reports) - 1)
            self.reports = reports
            self.endInsertRows()
        self.reports = reports
        if reports:
            self.dataChanged.emit(self.index(0, 0), self.index(len(reports) - 1, len(COLUMNS) - 1))

    def rowCount(self, parent: Index = _ROOT) -> int:
        return 0 if parent.isValid() else len(self.reports)

    def columnCount(self, parent: Index = _ROOT) -> int:
        return 0 if parent.isValid() else len(COLUMNS)

    def data(self, index: Index, role: int = Role.DisplayRole) -> Any:
        column, report = COLUMNS[index.column()], self.reports[index.row()]
        if role == Role.DisplayRole:
            return column.text(report)
        if role == Role.ToolTipRole and index.column() == NAME_COLUMN:
            summary = report.summary
            words = plain_tooltip(summary.name[:200]) + plain_tooltip(summary.note[:2000])
            return words or "Double-click, or press F2, to name this run"
        if role == Role.ToolTipRole:
            return plain_tooltip(column.text(report))
        return column.alignment if role == Role.TextAlignmentRole else None

    def headerData(self, section: int, side: Qt.Orientation, role: int = Role.DisplayRole) -> Any:
        if side != Qt.Orientation.Horizontal:
            return None
        column = COLUMNS[section]
        if role == Role.DisplayRole:
            return column.title
        if role == Role.ToolTipRole:
            return plain_tooltip(MEANINGS[_GLOSSARY_TERMS.get(column.title, column.title)])
        return column.alignment if role == Role.TextAlignmentRole else None


class RunsTable(QTableView):
    def __init__(self) -> None:
        super().__init__()
        self.runs = RunsModel(self)
        self._has_names = self._inputs_differ = False
        self._digits: dict[str, int] = {}
        self.setModel(self.runs)
        self.setAccessibleName("Runs")
        self.setSelectionBehavior(QTableView.SelectionBehavior.SelectRows)
        self.setTabKeyNavigation(False)
        self.setContextMenuPolicy(Qt.ContextMenuPolicy.ActionsContextMenu)
        self.setWordWrap(False)
        self.setShowGrid(False)
        self.verticalHeader().hide()
        line = self.fontMetrics().height() + 5
        self.verticalHeader().setMinimumSectionSize(line)
        self.verticalHeader().setDefaultSectionSize(line)
        self.setMinimumHeight(line * 3)
        self.horizontalHeader().setHighlightSections(False)
        self.horizontalHeader().setSectionResizeMode(LOOP_COLUMN, QHeaderView.ResizeMode.Stretch)

    def show_reports(self, reports: Sequence[RunReport], is_new_recording: bool) -> None:
        self.runs.show_reports(reports, is_new_recording)
        inputs = [each.summary.conditions.workload.inputs for each in reports]
        self._inputs_differ = any(each != inputs[0] for each in inputs)
        self._has_names = any(each.summary.name or each.summary.note for each in reports)
        self._fit_columns()

    def resizeEvent(self, event: QResizeEvent) -> None:
        super().resizeEvent(event)
        self._fit_columns()

    def showEvent(self, event: QShowEvent) -> None:
        super().showEvent(event)
        if rows := self.selected_rows():
            self.scrollTo(self.runs.index(rows[-1], 0))
        else:
            self.scrollToBottom()

    def _fit_columns(self) -> None:
        """Hides what the page says elsewhere, until the loop, which tells runs apart, fits."""
        digits = {column.title: column.digits for column in COLUMNS}
        spares = ["By", "First call"]
        if self._has_names:
            digits["Name and note"] += 7
        else:
            spares.append("Name and note")
        if not self._inputs_differ:
            del digits["Input"]
        digit = self.fontMetrics().horizontalAdvance("0")
        for spare in spares:
            if sum(digits.values()) + LEAST_LOOP_DIGITS > self.viewport().width() / digit:
                del digits[spare]
        if digits != self._digits:
            self._digits = digits
            for index, column in enumerate(COLUMNS):
                self.setColumnHidden(index, column.title not in digits)
                if digits.get(column.title):
                    self.setColumnWidth(index, digits[column.title] * digit)

    def keyboardSearch(self, search: str) -> None:
        """Does nothing, since letters and digits are shortcuts here."""

    def selected_rows(self) -> list[int]:
        return sorted(index.row() for index in self.selectionModel().selectedRows())
