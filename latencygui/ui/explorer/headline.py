"""Shows the large figures of the run in focus, under a line that says which run that is."""

from collections.abc import Mapping

from PySide6.QtCore import Signal
from PySide6.QtWidgets import QFrame

from latencygui.findings.run_report import RunReport
from latencygui.text.glossary import MEANINGS
from latencygui.text.tokens import run_figures
from latencygui.text.wording import UNKNOWN, describe_settings
from latencygui.ui.widgets.basic import ElidedLabel, button, column
from latencygui.ui.widgets.figure import Figure

MAIN_TOKEN_FIGURES = ("First token", "Each token", "Tokens a second")


class Headline(QFrame):
    profile_wanted = Signal()

    def __init__(self) -> None:
        super().__init__()
        self.setProperty("role", "card")
        self.run = ElidedLabel(bold=True)
        self.cost = Figure("True cost", "truth", MEANINGS["True cost"], scale=2)
        self.stopwatch = Figure("Your stopwatch", "stopwatch", MEANINGS["Your stopwatch"])
        self.busy = Figure("GPU busy", "", MEANINGS["GPU busy"])
        self.profile = button("Get it from the profiler", self.profile_wanted.emit, "link")
        self.profile.setToolTip("Ends this run, and profiles the model in a process of its own.")
        self.profile.hide()
        self.tokens = {
            title: Figure(title, "truth", MEANINGS[title]) for title in MAIN_TOKEN_FIGURES
        }
        figures = (self.cost, self.stopwatch, self.busy, self.profile, *self.tokens.values())
        self.setLayout(column(self.run, *figures, spacing=3))
        self.setContentsMargins(9, 5, 9, 6)
        self.show_report(None, is_recorded=False)

    def show_report(self, report: RunReport | None, is_recorded: bool) -> None:
        summary = report.summary if report else None
        has_tokens = bool(summary and summary.times_tokens)
        has_busy = bool(
            summary
            and summary.conditions.device.kind == "cuda"
            and not (summary.conditions.is_script or has_tokens or summary.observations.decoding)
        )
        self.busy.setVisible(has_busy)
        for figure in (self.cost, self.stopwatch):
            figure.setVisible(not has_tokens)
        for figure in self.tokens.values():
            figure.setVisible(has_tokens)
        if report is None:
            self.run.setText("No run yet")
            for figure in (self.stopwatch, self.cost):
                figure.show_figure(UNKNOWN, "")
            return
        conditions = report.summary.conditions
        tags = ["recorded"] if is_recorded else []
        if conditions.device.emulated:
            tags.append("emulated")
        tag = f" ({', '.join(tags)})" if tags else ""
        self.run.setText(f"Run {report.summary.number}{tag}: {describe_settings(conditions)}")
        if has_tokens:
            _show_tokens(self.tokens, report)
        self.stopwatch.show_figure(report.stopwatch, report.stopwatch_note)
        self.cost.show_figure(report.cost, report.cost_note)
        self.busy.show_figure(report.busy, report.busy_note)


def _show_tokens(figures: Mapping[str, Figure], report: RunReport) -> None:
    known = {title: (value, note) for title, value, note in run_figures(report.summary)}
    for title, figure in figures.items():
        figure.show_figure(*known.get(title, (UNKNOWN, "")))
