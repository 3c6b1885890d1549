"""Runs a script of the user's, and shows what its stopwatches got right and wrong."""

from pathlib import Path, PurePath

from PySide6.QtCore import QSignalBlocker
from PySide6.QtGui import QGuiApplication
from PySide6.QtWidgets import QWidget

from latencygui.engine.engine import Engine
from latencygui.probes.audit import present as words
from latencygui.probes.audit.diff_file import write_diff
from latencygui.probes.audit.result import Audit, Timer
from latencygui.probes.audit.tab.panes import CodePane, TimerTable
from latencygui.records.errors import Failure
from latencygui.records.recording import Result
from latencygui.records.script import Script, checked_script
from latencygui.ui.dialogs.files import ask_to_open, ask_to_save
from latencygui.ui.theme import current_theme
from latencygui.ui.widgets.answer import NextStep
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
from latencygui.ui.widgets.script_fields import split_arguments, text_field


class Tab(ProbeTab[Audit]):
    kind = "audit"
    run_text = "Run the script"
    purpose = (
        "Does your own script time the GPU correctly? Choose it, and it runs unchanged in its "
        "folder. For each stopwatch in it you get what it read, what the work really cost, and "
        "the lines that correct it."
    )
    needs_model = False

    def __init__(self, engine: Engine) -> None:
        content = QWidget()
        script, arguments = text_field("such as infer.py"), text_field("such as --batch 8")
        browse = button("Choose…", self._browse)
        titles = captioned("Script", script)[0], captioned("Arguments", arguments)[0]
        super().__init__(
            engine, content, [titles[0], (script, 3), browse, titles[1], (arguments, 2)]
        )
        self.script, self.arguments, self.browse = script, arguments, browse
        for field in (script, arguments):
            field.returnPressed.connect(self.run.click)
        self._picked: str | None = None  # the location that the user picked
        self.remarks = Label(role="muted", wrap=True)
        self.findings = Label(wrap=True)
        self.watch = button("Watch this script", self._watch_script)
        self.timers = TimerTable()
        self.timers.itemSelectionChanged.connect(self._pick_timer)
        self.heading = ElidedLabel(bold=True)
        self.explanation = Label(wrap=True)
        self.source = CodePane("The timer's source lines")
        self.diff = CodePane("Corrected lines")
        self.diff_hint = ElidedLabel(role="muted", scale=0.92)
        self.copy = button("Copy", self._copy_diff)
        self.output = CodePane("The script's output", follows_end=True)
        self.output.setPlaceholderText("It has printed nothing.")
        self.output.setLineWrapMode(CodePane.LineWrapMode.WidgetWidth)
        self._lay_out(content)

    def _lay_out(self, content: QWidget) -> None:
        title = Label("Corrected lines", bold=True)
        diff = column(row(title, (self.diff_hint, 1), self.copy), self.diff, margin=8)
        output = column(Label("The script's output", bold=True), self.output, margin=8)
        timer = column(self.heading, self.explanation, (self.source, 1), margin=8)
        left = column((self.timers, 2), (card(timer), 3))
        right = column((card(diff), 3), (card(output), 2))
        content.setLayout(
            column(
                self.findings, row((self.remarks, 1), self.watch), (row((left, 1), (right, 1)), 1)
            )
        )

    def options(self) -> Script:
        if not (script := self.script.text().strip()):
            raise Failure("usage", "There is no script to audit. Choose one first.")
        return checked_script(script, split_arguments(self.arguments.text()), in_its_folder=True)

    def show_result(self, result: Result[Audit]) -> None:
        audit = result.data
        headline, summary = words.headline(result), words.summary(result)
        self.answer.say(headline, "" if summary == headline else summary)
        offer = [f"{words.WATCH_OFFER}."] if words.offers_watch(result) else []
        self.watch.setVisible(bool(offer and audit.diff))  # Otherwise it is the next step.
        self.remarks.setText(" ".join(words.notes(result) + offer))
        self.remarks.setVisible(bool(self.remarks.text()))
        found = (f"⚠ {words.finding_heading(each)}. {each.text}" for each in audit.findings)
        self.findings.setText(keep_units("\n".join(found)))
        self.findings.setVisible(bool(audit.findings))
        with QSignalBlocker(self.timers):  # Only the user's own choice counts as a pick.
            self.timers.show_timers(audit.timers)
            if audit.timers:
                self.timers.selectRow(audit.timers.index(min(audit.timers, key=self._rank)))
        self._show_timer()
        self._show_diff(audit)
        self.output.show_lines([(line, None) for line in audit.output.splitlines()])

    def next_step(self, result: Audit) -> NextStep:
        if result.diff:
            return NextStep("Save the corrected lines…", self._ask_to_save_diff)
        return NextStep("Watch this script", self._watch_script, f"{words.WATCH_OFFER}.")

    def _rank(self, timer: Timer) -> tuple[bool, int]:
        """Puts the timer that the user picked first, and after it the worst."""
        return words.location(timer) != self._picked, list(words.VERDICTS).index(timer.verdict)

    def _pick_timer(self) -> None:
        if timer := self._current_timer():
            self._picked = words.location(timer)
            self._show_timer()

    def _current_timer(self) -> Timer | None:
        index = self.timers.currentRow()
        return self.shown.data.timers[index] if self.shown and index >= 0 else None

    def _show_timer(self) -> None:
        timer, colour = self._current_timer(), current_theme().stopwatch
        heading, text, lines = "", "", []
        if timer and self.shown:
            heading = f"{words.VERDICTS[timer.verdict].capitalize()}: {words.location(timer)}"
            text, lines = words.explanation(timer, self.shown.data), words.source_lines(timer)
        self.heading.setText(heading)
        self.explanation.setText(keep_units(text))
        self.source.show_lines([(line, colour if is_clock else None) for line, is_clock in lines])

    def _show_diff(self, audit: Audit) -> None:
        diff, theme = audit.diff, current_theme()
        colours = {"+": theme.wait, "-": theme.alert}
        lines = [
            (line, None if line.startswith(("+++ b/", "--- a/")) else colours.get(line[:1]))
            for line in diff.splitlines()
        ]
        self.diff.show_lines(lines)
        verdicts = {timer.verdict for timer in audit.timers}
        is_sound = verdicts == {"sound"} and not (audit.findings or audit.unpaired)
        self.diff.setPlaceholderText("Nothing to correct." if is_sound else "None is known.")
        self.diff_hint.setText(words.how_to_apply(audit) if diff else "")
        self.copy.setEnabled(bool(diff))

    def _watch_script(self) -> None:
        if self.shown:
            audit = self.shown.data
            self.watch_wanted.emit(Script(audit.script, audit.arguments, audit.folder))

    def _browse(self) -> None:
        filters = "Python scripts (*.py);;All files (*)"
        ask_to_open(self, "Choose a script", filters, lambda path: self.script.setText(str(path)))

    def _copy_diff(self) -> None:
        if self.shown:
            QGuiApplication.clipboard().setText(self.shown.data.diff)
            self.announced.emit("Copied the corrected lines")

    def _ask_to_save_diff(self) -> None:
        if result := self.shown:

            def write(path: Path) -> None:
                self.write(path, lambda path: write_diff(path, result.data.diff))

            name = PurePath(result.data.script).stem
            ask_to_save(self, "Save the corrected lines", name, "diff", write)
