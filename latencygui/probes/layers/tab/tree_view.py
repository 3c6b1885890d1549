"""A sortable, searchable view of rows that may have parents."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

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
from PySide6.QtWidgets import QHeaderView, QStyledItemDelegate, QStyleOptionViewItem, QTreeView

from latencygui.probes.layers.present import Data
from latencygui.ui.widgets.basic import plain_tooltip

Index = QModelIndex | QPersistentModelIndex
Role = Qt.ItemDataRole
SORT_ROLE, SEARCH_ROLE = Role.UserRole, Role.UserRole + 1
NO_INDEX = QModelIndex()
FITS_UNFOLDED = 30


class Column(NamedTuple):
    title: str
    text: Callable[[Data], str]
    sort_key: str
    widest: str = ""  # sets the width; with none, the column takes the spare room
    meaning: str = ""
    is_figure: bool = True


class _Rows(QAbstractItemModel):
    """Makes a cell's text only when it is shown, so that ten thousand layers open at once."""

    def __init__(self, columns: Sequence[Column], parent: QObject) -> None:
        super().__init__(parent)
        self._columns = columns
        self.replace([])

    def replace(self, rows: Sequence[Data]) -> None:
        self.beginResetModel()
        self._rows, self._places = rows, []
        self._children: dict[int | None, list[int]] = defaultdict(list)
        for number, row in enumerate(rows):
            siblings = self._children[row.get("parent")]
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
        number = self._rows[index.internalId()].get("parent") if index.isValid() else None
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
            return plain_tooltip(row.get("path", "") * (not index.column()) or column.text(row))
        if role == SORT_ROLE:
            value = row[column.sort_key]
            return value if isinstance(value, str) else float(value or 0)
        if role == SEARCH_ROLE:
            return f"{row.get('path', '')} {row.get('type', '')}"
        return None


def _alignment(column: Column) -> Qt.AlignmentFlag:
    side = Qt.AlignmentFlag.AlignRight if column.is_figure else Qt.AlignmentFlag.AlignLeft
    return side | Qt.AlignmentFlag.AlignVCenter


class _Roomy(QStyledItemDelegate):
    def sizeHint(self, option: QStyleOptionViewItem, index: Index) -> QSize:
        return super().sizeHint(option, index) + QSize(0, 4)


class TreeView(QTreeView):
    picked = Signal(int)

    def __init__(self, name: str, columns: Sequence[Column], is_flat: bool = True) -> None:
        super().__init__()
        self.setAccessibleName(name)
        self._rows = _Rows(columns, self)
        self._shown = QSortFilterProxyModel(self)
        self._shown.setSourceModel(self._rows)
        self._shown.setSortRole(SORT_ROLE)
        self._shown.setFilterRole(SEARCH_ROLE)
        self._shown.setFilterCaseSensitivity(Qt.CaseSensitivity.CaseInsensitive)
        self._shown.setRecursiveFilteringEnabled(True)
        self.setModel(self._shown)
        self.setUniformRowHeights(True)
        self.setAlternatingRowColors(True)
        self.setRootIsDecorated(not is_flat)
        self.setIndentation(14)
        self.setItemDelegate(_Roomy(self))
        header = self.header()
        header.setStretchLastSection(False)
        header.setSortIndicator(-1, Qt.SortOrder.AscendingOrder)
        header.setSortIndicatorClearable(True)
        self.setSortingEnabled(True)
        for number, column in enumerate(columns):
            if column.widest:
                self.setColumnWidth(
                    number, self.fontMetrics().horizontalAdvance(column.widest) + 18
                )
            else:
                header.setSectionResizeMode(number, QHeaderView.ResizeMode.Stretch)

    def show_rows(self, rows: Sequence[Data]) -> None:
        self._rows.replace(rows)
        if len(rows) <= FITS_UNFOLDED:
            self.expandAll()
        else:
            self.expandToDepth(0)

    def search(self, text: str) -> None:
        self._shown.setFilterFixedString(text)
        if text:
            self.expandAll()

    def pick(self, number: int) -> None:
        self.setCurrentIndex(self._shown.mapFromSource(self._rows.index_of(number)))

    def currentChanged(self, current: Index, previous: Index) -> None:
        super().currentChanged(current, previous)
        if current.isValid():
            self.picked.emit(self._shown.mapToSource(current).internalId())
