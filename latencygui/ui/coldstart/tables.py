"""The remedies, and the slowest imports."""

from __future__ import annotations

from collections.abc import Sequence

from PySide6.QtCore import QSignalBlocker, Qt
from PySide6.QtGui import QColor
from PySide6.QtWidgets import QFrame, QHeaderView, QTreeWidget, QTreeWidgetItem

from latencygui.analysis import coldstart as words
from latencygui.analysis.coldstart import Entry
from latencygui.records.wording import UNKNOWN, duration
from latencygui.ui.theme import current_theme, font
from latencygui.ui.widgets import plain_tooltip

USUAL = "usual"
_ID = Qt.ItemDataRole.UserRole
_RIGHT = Qt.AlignmentFlag.AlignRight | Qt.AlignmentFlag.AlignVCenter


class _Table(QTreeWidget):
    def __init__(self, titles: Sequence[str], figures: Sequence[int]) -> None:
        super().__init__()
        self._figures = figures
        self.setHeaderLabels(list(titles))
        self.setAccessibleName(titles[0])
        self.setRootIsDecorated(False)
        self.setFrameShape(QFrame.Shape.NoFrame)
        self.setStyleSheet("QTreeView::item, QHeaderView::section { padding: 1px 6px; }")
        self.header().setStretchLastSection(False)
        self.header().setSectionResizeMode(QHeaderView.ResizeMode.ResizeToContents)
        self.header().setSectionResizeMode(0, QHeaderView.ResizeMode.Stretch)
        for column in figures:
            self.headerItem().setTextAlignment(column, _RIGHT)

    def _add(self, *cells: str) -> QTreeWidgetItem:
        item = QTreeWidgetItem(self, list(cells))
        item.setToolTip(0, plain_tooltip(cells[0]))
        for column in self._figures:
            item.setTextAlignment(column, _RIGHT)
        return item


class ImportsTable(_Table):
    def __init__(self) -> None:
        super().__init__(("Slowest imports", "Own time", "During"), figures=(1,))
        self.setSelectionMode(QTreeWidget.SelectionMode.NoSelection)
        self.headerItem().setToolTip(1, "Without the other packages it imports; in one process.")

    def show_imports(self, imports: Sequence[Entry]) -> None:
        self.clear()
        for each in imports:
            self._add(each["name"], duration(each["ms"]), each["phase"])


class RemediesTable(_Table):
    def __init__(self) -> None:
        titles = ("Remedy", "Saved, 95% interval", "Only moved", "Outputs", "Verdict")
        super().__init__(titles, figures=(1, 2))

    @property
    def chosen(self) -> str:
        item = self.currentItem()
        return str(item.data(0, _ID)) if item else USUAL

    def choose(self, name: str) -> None:
        for index in range(self.topLevelItemCount()):
            item = self.topLevelItem(index)
            if item and item.data(0, _ID) == name:
                self.setCurrentItem(item)

    def show_remedies(self, data: Entry, chosen: str) -> None:
        theme = current_theme()
        colours = {"saves": theme.truth, "wrong": theme.alert, "failed": theme.alert}
        with QSignalBlocker(self):
            self.clear()
            usual = self._add("None: the usual loader")
            usual.setData(0, _ID, USUAL)
            for each in data["remedies"]:
                figures = (words.saving(each), words.moved(each), words.outputs(each))
                verdict = words.VERDICTS.get(each["verdict"], UNKNOWN)
                item = self._add(words.title(each), *figures, verdict)
                item.setData(0, _ID, each["id"])
                if colour := colours.get(each["verdict"]):
                    item.setForeground(4, QColor(colour))
                    item.setFont(4, font(bold=True))
            for each in data["not_applicable"]:
                item = self._add(f"{words.title(each)}: not applicable. {each['reason']}")
                item.setFirstColumnSpanned(True)
                item.setFlags(Qt.ItemFlag.NoItemFlags)
                item.setForeground(0, QColor(theme.muted))
            self.setCurrentItem(usual)
            self.choose(chosen)
