"""File dialogs that do not block, so that measuring and painting go on behind them."""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QFileDialog, QWidget

from latencygui.ui.preferences import Key, recall, remember


def ask_to_open(
    parent: QWidget, title: str, filters: str, then: Callable[[Path], object]
) -> QFileDialog:
    dialog = _dialog(parent, title, filters, "open_folder", then)
    dialog.setFileMode(QFileDialog.FileMode.ExistingFile)
    dialog.open()
    return dialog


def ask_to_save(
    parent: QWidget, title: str, name: str, suffix: str, then: Callable[[Path], object]
) -> QFileDialog:
    dialog = _dialog(parent, title, f"{suffix.upper()} files (*.{suffix})", "save_folder", then)
    dialog.setAcceptMode(QFileDialog.AcceptMode.AcceptSave)
    dialog.setDefaultSuffix(suffix)
    safe_name = "".join(char if char.isalnum() or char in "-_" else "-" for char in name)
    dialog.selectFile(f"{safe_name}.{suffix}")
    dialog.open()
    return dialog


def _dialog(
    parent: QWidget, title: str, filters: str, folder: Key, then: Callable[[Path], object]
) -> QFileDialog:
    dialog = QFileDialog(parent, title, recall(folder), filters)
    dialog.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)

    def chosen(name: str) -> None:
        remember(folder, str(Path(name).parent))
        then(Path(name))

    dialog.fileSelected.connect(chosen)
    return dialog
