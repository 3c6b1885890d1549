"""Lists the unsaved recordings with their sizes, to open or to delete."""

from collections.abc import Callable
from pathlib import Path

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QAbstractItemView, QDialog, QWidget

from latencygui.records.errors import Failure
from latencygui.storage.unsaved import (
    delete_unsaved,
    describe_unsaved,
    recording_title,
    unsaved_sizes,
)
from latencygui.text.wording import byte_size, count
from latencygui.ui.dialogs.files import confirm
from latencygui.ui.widgets.basic import STRETCH, Label, button, column, row
from latencygui.ui.widgets.tables import PlainTable


class UnsavedDialog(QDialog):
    def __init__(self, parent: QWidget, open_recording: Callable[[str], object]) -> None:
        super().__init__(parent)
        self.setWindowTitle("Unsaved recordings")
        self.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        self._open_recording = open_recording
        self._paths: list[Path] = []
        self.total, self.problem = Label(wrap=True), Label(role="alert", wrap=True)
        self.table = PlainTable(("Recording", "Size"), figures=(1,))
        self.table.setSelectionMode(QAbstractItemView.SelectionMode.ExtendedSelection)
        self.table.itemSelectionChanged.connect(self._enable_buttons)
        self.table.itemActivated.connect(self._open_selected)
        self.view = button("Open", self._open_selected)
        self.delete = button("Delete…", self._ask_to_delete)
        select_all, close = button("Select all", self.table.selectAll), button("Close", self.reject)
        buttons = row(select_all, self.delete, STRETCH, self.view, close)
        self.setLayout(column(self.total, self.table, self.problem, buttons, spacing=10, margin=12))
        self.resize(self.fontMetrics().height() * 34, self.fontMetrics().height() * 24)
        self._reload("")

    def _reload(self, problem: str) -> None:
        self.table.clear()
        sizes = unsaved_sizes()
        self._paths = list(sizes)
        for path, size in sizes.items():
            self.table.add_row(recording_title(path), byte_size(size))
        self.total.setText(describe_unsaved())
        self.problem.setText(problem)
        self.problem.setVisible(bool(problem))
        self._enable_buttons()

    def _selected(self) -> list[Path]:
        return [self._paths[index.row()] for index in self.table.selectionModel().selectedRows()]

    def _enable_buttons(self) -> None:
        self.view.setEnabled(len(self._selected()) == 1)
        self.delete.setEnabled(bool(self._selected()))

    def _open_selected(self) -> None:
        if selected := self._selected():
            self._open_recording(str(selected[0]))
            self.accept()

    def _ask_to_delete(self) -> None:
        selected = self._selected()
        question = f"Delete {count(len(selected), 'recording')} for good, with any names and notes?"
        confirm(self, question, "Delete", lambda: self._delete(selected))

    def _delete(self, paths: list[Path]) -> None:
        problem = ""
        for path in paths:
            try:
                delete_unsaved(path)
            except Failure as failure:
                problem = failure.text
        self._reload(problem)
