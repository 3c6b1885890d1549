"""Edits the number of one setting."""

from PySide6.QtCore import QSignalBlocker, Signal
from PySide6.QtWidgets import QDoubleSpinBox

from latencygui.records.settings import Option


class NumberBox(QDoubleSpinBox):
    edited = Signal(object)

    def __init__(self, option: Option) -> None:
        super().__init__()
        self._shown: float | None = None
        kind = int if option.kind == "int" else float
        self.setDecimals(0 if kind is int else 1)
        self.setRange(option.lowest, option.highest)
        self.setKeyboardTracking(False)
        self.setToolTip(option.help)
        self.valueChanged.connect(lambda value: self.edited.emit(kind(value)))

    def show_number(self, value: float) -> None:
        if value != self._shown:  # Otherwise it would undo what is being typed.
            self._shown = value
            with QSignalBlocker(self):
                self.setValue(value)
