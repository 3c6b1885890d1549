"""One row per run."""

from collections.abc import Callable, Sequence
from typing import Any

from PySide6.QtCore import QAbstractTableModel, QModelIndex, QPersistentModelIndex, Qt
from PySide6.QtGui import QResizeEvent
from PySide6.QtWidgets import QHeaderView, QTableView

from latencygui.findings.run_report import RunReport
from latencygui.text.glossary import MEANINGS
from latencygui.text.wording import (
    count,
    describe_inputs,
    describe_settings,
    duration,
    duration_range,
)
from latencygui.ui.widgets.basic import plain_tooltip

Index = QModelIndex | QPersistentModelIndex
_ROOT = QModelIndex()


def _interval(report: RunReport) -> str:
    latency = report.summary.latency
    if latency is None:
        return ""
    if latency.low is None or latency.high is None:
        return "provisional" * latency.provisional
    return duration_range(latency.low, latency.high) + ", provisional" * latency.provisional


def _loop(report: RunReport) -> str:
    conditions = report.summary.conditions
    threads = conditions.settings.threads if conditions.device.kind.startswith("cpu") else None
    return describe_settings(conditions) + (f", {count(threads, 'thread')}" if threads else "")


def _clock(report: RunReport) -> str:
    source = report.summary.latency.source if report.summary.latency else ""
    return "stopwatch" if source == "timer" else source


def _device(report: RunReport) -> str:
    device = report.summary.conditions.device
    return "emulated" if device.emulated else device.id


def _words(report: RunReport) -> str:
    """On one line, and no more than a cell could show."""
    summary = report.summary
    return " ".join(": ".join(filter(None, (summary.name, summary.note)))[:200].split())


# Title, width in digits (0 takes the rest), whether it is a figure, and its text.
COLUMNS: tuple[tuple[str, int, bool, Callable[[RunReport], str]], ...] = (
    ("Run", 4, True, lambda r: str(r.summary.number)),
    ("Name and note", 13, False, _words),
    ("Loop", 0, False, _loop),
    ("Input", 20, False, lambda r: describe_inputs(r.summary.conditions.workload.inputs)),
    ("Device", 9, False, _device),
    ("Calls", 9, True, lambda r: f"{r.summary.iterations:,}"),
    ("First call", 9, True, lambda r: duration(r.summary.first_call_ms)),
    ("Stopwatch", 17, True, lambda r: r.stopwatch),
    ("True cost", 10, True, lambda r: r.cost),
    ("95% interval", 25, False, _interval),
    ("By", 10, False, _clock),
    ("State", 10, False, lambda r: r.summary.outcome),
)
WORDS_COLUMN, LOOP_COLUMN = 1, 2
LEAST_LOOP_DIGITS = 24
_TERMS = {"Stopwatch": "Your stopwatch"}  # where the glossary has a longer title


class RunsModel(QAbstractTableModel):
    reports: Sequence[RunReport] = ()

    def show_reports(self, reports: Sequence[RunReport], afresh: bool) -> None:
        if afresh or len(reports) < len(self.reports):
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

    def data(self, index: Index, role: int = Qt.ItemDataRole.DisplayRole) -> Any:
        _, _, is_figure, text = COLUMNS[index.column()]
        if role == Qt.ItemDataRole.DisplayRole:
            return text(self.reports[index.row()])
        if role == Qt.ItemDataRole.ToolTipRole and index.column() == WORDS_COLUMN:
            summary = self.reports[index.row()].summary
            words = plain_tooltip(summary.name[:200]) + plain_tooltip(summary.note[:2000])
            return words or "Double-click, or press F2, to name this run"
        if role == Qt.ItemDataRole.ToolTipRole:
            return plain_tooltip(text(self.reports[index.row()]))
        return _alignment(is_figure) if role == Qt.ItemDataRole.TextAlignmentRole else None

    def headerData(
        self, section: int, orientation: Qt.Orientation, role: int = Qt.ItemDataRole.DisplayRole
    ) -> Any:
        if orientation != Qt.Orientation.Horizontal:
            return None
        title = COLUMNS[section][0]
        if role == Qt.ItemDataRole.DisplayRole:
            return title
        if role == Qt.ItemDataRole.ToolTipRole:
            return plain_tooltip(MEANINGS[_TERMS.get(title, title)])
        return (
            _alignment(COLUMNS[section][2]) if role == Qt.ItemDataRole.TextAlignmentRole else None
        )


def _alignment(is_figure: bool) -> Qt.AlignmentFlag:
    side = Qt.AlignmentFlag.AlignHCenter if is_figure else Qt.AlignmentFlag.AlignLeft
    return side | Qt.AlignmentFlag.AlignVCenter


class RunsTable(QTableView):
    def __init__(self) -> None:
        super().__init__()
        self.runs = RunsModel(self)
        self._has_words = self._inputs_differ = False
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

    def show_reports(self, reports: Sequence[RunReport], afresh: bool) -> None:
        self.runs.show_reports(reports, afresh)
        inputs = [each.summary.conditions.workload.inputs for each in reports]
        self._inputs_differ = any(each != inputs[0] for each in inputs)
        self._has_words = any(each.summary.name or each.summary.note for each in reports)
        self._fit_columns()

    def resizeEvent(self, event: QResizeEvent) -> None:
        super().resizeEvent(event)
        self._fit_columns()

    def _fit_columns(self) -> None:
        """The loop tells the runs apart, so what the page says elsewhere gives way to it."""
        digits = {title: width for title, width, _, _ in COLUMNS}
        digits["Name and note"] += 7 * self._has_words
        if not self._inputs_differ:
            del digits["Input"]
        digit = self.fontMetrics().horizontalAdvance("0")
        for spare in ("By", "First call", *["Name and note"] * (not self._has_words)):
            if sum(digits.values()) + LEAST_LOOP_DIGITS > self.viewport().width() / digit:
                del digits[spare]
        if digits != self._digits:
            self._digits = digits
            for index, (title, *_) in enumerate(COLUMNS):
                self.setColumnHidden(index, title not in digits)
                if digits.get(title):
                    self.setColumnWidth(index, digits[title] * digit)

    def keyboardSearch(self, search: str) -> None:
        """Off: letters and digits are shortcuts here."""

    def selected_rows(self) -> list[int]:
        return sorted(index.row() for index in self.selectionModel().selectedRows())
