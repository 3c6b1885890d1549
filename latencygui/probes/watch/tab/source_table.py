"""Gives Qt the rows of the annotated source, and paints them."""

import math
from collections.abc import Sequence
from typing import Any

from PySide6.QtCore import QAbstractTableModel, QModelIndex, QPointF, QRect, QRectF, Qt
from PySide6.QtGui import QColor, QFontMetrics, QPainter
from PySide6.QtWidgets import QStyle, QStyledItemDelegate, QStyleOptionViewItem, QWidget

from latencygui.probes.watch.tab.bands import band_colour
from latencygui.probes.watch.tab.one_pass import OnePass
from latencygui.probes.watch.tab.source_rows import Row
from latencygui.text.wording import duration, significant
from latencygui.ui.theme import HIGHLIGHT, current_theme, font, tinted
from latencygui.ui.widgets.basic import plain_tooltip
from latencygui.ui.widgets.tables import Index

Role = Qt.ItemDataRole
SOURCE, COST, HOST = range(3)
COLUMNS = (
    ("Source", "Click a line with a triangle to open the function that it calls."),
    ("True cost", "How much later the pass's work ended because of this line."),
    ("Host clock", "How long Python stayed on this line, which is what a line profiler says."),
)
CHIP = "Measure ▾"
_ROOT = QModelIndex()
_MIDDLE = Qt.AlignmentFlag.AlignVCenter


class SourceModel(QAbstractTableModel):
    rows: Sequence[Row] = ()
    one_pass: OnePass | None = None  # If set, its figures show in place of the means.
    longest_ms = 1.0  # fills a bar

    def figure_ms(self, row: Row, column: int) -> float | None:
        if (statement := row.statement) is None:
            return None
        cost_ms, host_ms = statement.cost_ms, statement.host_ms
        if self.one_pass:
            if statement.span not in self.one_pass.figures:
                return None
            cost_ms, host_ms = self.one_pass.figures[statement.span]
        return host_ms if column == HOST else math.nan if cost_ms is None else cost_ms

    def is_culprit(self, row: Row) -> bool:
        return bool(self.one_pass and row.statement and row.statement.span == self.one_pass.culprit)

    def rowCount(self, parent: Index = _ROOT) -> int:
        return 0 if parent.isValid() else len(self.rows)

    def columnCount(self, parent: Index = _ROOT) -> int:
        return 0 if parent.isValid() else len(COLUMNS)

    def data(self, index: Index, role: int = Role.DisplayRole) -> Any:
        if role == Role.ToolTipRole:
            return plain_tooltip(_describe(self.rows[index.row()]))
        if role != Role.DisplayRole:
            return None
        row = self.rows[index.row()]
        if index.column() == SOURCE:
            return row.finding.title if row.finding else f"{row.line} {row.text.strip()}"
        ms = self.figure_ms(row, index.column())
        return "" if ms is None else duration(ms)

    def headerData(self, section: int, side: Qt.Orientation, role: int = Role.DisplayRole) -> Any:
        if side != Qt.Orientation.Horizontal:
            return None
        title, meaning = COLUMNS[section]
        if role == Role.ToolTipRole:
            return plain_tooltip(meaning)
        return title if role == Role.DisplayRole else None


def _describe(row: Row) -> str:
    if row.finding:
        return row.finding.text
    lines = [f"{row.file}:{row.line}", row.text.strip()[:400]]
    if statement := row.statement:
        lines.append(f"Runs in a pass: {significant(statement.count).removesuffix('.00')}")
        if statement.p99_ms is not None:
            lines.append(f"99th percentile: {duration(statement.p99_ms)}")
    return "\n".join(lines)


def _indent(depth: int) -> float:
    """Returns an indent in digits. Its steps shrink, so that a library's depths leave room."""
    return min(2 * depth, 3 + depth / 2)


