"""Lists the remedies and the slowest imports."""

from collections.abc import Sequence

from PySide6.QtCore import QSignalBlocker, Qt
from PySide6.QtGui import QColor
from PySide6.QtWidgets import QTreeWidget

from latencygui.probes.coldstart import present as words
from latencygui.probes.coldstart.result import ColdStart, ImportTime
from latencygui.text.wording import duration
from latencygui.ui.theme import current_theme, font
from latencygui.ui.widgets.tables import PlainTable

USUAL = "usual"


class ImportsTable(PlainTable):
    def __init__(self) -> None:
        super().__init__(("Package", "Own time", "During"), figures=(1,))
        self.setSelectionMode(QTreeWidget.SelectionMode.NoSelection)
        self.headerItem().setToolTip(1, "Without the other packages it imports; in one process.")

    def show_imports(self, imports: Sequence[ImportTime]) -> None:
        self.clear()
        for each in imports:
            self.add_row(each.name, duration(each.ms), each.phase)


class RemediesTable(PlainTable):
    def __init__(self) -> None:
        super().__init__(words.REMEDY_COLUMNS, figures=(1, 2))

    def show_remedies(self, data: ColdStart, chosen: str) -> None:
        theme = current_theme()
        colours = {"saves": theme.truth, "wrong": theme.alert, "failed": theme.alert}
        with QSignalBlocker(self):
            self.clear()
            usual = self.add_row("None: the usual loader", name=USUAL)
            for each in data.remedies:
                item = self.add_row(*words.remedy_cells(each), name=each.id)
                if colour := colours.get(each.saving.verdict):
                    item.setForeground(4, QColor(colour))
                    item.setFont(4, font(bold=True))
            for skipped in data.not_applicable:
                title = words.remedy_title(skipped.id)
                item = self.add_row(f"{title}: not applicable. {skipped.reason}")
                item.setFirstColumnSpanned(True)
                item.setFlags(Qt.ItemFlag.NoItemFlags)
                item.setForeground(0, QColor(theme.muted))
            self.setCurrentItem(usual)
            self.choose(chosen)
