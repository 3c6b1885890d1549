"""Shows the run's loop as code that can be copied and run."""

from PySide6.QtGui import QShowEvent
from PySide6.QtWidgets import QWidget

from latencygui.records.recording import Conditions
from latencygui.text.loop_code import loop_code
from latencygui.ui.widgets.basic import ElidedLabel, button, column, row
from latencygui.ui.widgets.code_view import CodeView


class CodePanel(QWidget):
    def __init__(self) -> None:
        super().__init__()
        self._conditions: Conditions | None = None
        self._loop_line = 0
        self.text = CodeView("The loop as code")
        copy = button("Copy", self.text.copy_all)
        hint = ElidedLabel("Shaded lines are on the stopwatch.", "muted", scale=0.92)
        self.setLayout(column(self.text, row((hint, 1), copy, margin=4), spacing=0))

    def show_loop(self, conditions: Conditions | None) -> None:
        if conditions is self._conditions:
            return
        self._conditions = conditions
        code = loop_code(conditions) if conditions else ""
        shaded, is_timed = [], False
        for number, line in enumerate(code.split("\n")):
            is_timed &= not line.strip().startswith("t1 = ")
            if is_timed:
                shaded.append(number)
            is_timed |= line.strip().startswith("t0 = ")
            if line.startswith("with torch."):
                self._loop_line = number
        self.text.show_code(code, shaded)
        self._scroll_to_loop()

    def showEvent(self, event: QShowEvent) -> None:
        self._scroll_to_loop()

    def _scroll_to_loop(self) -> None:
        self.text.verticalScrollBar().setValue(self._loop_line)