class SourceDelegate(QStyledItemDelegate):
    def __init__(self, view: QWidget, model: SourceModel) -> None:
        super().__init__(view)
        self._model = model
        self._code_font, self._small_font = font(0.88, mono=True), font(0.88)
        self._code, self._small = QFontMetrics(self._code_font), QFontMetrics(self._small_font)
        self._digit = self._code.horizontalAdvance("0")

    def chip_area(self, cell: QRect) -> QRect:
        width = self._small.horizontalAdvance(CHIP) + 12
        return QRect(cell.right() - width - 2, cell.top() + 1, width, cell.height() - 2)

    def paint(self, painter: QPainter, option: QStyleOptionViewItem, index: Index) -> None:
        theme, row, cell = current_theme(), self._model.rows[index.row()], option.rect
        painter.fillRect(cell, QColor(theme.card))  # The style has filled a selected row.
        if self._model.is_culprit(row):
            painter.fillRect(cell, tinted(HIGHLIGHT, 0.3))
        elif row.finding:
            painter.fillRect(cell, QColor(theme.alert_card))
        if option.state & QStyle.StateFlag.State_Selected:
            painter.fillRect(cell, tinted(theme.accent, 0.18))
        painter.save()
        if index.column() == SOURCE:
            self._paint_source(painter, cell, row)
        elif (ms := self._model.figure_ms(row, index.column())) is not None:
            self._paint_bar(painter, cell, row, ms)
        painter.restore()

    def _paint_source(self, painter: QPainter, cell: QRect, row: Row) -> None:
        theme, digit = current_theme(), self._digit
        left = cell.left() + digit * (4.5 + _indent(row.depth))
        for level in range(row.depth):
            guide = QRectF(
                cell.left() + digit * (5.3 + _indent(level)), cell.top(), 1, cell.height()
            )
            painter.fillRect(guide, QColor(theme.line))
        text_area = QRectF(cell)
        text_area.setLeft(left + digit * 1.8)
        if row.finding:
            text_area.setLeft(text_area.left() + digit * (len(row.text) - len(row.text.lstrip())))
            painter.setFont(self._small_font)
            self._write(painter, text_area, f"↑ {row.finding.title}", theme.alert)
            return
        if row.is_open is not None:
            self._paint_triangle(painter, QPointF(left + digit * 0.8, cell.center().y() + 1), row)
        painter.setFont(self._small_font)
        if row.statement and row.statement.calls_model:
            text_area.setRight(self._paint_chip(painter, cell) - 4)
        elif row.origin:
            text_area.setRight(cell.right() - self._small.horizontalAdvance(row.origin) - 12)
            painter.setPen(QColor(theme.muted))
            right = _MIDDLE | Qt.AlignmentFlag.AlignRight
            painter.drawText(cell.adjusted(0, 0, -4, 0), right, row.origin)
        painter.setFont(self._code_font)
        painter.setPen(QColor(theme.muted))
        number_area = QRectF(cell.left(), cell.top(), digit * 4.2, cell.height())
        painter.drawText(number_area, _MIDDLE | Qt.AlignmentFlag.AlignRight, str(row.line))
        self._write(painter, text_area, row.text, theme.text if row.statement else theme.muted)

    @staticmethod
    def _write(painter: QPainter, area: QRectF, text: str, colour: str) -> None:
        mode = Qt.TextElideMode.ElideRight
        text = painter.fontMetrics().elidedText(text[:300], mode, int(area.width()))
        painter.setPen(QColor(colour))
        painter.drawText(area, _MIDDLE | Qt.TextFlag.TextSingleLine, text)

    def _paint_triangle(self, painter: QPainter, centre: QPointF, row: Row) -> None:
        corners = (
            ((-1, -0.6), (1, -0.6), (0, 0.8)) if row.is_open else ((-0.6, -1), (-0.6, 1), (0.8, 0))
        )
        painter.setRenderHint(QPainter.RenderHint.Antialiasing)
        painter.setPen(Qt.PenStyle.NoPen)
        painter.setBrush(QColor(current_theme().text))
        painter.drawPolygon([centre + QPointF(*corner) * self._digit * 0.6 for corner in corners])

    def _paint_chip(self, painter: QPainter, cell: QRect) -> int:
        area = self.chip_area(cell)
        painter.setRenderHint(QPainter.RenderHint.Antialiasing)
        painter.setPen(Qt.PenStyle.NoPen)
        painter.setBrush(QColor(current_theme().accent))
        painter.drawRoundedRect(area, 4, 4)
        painter.setPen(QColor("white"))
        painter.drawText(area, Qt.AlignmentFlag.AlignCenter, CHIP)
        return area.left()

    def _paint_bar(self, painter: QPainter, cell: QRect, row: Row, ms: float) -> None:
        theme, model = current_theme(), self._model
        share = min(ms / model.longest_ms, 1) if ms > 0 else 0
        figure = QRect(cell.left(), cell.top(), self._digit * 8, cell.height())
        painter.setFont(self._small_font)
        painter.setPen(QColor(theme.text if share >= 0.02 else theme.muted))
        painter.drawText(figure, _MIDDLE | Qt.AlignmentFlag.AlignRight, duration(ms))
        bar = QRectF(cell).adjusted(figure.width() + 5, 3, -4, -3)
        bar.setWidth(max(bar.width() * share, 1) if share >= 0.002 else 0)
        painter.fillRect(bar, band_colour(row.band))
