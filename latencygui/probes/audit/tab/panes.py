"""Shows the table of timers, and the panes of code beside it."""

from collections.abc import Sequence

from PySide6.QtCore import Qt
from PySide6.QtGui import QColor, QTextCursor, QTextFormat
from PySide6.QtWidgets import QHeaderView, QTableWidget, QTableWidgetItem, QTextEdit

from latencygui.probes.audit import present as words
from latencygui.probes.audit.result import Timer
from latencygui.text.wording import duration
from latencygui.ui.theme import current_theme, font, tinted
from latencygui.ui.widgets.basic import plain_tooltip
from latencygui.ui.widgets.code_view import CodeView

# Each column has a title and a width in digits, where 0 takes the rest.
COLUMNS = (("Verdict", 12), ("Lines", 0), ("Readings", 10), ("Stopwatch", 11), ("True cost", 11))
FIRST_FIGURE, STOPWATCH = 2, 3
SIGNS = {"too-low": "▼", "too-high": "▲", "unknown": "?", "sound": "✓"}


class TimerTable(QTableWidget):
    def __init__(self) -> None:
        super().__init__(0, len(COLUMNS))
        self.setAccessibleName("Timers")
        self.setEditTriggers(QTableWidget.EditTrigger.NoEditTriggers)
        self.setSelectionBehavior(QTableWidget.SelectionBehavior.SelectRows)
        self.setSelectionMode(QTableWidget.SelectionMode.SingleSelection)
        self.setTabKeyNavigation(False)
        self.setWordWrap(False)
        self.setShowGrid(False)
        self.verticalHeader().hide()
        self.verticalHeader().setDefaultSectionSize(self.fontMetrics().height() + 8)
        header, digit = self.horizontalHeader(), self.fontMetrics().horizontalAdvance("0")
        header.setHighlightSections(False)
        for index, (title, width) in enumerate(COLUMNS):
            self.setHorizontalHeaderItem(index, _item(title, index))
            if width:
                header.resizeSection(index, width * digit)
            else:
                header.setSectionResizeMode(index, QHeaderView.ResizeMode.Stretch)

    def show_timers(self, timers: Sequence[Timer]) -> None:
        theme = current_theme()
        colours = {"sound": theme.truth, "unknown": theme.muted}
        self.setRowCount(len(timers))
        for row, timer in enumerate(timers):
            verdict = timer.verdict
            texts = (
                f"{SIGNS[verdict]} {words.VERDICTS[verdict]}",
                words.location(timer),
                f"{timer.count:,}",
                words.stopwatch(timer),
                duration(timer.true_ms),
            )
            items = [_item(text, index) for index, text in enumerate(texts)]
            items[0].setForeground(QColor(colours.get(verdict, theme.alert)))
            items[0].setFont(font(bold=True))
            items[1].setToolTip(plain_tooltip(f"{texts[1]} ({timer.file})"))
            for index, item in enumerate(items):
                self.setItem(row, index, item)
        self.resizeColumnToContents(STOPWATCH)


def _item(text: str, column: int) -> QTableWidgetItem:
    item = QTableWidgetItem(text)
    side = Qt.AlignmentFlag.AlignRight if column >= FIRST_FIGURE else Qt.AlignmentFlag.AlignLeft
    item.setTextAlignment(side | Qt.AlignmentFlag.AlignVCenter)
    return item


class CodePane(CodeView):
    def __init__(self, name: str, follows_end: bool = False) -> None:
        super().__init__(name)
        self._follows_end = follows_end
        self.setFont(font(0.88, mono=True))
        self.setTabStopDistance(4 * self.fontMetrics().horizontalAdvance(" "))

    def show_lines(self, lines: Sequence[tuple[str, str | None]]) -> None:
        """Shows each line, shaded in its colour. A live update keeps the reader's place."""
        self.follow_text("\n".join(line for line, _ in lines), self._follows_end)
        shaded = [
            self._shade_in(index, colour) for index, (_, colour) in enumerate(lines) if colour
        ]
        self.setExtraSelections(shaded)

    def _shade_in(self, line: int, colour: str) -> QTextEdit.ExtraSelection:
        selection = QTextEdit.ExtraSelection()
        selection.cursor = QTextCursor(self.document().findBlockByNumber(line))
        selection.format.setBackground(tinted(colour, 0.18))
        selection.format.setProperty(QTextFormat.Property.FullWidthSelection, True)
        return selection
