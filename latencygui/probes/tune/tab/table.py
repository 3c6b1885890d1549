"""Lists the candidates, each with its speed-up as a bar."""

import math

from PySide6.QtCore import QLineF, QModelIndex, QPersistentModelIndex, QRectF, QSignalBlocker, Qt
from PySide6.QtGui import QColor, QPainter, QResizeEvent
from PySide6.QtWidgets import QHeaderView, QStyledItemDelegate, QStyleOptionViewItem

from latencygui.probes.tune import present
from latencygui.probes.tune.result import TuneResult
from latencygui.ui.theme import current_theme, font, tinted
from latencygui.ui.widgets.basic import plain_tooltip
from latencygui.ui.widgets.tables import PlainTable

BAR_COLUMN, BAR_TITLE = 1, "slower | faster"
WIDE_LINES = 78  # in line heights; a narrower table hides columns, to leave the names room
_ALSO_SAID_BELOW = ("One-off", "Repaid after")
_SPAN = Qt.ItemDataRole.UserRole + 1
_HELP = {
    BAR_TITLE: "On a log scale from the original, with the 95% interval.",
    "Speed-up": "The original's time over the candidate's, in interleaved rounds.",
    "Request": "A whole request: the prompt and every new token.",
    "Token": "The median of the tokens after a request's first.",
    "× floor": "A token's time over that of reading its weights once.",
    "Error": (
        "The largest difference from the original's output, as a share of its part. "
        "When generating, that of the logits, in their standard deviations."
    ),
    "One-off": "Building, applying and its first calls, less their steady cost.",
    "Repaid after": "The calls after which the time saved has made up for the one-off cost.",
    "Memory": "Weights, inputs, the peak of a warm call, and what a graph keeps.",
}


class _BarDelegate(QStyledItemDelegate):
    def __init__(self, parent: PlainTable) -> None:
        super().__init__(parent)
        self.edge_ratio = 2.0

    def paint(
        self,
        painter: QPainter,
        option: QStyleOptionViewItem,
        index: QModelIndex | QPersistentModelIndex,
    ) -> None:
        super().paint(painter, option, index)
        theme, box = current_theme(), QRectF(option.rect).adjusted(4, 0, -4, 0)

        def place(ratio: float) -> float:
            share = max(-1.0, min(1.0, math.log(ratio) / math.log(self.edge_ratio)))
            return box.center().x() + share * box.width() / 2

        painter.save()
        painter.fillRect(option.rect, QColor(theme.card))  # a selection would hide the bar
        if span := index.data(_SPAN):
            value, low, high = span
            bar = QRectF(place(1), box.top() + 4, place(value) - place(1), box.height() - 8)
            painter.fillRect(bar, tinted(theme.truth if value > 1 else theme.stopwatch, 0.6))
            painter.setPen(QColor(theme.text))
            painter.drawLine(QLineF(place(low), box.center().y(), place(high), box.center().y()))
        painter.setPen(QColor(theme.muted))
        painter.drawLine(QLineF(place(1), box.top(), place(1), box.bottom()))
        painter.restore()


class CandidatesTable(PlainTable):
    def __init__(self) -> None:
        titles = _with_bar(present.TITLES, BAR_TITLE)
        super().__init__(titles, figures=range(2, len(titles) - 1))
        self.setTextElideMode(Qt.TextElideMode.ElideMiddle)  # Long names differ in their last step.
        self._bars = _BarDelegate(self)
        self.setItemDelegateForColumn(BAR_COLUMN, self._bars)
        self.header().setSectionResizeMode(BAR_COLUMN, QHeaderView.ResizeMode.Fixed)
        self.setColumnWidth(BAR_COLUMN, self.fontMetrics().height() * 7)
        self.headerItem().setTextAlignment(BAR_COLUMN, Qt.AlignmentFlag.AlignCenter)
        self._set_titles(present.TITLES)

    def resizeEvent(self, event: QResizeEvent) -> None:
        super().resizeEvent(event)
        self._hide_if_narrow()

    def _set_titles(self, titles: list[str]) -> None:
        for column, title in enumerate(_with_bar(titles, BAR_TITLE)):
            self.headerItem().setText(column, title)
            self.headerItem().setToolTip(column, _HELP.get(title, ""))
        self._hide_if_narrow()

    def _hide_if_narrow(self) -> None:
        is_narrow = self.width() < WIDE_LINES * self.fontMetrics().height()
        for column in range(self.columnCount()):
            is_spare = self.headerItem().text(column) in _ALSO_SAID_BELOW
            self.setColumnHidden(column, is_narrow and is_spare)

    def show_candidates(self, tune: TuneResult, chosen: str | None) -> None:
        theme, last = current_theme(), self.columnCount() - 1
        self._bars.edge_ratio = max([2.0, *(each.high or 0 for each in tune.candidates)])
        self._set_titles(present.titles(tune))
        scrolled = self.verticalScrollBar().value()
        with QSignalBlocker(self):
            self.clear()
            original = self.add_row(*_with_bar(present.original_cells(tune)))
            original.setFlags(Qt.ItemFlag.ItemIsEnabled)
            for each in tune.ranked():
                item = self.add_row(*_with_bar(present.cells(tune, each)), name=each.id)
                item.setToolTip(last, plain_tooltip(present.explain(each)))
                if each.accepted and not present.is_flattered(tune, each):
                    item.setData(BAR_COLUMN, _SPAN, [each.speedup, each.low, each.high])
                else:
                    has_fault = each.outcome in ("rejected", "failed")
                    item.setForeground(last, QColor(theme.alert if has_fault else theme.muted))
                if each.id == tune.best:
                    for column in range(last + 1):
                        item.setFont(column, font(bold=True))
            self.choose(chosen)
        self.verticalScrollBar().setValue(scrolled)


def _with_bar(cells: list[str], text: str = "") -> list[str]:
    return [*cells[:BAR_COLUMN], text, *cells[BAR_COLUMN:]]
