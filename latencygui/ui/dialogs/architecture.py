"""Asks which class in which .py file, or which library model, something is."""

from collections.abc import Sequence
from pathlib import Path

from PySide6.QtCore import Qt, Signal
from PySide6.QtWidgets import (
    QComboBox,
    QDialog,
    QDialogButtonBox,
    QLineEdit,
    QListWidget,
    QWidget,
)

from latencygui.records.errors import Failure
from latencygui.ui.dialogs.files import ask_to_open
from latencygui.ui.dialogs.source_classes import Definition, list_definitions
from latencygui.ui.shell.start_page import torchvision_models
from latencygui.ui.theme import font
from latencygui.ui.widgets.basic import ElidedLabel, Label, button, captioned, column, row


class ArchitectureDialog(QDialog):
    chosen = Signal(str)  # as --arch takes it

    def __init__(
        self,
        parent: QWidget,
        wanted_class: str | None = None,
        candidates: Sequence[str] | None = None,
    ) -> None:
        """Without `candidates`, only a .py file will do."""
        super().__init__(parent)
        self.setWindowTitle("Choose the model's code")
        self.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        self._wanted = (wanted_class or "").rpartition(".")[2]
        self._path: Path | None = None
        self._definitions: list[Definition] = []
        self.file = ElidedLabel("No file chosen", "muted")
        self.browse = button("Choose a .py file…", self._browse)
        self.classes = QListWidget()
        self.classes.setFont(font(0.95, mono=True))
        self.classes.setAccessibleName("Classes and functions in the file")
        self.arguments = QLineEdit()
        self.problem = Label(role="alert", wrap=True)
        self.library = QComboBox()
        self.library.setEditable(True)
        names = [*(candidates or ()), *(f"torchvision:{m['name']}" for m in torchvision_models())]
        self.library.addItems(list(dict.fromkeys(names)))
        self.library.setCurrentIndex(-1)
        self.library.setToolTip("torchvision:NAME or timm:NAME")
        buttons = QDialogButtonBox(QDialogButtonBox.StandardButton.Cancel)
        self.load = buttons.addButton("Load", QDialogButtonBox.ButtonRole.AcceptRole)
        self.load.setDefault(True)
        buttons.accepted.connect(self.accept)
        buttons.rejected.connect(self.reject)
        library_row = QWidget()
        caption, _ = captioned("Or a library's model", self.library)
        library_row.setLayout(row(caption, (self.library, 1)))
        self.setLayout(
            column(
                row(self.browse, (self.file, 1)),
                self.classes,
                row(*captioned("Arguments", self.arguments)),
                library_row,
                self.problem,
                Label("The list is read without running the file. Load runs it.", "muted"),
                buttons,
                spacing=8,
                margin=14,
            )
        )
        library_row.setVisible(candidates is not None)
        self.resize(self.fontMetrics().height() * 38, self.fontMetrics().height() * 24)
        self.classes.currentRowChanged.connect(self._class_picked)
        self.classes.itemActivated.connect(self.accept)
        self.library.editTextChanged.connect(self._update)
        self.accepted.connect(lambda: self.chosen.emit(self.answer()))
        self._update()

    def set_file(self, path: Path, name: str = "", arguments: str = "") -> None:
        self._path, self._definitions = path, []
        self.file.setText(str(path))
        self.classes.clear()
        try:
            self._definitions = list_definitions(path)
            empty = "" if self._definitions else "This file defines no class or function."
            self.problem.setText(empty)
        except Failure as failure:
            self.problem.setText(failure.text)
        self.classes.addItems([f"{each.name}{each.signature}" for each in self._definitions])
        names, wanted = [each.name for each in self._definitions], name or self._wanted
        self.classes.setCurrentRow(names.index(wanted) if wanted in names else 0)
        self.arguments.setText(arguments)
        self._update()

    def answer(self) -> str:
        if library := self.library.currentText().strip():
            return library
        if self.classes.currentRow() < 0:
            return ""
        arguments = self.arguments.text().strip()
        name = self._definitions[self.classes.currentRow()].name
        return f"{self._path}:{name}" + (f"({arguments})" if arguments else "")

    def _browse(self) -> None:
        ask_to_open(self, "The file that defines the model", "Python (*.py)", self.set_file)

    def _class_picked(self, index: int) -> None:
        if index >= 0:
            self.library.setCurrentIndex(-1)
            needed = self._definitions[index].needs_arguments
            self.arguments.setPlaceholderText(
                "Needed, such as classes=21" if needed else "Optional"
            )

    def _update(self) -> None:
        self.load.setEnabled(bool(self.answer()))
        self.problem.setVisible(bool(self.problem.text()))
