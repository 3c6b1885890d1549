"""Asks for a file to open or save, and before a file is replaced or deleted."""

import os
from collections.abc import Callable
from pathlib import Path

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QFileDialog, QMessageBox, QWidget

from latencygui.records.place import chosen_here
from latencygui.ui.preferences import OPEN_FOLDER, SAVE_FOLDER, Preference

MODEL_FILTERS = (
    "Models, scripts and recordings (*.pt *.pth *.ckpt *.bin *.safetensors *.pt2 *.tar *.pkl "
    "*.onnx *.json *.py *.latency);;All files (*)"
)
SCRIPT_FILTERS = "Python scripts (*.py);;All files (*)"
TEXT_FILTERS = "Text (*.txt *.md);;All files (*)"
SOUND_FILTERS = "Sound (*.wav);;All files (*)"


def ask_to_open(
    parent: QWidget, title: str, filters: str, then: Callable[[Path], object]
) -> QFileDialog:
    def as_own(path: Path) -> None:
        then(Path(chosen_here(str(path))))

    dialog = _dialog(parent, title, filters, OPEN_FOLDER, as_own)
    dialog.setFileMode(QFileDialog.FileMode.ExistingFile)
    dialog.open()
    return dialog


def ask_to_save(
    parent: QWidget, title: str, name: str, suffix: str, then: Callable[[Path], object]
) -> QFileDialog:
    def with_suffix(path: Path) -> None:
        # Qt can add it too, but only after a native dialog has asked about the name without it.
        whole = path if path.suffix else Path(f"{path}.{suffix}")
        if whole != path and os.path.exists(whole):  # noqa: PTH110 - Path raises on a long name
            confirm(parent, f"{whole.name} exists. Replace it?", "Replace", lambda: then(whole))
        else:
            then(whole)

    filters = f"{suffix.upper()} files (*.{suffix})"
    dialog = _dialog(parent, title, filters, SAVE_FOLDER, with_suffix)
    dialog.setAcceptMode(QFileDialog.AcceptMode.AcceptSave)
    safe_name = "".join(char if char.isalnum() or char in "-_" else "-" for char in name)
    dialog.selectFile(f"{safe_name}.{suffix}")
    dialog.open()
    return dialog


def ask_for_folder(parent: QWidget, title: str, then: Callable[[Path], object]) -> QFileDialog:
    dialog = _dialog(parent, title, "", SAVE_FOLDER, then)
    dialog.setFileMode(QFileDialog.FileMode.Directory)
    dialog.setOption(QFileDialog.Option.ShowDirsOnly)
    dialog.open()
    return dialog


def confirm(parent: QWidget, question: str, verb: str, then: Callable[[], object]) -> None:
    """Asks before a file is lost, with Cancel as the default."""
    cancel = QMessageBox.StandardButton.Cancel
    box = QMessageBox(QMessageBox.Icon.Warning, verb, question, cancel, parent)
    box.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
    box.setTextFormat(Qt.TextFormat.PlainText)
    box.addButton(verb, QMessageBox.ButtonRole.DestructiveRole).clicked.connect(lambda: then())
    box.setDefaultButton(cancel)
    box.open()


def _dialog(
    parent: QWidget,
    title: str,
    filters: str,
    folder: Preference[str],
    then: Callable[[Path], object],
) -> QFileDialog:
    dialog = QFileDialog(parent, title, folder.read(), filters)
    dialog.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)

    def chosen(name: str) -> None:
        folder.write(str(Path(name).parent))
        then(Path(name))

    dialog.fileSelected.connect(chosen)
    return dialog
