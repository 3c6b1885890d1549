"""Runs a script of the user's, and shows what its stopwatches got right and wrong."""

import os
import shlex
from pathlib import Path, PurePath
from typing import Any

from PySide6.QtGui import QGuiApplication
from PySide6.QtWidgets import QLineEdit, QWidget

from latencygui.engine.engine import Engine
from latencygui.probes.audit import present as audit
from latencygui.probes.audit.diff_file import write_diff
from latencygui.probes.audit.tab.panes import CodePane, TimerTable
from latencygui.records.errors import Failure
from latencygui.records.recording import Result
from latencygui.ui.dialogs.files import ask_to_open, ask_to_save
from latencygui.ui.theme import current_theme
from latencygui.ui.widgets.basic import (
    ElidedLabel,
    Label,
    button,
    captioned,
    card,
    column,
    keep_units,
    row,
)
from latencygui.ui.widgets.probe_tab import ProbeTab


class Tab(ProbeTab):
    kind = "audit"
    run_text = "Run the script"
    purpose = (
        "Does your own script time the GPU correctly? Choose it, and it runs unchanged in its "
        "folder. For each stopwatch in it you get what it read, what the work really cost, and "
        "the lines that correct it."
    )
    needs_model = False

    def __init__(self, engine: Engine) -> None:
        content, script, arguments = QWidget(), QLineEdit(), QLineEdit()
        browse = button("Choose…", self._browse)
        controls = [*captioned("Script", script), browse, *captioned("Arguments", arguments)]
        super().__init__(engine, content, controls)
        self.script, self.arguments, self.browse = script, arguments, browse
        digit = self.fontMetrics().horizontalAdvance("0")
        for field, hint, width in ((script, "infer.py", 40), (arguments, "--batch 8", 22)):
            field.setPlaceholderText(f"such as {hint}")
            field.setFixedWidth(width * digit)
            field.returnPressed.connect(self.run.click)
        self._shown: list[audit.Timer] = []
        self._chosen: str | None = None  # the location that the user picked
        self._is_filling = False
        self.summary = Label(scale=1.15, bold=True, wrap=True)
        self.remarks = Label(role="muted", wrap=True)
        self.timers = TimerTable()
        self.timers.itemSelectionChanged.connect(self._choose_timer)
        self.heading = ElidedLabel(bold=True)
        self.explanation = Label(wrap=True)
        self.source = CodePane("The timer's source lines")
        self.diff = CodePane("Corrected lines")
        self.diff_hint = ElidedLabel(role="muted", scale=0.92)
        self.copy = button("Copy", self._copy_diff)
        self.save = button("Save diff…", self._ask_to_save_diff)
        self.output = CodePane("The script's output", follows=True)
        self.output.setPlaceholderText("It has printed nothing.")
        self._lay_out(content)

    def _lay_out(self, content: QWidget) -> None:
        title = Label("Corrected lines", bold=True)
        diff = column(row(title, (self.diff_hint, 1), self.copy, self.save), self.diff, margin=8)
        output = column(Label("The script's output", bold=True), self.output, margin=8)
        timer = column(self.heading, self.explanation, (self.source, 1), margin=8)
        left = column((self.timers, 2), (card(timer), 3))
        right = column((card(diff), 3), (card(output), 2))
        content.setLayout(column(self.summary, self.remarks, (row((left, 1), (right, 1)), 1)))

    def options(self) -> dict[str, Any]:
        if not (script := self.script.text().strip()):
            raise Failure("usage", "There is no script to audit. Choose one first.")
        text = self.arguments.text()
        try:
            # On Windows a backslash separates folders, and escapes nothing.
            words = shlex.split(text.replace("\\", "\\\\") if os.name == "nt" else text)
        except ValueError as error:
            text = f"Could not read the arguments ({error}). Write them as in a terminal."
            raise Failure("usage", text) from error
        return audit.audit_options(script, words, in_its_folder=True)

    def show_result(self, result: Result) -> None:
        data = result.data
        self.summary.setText(audit.summary(result))
        self.remarks.setText(" ".join(audit.notes(result)))
        self.remarks.setVisible(bool(self.remarks.text()))
        self._show_timers(data["timers"])
        self._show_diff(result)
        self.output.show_lines([(line, None) for line in data["output"].splitlines()])

    def _show_timers(self, timers: list[audit.Timer]) -> None:
        self._shown, self._is_filling = timers, True
        self.timers.show_timers(timers)
        if timers:
            order = list(audit.VERDICTS)  # the worst first, until the user picks one

            def rank(index: int) -> tuple[bool, int]:
                timer = timers[index]
                return audit.location(timer) != self._chosen, order.index(timer["verdict"])

            self.timers.selectRow(min(range(len(timers)), key=rank))
        self._is_filling = False
        self._show_timer()

    def _choose_timer(self) -> None:
        if not self._is_filling and (timer := self._current()):
            self._chosen = audit.location(timer)
            self._show_timer()

    def _current(self) -> audit.Timer | None:
        index = self.timers.currentRow()
        return self._shown[index] if 0 <= index < len(self._shown) else None

    def _show_timer(self) -> None:
        timer, colour = self._current(), current_theme().stopwatch
        heading, text, lines = "", "", []
        if timer and self.result:
            heading = f"{audit.VERDICTS[timer['verdict']].capitalize()}: {audit.location(timer)}"
            text = audit.explanation(timer, bool(self.result.data["devices"]))
            lines = audit.source_lines(timer)
        self.heading.setText(heading)
        self.explanation.setText(keep_units(text))
        self.source.show_lines([(line, colour if is_clock else None) for line, is_clock in lines])

    def _show_diff(self, result: Result) -> None:
        diff, theme = result.data["diff"], current_theme()
        colours = {"+": theme.wait, "-": theme.alert}
        self.diff.show_lines(
            [
                (line, None if line.startswith(("+++ b/", "--- a/")) else colours.get(line[:1]))
                for line in diff.splitlines()
            ]
        )
        is_sound = all(timer["verdict"] == "sound" for timer in result.data["timers"])
        self.diff.setPlaceholderText("Nothing to correct." if is_sound else "None is known.")
        self.diff_hint.setText(audit.how_to_apply(result) if diff else "")
        self.copy.setEnabled(bool(diff))
        self.save.setEnabled(bool(diff))

    def _browse(self) -> None:
        filters = "Python scripts (*.py);;All files (*)"
        ask_to_open(self, "Choose a script", filters, lambda path: self.script.setText(str(path)))

    def _copy_diff(self) -> None:
        if self.result:
            QGuiApplication.clipboard().setText(self.result.data["diff"])

    def _ask_to_save_diff(self) -> None:
        if result := self.result:

            def write(path: Path) -> None:
                self.write(path, lambda path: write_diff(path, result))

            name = PurePath(result.data["script"]).stem
            ask_to_save(self, "Save the corrected lines", name, "diff", write)
