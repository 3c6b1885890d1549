"""Shows a flat table of text, whose rows may be chosen by name."""

from collections.abc import Sequence

from PySide6.QtCore import QModelIndex, QPersistentModelIndex, Qt
from PySide6.QtWidgets import QFrame, QHeaderView, QTreeWidget, QTreeWidgetItem

from latencygui.ui.widgets.basic import plain_tooltip

Index = QModelIndex | QPersistentModelIndex
_NAME = Qt.ItemDataRole.UserRole
_RIGHT = Qt.AlignmentFlag.AlignRight | Qt.AlignmentFlag.AlignVCenter


class PlainTable(QTreeWidget):
    def __init__(self, titles: Sequence[str], figures: Sequence[int]) -> None:
        """Aligns the columns in `figures` right, and gives the first column the spare room."""
        super().__init__()
        self.set_columns(titles, figures)
        self.setAccessibleName(titles[0])
        self.setRootIsDecorated(False)
        self.setFrameShape(QFrame.Shape.NoFrame)
        self.setStyleSheet("QTreeView::item, QHeaderView::section { padding: 1px 6px; }")
        self.header().setStretchLastSection(False)
        self.header().setSectionResizeMode(QHeaderView.ResizeMode.ResizeToContents)
        self.header().setSectionResizeMode(0, QHeaderView.ResizeMode.Stretch)

    def set_columns(self, titles: Sequence[str], figures: Sequence[int]) -> None:
        self._figures = figures
        self.setHeaderItem(QTreeWidgetItem(list(titles)))
        for column in figures:
            self.headerItem().setTextAlignment(column, _RIGHT)

    @property
    def chosen(self) -> str | None:
        item = self.currentItem()
        return item.data(0, _NAME) if item else None

    def choose(self, name: str | None) -> None:
        for index in range(self.topLevelItemCount()):
            item = self.topLevelItem(index)
            if item and name is not None and item.data(0, _NAME) == name:
                self.setCurrentItem(item)

    def add_row(self, *cells: str, name: str | None = None) -> QTreeWidgetItem:
        item = QTreeWidgetItem(self, list(cells))
        item.setData(0, _NAME, name)
        item.setToolTip(0, plain_tooltip(cells[0]))
        for column in self._figures:
            item.setTextAlignment(column, _RIGHT)
        return item
