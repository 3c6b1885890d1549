"""Shows two recordings of a script line by line."""

from PySide6.QtCore import QSignalBlocker
from PySide6.QtGui import QColor
from PySide6.QtWidgets import QComboBox, QHeaderView, QWidget

from latencygui.probes.compare.result import CompareResult
from latencygui.probes.compare.scripts import wording
from latencygui.ui.theme import current_theme, font, tinted
from latencygui.ui.widgets.basic import Label, captioned, column, keep_units, plain_tooltip, row
from latencygui.ui.widgets.tables import PlainTable

MOST_ROWS = 300
CHANGE, CODE = 2, 5  # columns


class LinesPage(QWidget):
    def __init__(self) -> None:
        super().__init__()
        self.data: CompareResult | None = None
        self.against = QComboBox()
        self.against.setSizeAdjustPolicy(
            QComboBox.SizeAdjustPolicy.AdjustToMinimumContentsLengthWithIcon
        )
        self.against.currentIndexChanged.connect(lambda: self._fill())
        self.sentence = Label(wrap=True)
        self.table = PlainTable(wording.titles("Side 1", "Side 2"), wording.FIGURES)
        self.table.setAccessibleName("Each line's cost on both sides")
        self.table.header().setSectionResizeMode(0, QHeaderView.ResizeMode.ResizeToContents)
        self.table.header().setSectionResizeMode(CODE, QHeaderView.ResizeMode.Stretch)
        self.legend = Label(role="muted", scale=0.92, wrap=True)
        self._choice = QWidget()
        self._choice.setLayout(row(captioned("Side 1 against", self.against)[0], (self.against, 1)))
        self.setLayout(column(self._choice, self.sentence, (self.table, 1), self.legend, margin=4))

    def show_data(self, data: CompareResult | None) -> None:
        self.data, later = data, data.sides[1:] if data else ()
        with QSignalBlocker(self.against):
            chosen = self.against.currentIndex()
            self.against.clear()
            self.against.addItems([f"{n}: {side.name}" for n, side in enumerate(later, 2)])
            self.against.setCurrentIndex(chosen if 0 <= chosen < len(later) else 0)
        self._choice.setVisible(len(later) > 1)
        self._fill()

    def _fill(self) -> None:
        self.table.clear()
        if self.data is None:
            return
        index, theme = self.against.currentIndex(), current_theme()
        side, comparison = self.data.later_sides[index]
        sentence = wording.line_sentence(self.data.sides[0], side, comparison)
        self.sentence.setText(keep_units(sentence))
        self.table.headerItem().setText(1, f"Side {index + 2}")
        rows = wording.notable_rows(comparison, MOST_ROWS)
        self.legend.setText(wording.legend(len(comparison.lines) - len(rows)) if rows else "")
        for each in rows:
            item, own = self.table.add_row(*each.cells()), each.change
            before = f"Side 1, line {own.first_line}: {own.first_source}"
            now = f"Side {index + 2}, line {own.line}: {own.source}"
            tip = "\n".join(
                text for text, line in ((before, own.first_line), (now, own.line)) if line
            )
            item.setFont(CHANGE, font(bold=True))
            for number in range(self.table.columnCount()):
                item.setToolTip(number, plain_tooltip(tip))
                if each.is_accounting:
                    item.setBackground(number, tinted(theme.stopwatch, 0.18))
                elif own.verdict == "inconclusive":
                    item.setForeground(number, QColor(theme.muted))
            if each.is_accounting:
                self.table.scrollToItem(item)
