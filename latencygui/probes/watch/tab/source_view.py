"""Shows the user's source with a bar on each line, and opens a line's function or its menu."""

from collections.abc import Mapping

from PySide6.QtCore import QPoint, Qt, QTimer, Signal
from PySide6.QtGui import QContextMenuEvent, QKeyEvent, QMouseEvent, QResizeEvent
from PySide6.QtWidgets import QFrame, QHeaderView, QTableView

from latencygui.probes.watch.own_time import weight_ms, with_own_times
from latencygui.probes.watch.result import Statement, Watch
from latencygui.probes.watch.tab.one_pass import OnePass
from latencygui.probes.watch.tab.source_rows import Outline, Row
from latencygui.probes.watch.tab.source_table import COST, HOST, SOURCE, SourceDelegate, SourceModel
from latencygui.records.script import LineFinding


class SourceView(QTableView):
    menu_wanted = Signal(Statement, QPoint)
    finding_wanted = Signal(LineFinding)
    length_changed = Signal()

    def __init__(self) -> None:
        super().__init__()
        self.source = SourceModel(self)
        self.delegate = SourceDelegate(self, self.source)
        self._outline = Outline()
        self._has_scrolled = False
        self._watch: Watch | None = None
        self._bands: Mapping[int, int] = {}
        self.setModel(self.source)
        self.setItemDelegate(self.delegate)
        self.setAccessibleName("The source, with the time of each line")
        self.setAccessibleDescription("Right and left open and close a call. Return measures it.")
        self.setSelectionBehavior(QTableView.SelectionBehavior.SelectRows)
        self.setSelectionMode(QTableView.SelectionMode.SingleSelection)
        self.setFrameShape(QFrame.Shape.NoFrame)
        self.setTabKeyNavigation(False)
        self.setShowGrid(False)
        self.verticalHeader().hide()
        self.verticalHeader().setMinimumSectionSize(1)
        self.verticalHeader().setDefaultSectionSize(self.fontMetrics().height() + 3)
        header = self.horizontalHeader()
        header.setHighlightSections(False)
        header.setSectionsClickable(False)
        header.setDefaultAlignment(Qt.AlignmentFlag.AlignLeft | Qt.AlignmentFlag.AlignVCenter)
        header.setSectionResizeMode(SOURCE, QHeaderView.ResizeMode.Stretch)

    @property
    def current_row(self) -> Row | None:
        index = self.currentIndex()
        return self.source.rows[index.row()] if index.isValid() else None

    @property
    def is_short(self) -> bool | None:
        """Tells whether only the main lines show. It is None if the source was never long."""
        return self._outline.is_short

    def flip_length(self) -> None:
        self._outline.is_short = not self._outline.is_short
        self._lay_out_rows()
        self.length_changed.emit()
        self._scroll_to_heaviest()

    def forget_outline(self) -> None:
        self._outline, self._has_scrolled = Outline(), False

    def show_watch(self, watch: Watch, bands: Mapping[int, int], has_queue: bool) -> None:
        """Shows the means. Without a queue the host's clock is the cost, and needs no column."""
        self._watch, self._bands = watch, bands
        if has_queue == self.isColumnHidden(HOST):
            self.setColumnHidden(HOST, not has_queue)
            self._fit_columns()
        self._lay_out_rows()
        self.length_changed.emit()
        if watch.steady_passes and not self._has_scrolled:
            self._has_scrolled = True
            QTimer.singleShot(0, self, self._scroll_to_heaviest)  # By then it has its size.

    def _scroll_to_heaviest(self) -> None:
        """Brings the line into view that takes the most by itself."""
        statements = self._watch.statements if self._watch else ()
        shown = {row.statement.span: n for n, row in enumerate(self.source.rows) if row.statement}
        if own := [each for each in with_own_times(statements) if each.span in shown]:
            index = self.source.index(shown[max(own, key=weight_ms).span], SOURCE)
            if not self.viewport().rect().contains(self.visualRect(index).center()):
                self.scrollTo(index, QTableView.ScrollHint.PositionAtCenter)

    def show_pass(self, one_pass: OnePass | None) -> None:
        """Shows one pass's figures on the lines, or with None the means again."""
        self.source.one_pass = one_pass
        if watch := self._watch:
            self._lay_out_rows()
            culprit = one_pass.culprit if one_pass else None
            self._reveal(next((each for each in watch.statements if each.span == culprit), None))

    def go_to(self, file: str, line: int) -> None:
        statements = self._watch.statements if self._watch else ()
        matches = (s for s in statements if s.file == file and s.line <= line <= s.last_line)
        if (number := self._reveal(next(matches, None))) is not None:
            self.selectRow(number)

    def _reveal(self, statement: Statement | None) -> int | None:
        if not (statement and self._watch):
            return None
        self._outline.reveal(self._watch, statement)
        self._lay_out_rows()
        for number, row in enumerate(self.source.rows):
            if row.statement is statement:
                self.scrollTo(self.source.index(number, SOURCE))
                return number
        return None

    def _lay_out_rows(self) -> None:
        """Makes the rows afresh, and keeps the reader's place and line."""
        assert self._watch
        watch, model, one_pass = self._watch, self.source, self.source.one_pass
        whole = (
            (one_pass.cost_ms, one_pass.host_ms)
            if one_pass
            else (watch.pass_ms, watch.pass_host_ms)
        )
        model.longest_ms = max((ms for ms in whole if ms and ms > 0), default=1.0)
        rows = self._outline.rows(watch, self._bands)
        keys, old_keys = [row.key for row in rows], [row.key for row in model.rows]
        if keys == old_keys:
            model.rows = rows
            self.viewport().update()
            return
        current, top = self.current_row, self.verticalScrollBar().value()
        model.beginResetModel()
        model.rows = rows
        model.endResetModel()
        if current and current.key in keys:
            self.selectRow(keys.index(current.key))
        self.updateGeometries()
        if top < len(old_keys) and old_keys[top] in keys:
            self.verticalScrollBar().setValue(keys.index(old_keys[top]) if top else 0)

    def _fit_columns(self) -> None:
        share = 0.3 if self.isColumnHidden(HOST) else 0.19
        least = self.fontMetrics().horizontalAdvance("0") * 11
        for column in (COST, HOST):
            self.setColumnWidth(column, max(least, int(self.width() * share)))

    def resizeEvent(self, event: QResizeEvent) -> None:
        super().resizeEvent(event)
        self._fit_columns()

    def _flip(self, row: Row) -> None:
        if row.is_open is not None:
            self._outline.flip(row)
            self._lay_out_rows()

    def _ask_for_menu(self) -> None:
        if (row := self.current_row) and row.statement:
            cell = self.visualRect(self.currentIndex().siblingAtColumn(SOURCE))
            corner = self.delegate.chip_area(cell).bottomLeft()
            self.menu_wanted.emit(row.statement, self.viewport().mapToGlobal(corner))

    def mouseReleaseEvent(self, event: QMouseEvent) -> None:
        super().mouseReleaseEvent(event)
        point = event.position().toPoint()
        index = self.indexAt(point)
        if event.button() != Qt.MouseButton.LeftButton or not index.isValid():
            return
        row = self.source.rows[index.row()]
        chip = self.delegate.chip_area(self.visualRect(index.siblingAtColumn(SOURCE)))
        if row.finding:
            self.finding_wanted.emit(row.finding)
        elif (
            row.statement
            and row.statement.calls_model
            and (row.is_open is None or chip.contains(point))
        ):
            self._ask_for_menu()
        else:
            self._flip(row)

    def contextMenuEvent(self, event: QContextMenuEvent) -> None:
        if event.reason() != QContextMenuEvent.Reason.Mouse:
            self._ask_for_menu()
        elif (number := self.rowAt(event.y())) >= 0 and (
            statement := self.source.rows[number].statement
        ):
            self.menu_wanted.emit(statement, event.globalPos())

    def keyPressEvent(self, event: QKeyEvent) -> None:
        key, row = event.key(), self.current_row
        if row and key in (Qt.Key.Key_Left, Qt.Key.Key_Right):
            if row.is_open == (key == Qt.Key.Key_Left):
                self._flip(row)
        elif row and key in (Qt.Key.Key_Return, Qt.Key.Key_Enter):
            if row.finding:
                self.finding_wanted.emit(row.finding)
            self._ask_for_menu()
        else:
            super().keyPressEvent(event)

    def keyboardSearch(self, search: str) -> None:
        """Does nothing, since digits are shortcuts here."""
