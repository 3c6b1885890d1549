"""Asks which class in which .py file, or which library's model, is to be loaded."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from PySide6.QtCore import Signal
from PySide6.QtWidgets import QComboBox, QLineEdit, QListWidget, QWidget

from latencygui.records.errors import Failure
from latencygui.ui.dialogs.base import Dialog
from latencygui.ui.dialogs.files import ask_to_open
from latencygui.ui.dialogs.source_classes import Definition, list_definitions
from latencygui.ui.theme import font
from latencygui.ui.widgets.basic import ElidedLabel, Label, button, captioned, column, row

MOST_SETTINGS = 24


class ArchitectureDialog(Dialog):
    chosen = Signal(str)  # It carries the answer as --arch takes it.

    def __init__(
        self, parent: QWidget, wanted_class: str | None = None, library_models: Sequence[str] = ()
    ) -> None:
        super().__init__(parent, "Choose the model's code")
        self._wanted_class = (wanted_class or "").rpartition(".")[2]
        self._path: Path | None = None
        self._definitions: list[Definition] = []
        self._stored: Mapping[str, str] = {}
        self._prefilled = ""
        self.stored = Label(role="muted", wrap=True)
        self.file = ElidedLabel("No file chosen", "muted")
        self.browse = button("Choose a .py file…", self._browse)
        self.classes = QListWidget()
        self.classes.setFont(font(0.95, mono=True))
        self.classes.setAccessibleName("Classes and functions in the file")
        self.arguments = QLineEdit()
        self.problem = Label(role="alert", wrap=True)
        self.library = QComboBox()
        self.library.setEditable(True)
        self.library.addItems(list(dict.fromkeys(library_models)))
        self.library.setCurrentIndex(-1)
        self.library.setToolTip("torchvision:NAME or timm:NAME")
        self.load = self.add_accept_button("Load")
        library_row = QWidget()
        caption, _ = captioned("Or a library's model", self.library)
        library_row.setLayout(row(caption, (self.library, 1)))
        self.model_page = QWidget()
        self.model_page.setLayout(
            column(
                row(self.browse, (self.file, 1)),
                self.classes,
                row(*captioned("Arguments", self.arguments)),
                self.stored,
                library_row,
                self.problem,
                Label("The list is read without running the file. Load runs it.", "muted"),
                spacing=8,
            )
        )
        self.content = column(self.model_page, self.buttons, spacing=8, margin=14)
        self.setLayout(self.content)
        self.stored.hide()
        library_row.setVisible(bool(library_models))
        self.resize(self.fontMetrics().height() * 38, self.fontMetrics().height() * 24)
        self.classes.currentRowChanged.connect(self._class_picked)
        self.classes.itemActivated.connect(self.accept)
        self.library.editTextChanged.connect(self._show_readiness)
        self.accepted.connect(lambda: self.chosen.emit(self.answer()))
        self._show_readiness()

    def show_stored(self, arguments: Mapping[str, str], settings: Sequence[str]) -> None:
        """Shows a checkpoint's `settings`, and fills in those of its `arguments` that match."""
        self._stored = arguments
        more = f" and {len(settings) - MOST_SETTINGS} more" if settings[MOST_SETTINGS:] else ""
        self.stored.setText(f"The checkpoint says {', '.join(settings[:MOST_SETTINGS])}{more}.")
        self.stored.setVisible(bool(settings))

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
        names, wanted = [each.name for each in self._definitions], name or self._wanted_class
        self.arguments.setText(arguments)
        self.classes.setCurrentRow(names.index(wanted) if wanted in names else 0)
        self._show_readiness()

    def answer(self) -> str:
        if library := self.library.currentText().strip():
            return library
        if self.classes.currentRow() < 0:
            return ""
        arguments = self.arguments.text().strip()
        if arguments == self._prefilled:  # The loader takes them from each version of the file.
            arguments = ""
        name = self._definitions[self.classes.currentRow()].name
        return f"{self._path}:{name}" + (f"({arguments})" if arguments else "")

    def _browse(self) -> None:
        ask_to_open(self, "The file that defines the model", "Python (*.py)", self.set_file)

    def _class_picked(self, index: int) -> None:
        if index >= 0:
            self.library.setCurrentIndex(-1)
            definition, earlier = self._definitions[index], self._prefilled
            matching = (name for name in definition.keywords if name in self._stored)
            self._prefilled = ", ".join(f"{name}={self._stored[name]}" for name in matching)
            if self.arguments.text() in ("", earlier):
                self.arguments.setText(self._prefilled)
            needed = definition.needs_arguments
            self.arguments.setPlaceholderText(
                "Needed, such as classes=21" if needed else "Optional"
            )

    def _show_readiness(self) -> None:
        self.load.setEnabled(bool(self.answer()))
        self.problem.setVisible(bool(self.problem.text()))
