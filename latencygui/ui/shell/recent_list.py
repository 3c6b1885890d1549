"""The first screen's list of what was open lately."""

from PySide6.QtCore import Qt, Signal
from PySide6.QtWidgets import QHeaderView, QSizePolicy, QTreeWidget, QTreeWidgetItem

from latencygui.ui.shell.recent import Recent, recent, unsaved
from latencygui.ui.widgets.basic import plain_tooltip

MOST_UNSAVED = 5


class RecentList(QTreeWidget):
    chosen = Signal(object)

    def __init__(self) -> None:
        super().__init__()
        self.entries: list[Recent] = []
        self.setAccessibleName("Recent models and recordings")
        self.setColumnCount(2)
        self.setHeaderHidden(True)
        self.setRootIsDecorated(False)
        self.setTextElideMode(Qt.TextElideMode.ElideMiddle)
        self.header().setSectionResizeMode(QHeaderView.ResizeMode.Stretch)
        self.setMinimumHeight(self.fontMetrics().height() * 3)
        self.setSizePolicy(QSizePolicy.Policy.Expanding, QSizePolicy.Policy.Ignored)
        self.itemActivated.connect(self._choose)

    def reload(self) -> None:
        self.clear()
        self.entries = [*recent(), *unsaved()[:MOST_UNSAVED]]
        for entry in self.entries:
            item = QTreeWidgetItem(self, [entry.title, entry.place])
            item.setDisabled(entry.is_missing)
            for column in (0, 1):
                item.setToolTip(column, plain_tooltip(entry.source))

    def _choose(self, item: QTreeWidgetItem) -> None:
        self.chosen.emit(self.entries[self.indexOfTopLevelItem(item)])
