"""Shows rows that may have parents, and lets the user sort and search them."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

from PySide6.QtCore import (
    QAbstractItemModel,
    QModelIndex,
    QObject,
    QPersistentModelIndex,
    QSize,
    QSortFilterProxyModel,
    Qt,
    Signal,
)
from PySide6.QtGui import QResizeEvent
from PySide6.QtWidgets import QStyledItemDelegate, QStyleOptionViewItem, QTreeView

from latencygui.ui.widgets.basic import plain_tooltip

T = TypeVar("T")
Index = QModelIndex | QPersistentModelIndex
Role = Qt.ItemDataRole
SORT_ROLE, SEARCH_ROLE = Role.UserRole, Role.UserRole + 1
NO_INDEX = QModelIndex()
MOST_UNFOLDED_ROWS = 30
LEAST_WIDE_DIGITS = 18


@dataclass(frozen=True)
class Column(Generic[T]):
    title: str
    text: Callable[[T], str]
    value: Callable[[T], str | float | None]  # to sort by and, if it is no figure, to search in
    widest: str = ""  # sets the width; with none, the column takes the spare room
    meaning: str = ""
    is_figure: bool = True


class _RowModel(QAbstractItemModel):
    """Makes a cell's text only when it is shown, so that ten thousand layers open at once."""

    def __init__(self, columns: Sequence[Column], parent: QObject) -> None:
        super().__init__(parent)
        self._columns = columns
        self.replace([], [])

    def replace(self, rows: Sequence[Any], parents: Sequence[int | None]) -> None:
        self.beginResetModel()
        self._rows, self._parents, self._places = rows, parents, []
        self._children: dict[int | None, list[int]] = defaultdict(list)
        for number, parent in enumerate(parents):
            siblings = self._children[parent]
            self._places.append(len(siblings))
            siblings.append(number)
        self.endResetModel()

    def index_of(self, number: int) -> QModelIndex:
        return self.createIndex(self._places[number], 0, number)

    def _below(self, parent: Index) -> list[int]:
        if parent.column() > 0:
            return []
        return self._children.get(parent.internalId() if parent.isValid() else None, [])

    def index(self, row: int, column: int, parent: Index = NO_INDEX) -> QModelIndex:
        below = self._below(parent)
        return self.createIndex(row, column, below[row]) if 0 <= row < len(below) else NO_INDEX

    def parent(self, index: Index = NO_INDEX) -> QModelIndex:  # type: ignore[override]
        number = self._parents[index.internalId()] if index.isValid() else None
        return NO_INDEX if number is None else self.index_of(number)

    def rowCount(self, parent: Index = NO_INDEX) -> int:
        return len(self._below(parent))

    def columnCount(self, parent: Index = NO_INDEX) -> int:
        return len(self._columns)

    def headerData(self, section: int, orientation: Qt.Orientation, role: int = 0) -> Any:
        column = self._columns[section]
        if role == Role.TextAlignmentRole:
            return _alignment(column)
        return {0: column.title, int(Role.ToolTipRole): column.meaning or None}.get(role)

    def data(self, index: Index, role: int = 0) -> Any:
        if not index.isValid():
            return None
        row, column = self._rows[index.internalId()], self._columns[index.column()]
        if role == Role.DisplayRole:
            return column.text(row)
        if role == Role.TextAlignmentRole:
            return _alignment(column)
        if role == Role.ToolTipRole and not column.is_figure:
            return plain_tooltip(column.text(row) if index.column() else str(column.value(row)))
        if role == SORT_ROLE:
            value = column.value(row)
            return value if isinstance(value, str) else float(value or 0)
        if role == SEARCH_ROLE:
            return " ".join(str(each.value(row)) for each in self._columns if not each.is_figure)
        return None


def _alignment(column: Column) -> Qt.AlignmentFlag:
    side = Qt.AlignmentFlag.AlignRight if column.is_figure else Qt.AlignmentFlag.AlignLeft
    return side | Qt.AlignmentFlag.AlignVCenter


class _TallerRows(QStyledItemDelegate):
    def sizeHint(self, option: QStyleOptionViewItem, index: Index) -> QSize:
        return super().sizeHint(option, index) + QSize(0, 4)


class TreeView(QTreeView, Generic[T]):
    picked = Signal(int)

    def __init__(self, name: str, columns: Sequence[Column[T]], is_flat: bool = True) -> None:
        super().__init__()
        self.setAccessibleName(name)
        self._rows = _RowModel(columns, self)
        self._sorted = QSortFilterProxyModel(self)
        self._sorted.setSourceModel(self._rows)
        self._sorted.setSortRole(SORT_ROLE)
        self._sorted.setFilterRole(SEARCH_ROLE)
        self._sorted.setFilterCaseSensitivity(Qt.CaseSensitivity.CaseInsensitive)
        self._sorted.setRecursiveFilteringEnabled(True)
        self.setModel(self._sorted)
        self.setUniformRowHeights(True)
        self.setAlternatingRowColors(True)
        self.setRootIsDecorated(not is_flat)
        self.setIndentation(14)
        self.setItemDelegate(_TallerRows(self))
        header = self.header()
        header.setStretchLastSection(False)
        header.setSortIndicator(-1, Qt.SortOrder.AscendingOrder)
        header.setSortIndicatorClearable(True)
        self.setSortingEnabled(True)
        for number, column in enumerate(columns):
            if column.widest:
                width = self.fontMetrics().horizontalAdvance(column.widest) + 18
                self.setColumnWidth(number, width)
        self._wide = next(number for number, column in enumerate(columns) if not column.widest)

    def resizeEvent(self, event: QResizeEvent) -> None:
        super().resizeEvent(event)
        self._fit_wide_column()

    def _fit_wide_column(self) -> None:
        """Gives it the spare room. If there is too little, the last columns scroll instead."""
        least = self.fontMetrics().horizontalAdvance("0") * LEAST_WIDE_DIGITS
        room = self.viewport().width()
        for number in range(self._rows.columnCount()):
            width = 0 if number == self._wide else self.columnWidth(number)
            if room - width < least:  # Half of a figure would read as another figure.
                break
            room -= width
        self.setColumnWidth(self._wide, max(least, room))

    def show_rows(self, rows: Sequence[T], parents: Sequence[int | None] = ()) -> None:
        self._rows.replace(rows, parents or [None] * len(rows))
        self._fit_wide_column()
        if len(rows) <= MOST_UNFOLDED_ROWS:
            self.expandAll()
        else:
            self.expandToDepth(0)

    def search(self, text: str) -> None:
        self._sorted.setFilterFixedString(text)
        if text:
            self.expandAll()

    def reveal(self, number: int) -> None:
        index = self._sorted.mapFromSource(self._rows.index_of(number))
        while (index := index.parent()).isValid():
            self.expand(index)

    def pick(self, number: int) -> None:
        self.setCurrentIndex(self._sorted.mapFromSource(self._rows.index_of(number)))

    def currentChanged(self, current: Index, previous: Index) -> None:
        super().currentChanged(current, previous)
        if current.isValid():
            self.picked.emit(self._sorted.mapToSource(current).internalId())
