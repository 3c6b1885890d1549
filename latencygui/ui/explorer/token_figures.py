"""Shows the figures of a run that generates, side by side."""

import re

from PySide6.QtWidgets import QWidget

from latencygui.findings.run_report import RunReport
from latencygui.text.glossary import FIGURES_OF_TOKENS
from latencygui.text.tokens import run_figures
from latencygui.text.wording import UNKNOWN
from latencygui.ui.widgets.basic import keep_units, row
from latencygui.ui.widgets.figure import NarrowFigure

REQUEST = "A request"
MAIN = ("First token", "Each token")
ALWAYS = (
    *MAIN,
    "Tokens a second",
    "Floor",
    "Cache",
)  # They hold their places until they are known.
SHARES = {"Floor": 5, "Cache": 3, "Fresh lengths": 6}  # of the width; the others get 4


class TokenFigures(QWidget):
    def __init__(self) -> None:
        super().__init__()
        self.figures = {
            title: NarrowFigure(title, "truth" if title in MAIN else "", meaning)
            for title, meaning in FIGURES_OF_TOKENS.items()
        }
        parts = ((figure, SHARES.get(title, 4)) for title, figure in self.figures.items())
        self.setLayout(row(*parts, spacing=12))

    def show_report(self, report: RunReport, tag: str) -> None:
        shown = dict.fromkeys(ALWAYS, (UNKNOWN, ""))
        shown[REQUEST] = report.cost, report.cost_note or report.stopwatch_note
        if (tokens := report.summary.tokens) and not tokens.decoding.uses_cache:
            shown["Cache"] = "off", ""
        shown |= {title: (value, note) for title, value, note in run_figures(report.summary)}
        for title, figure in self.figures.items():
            figure.setVisible(title in shown)
            value, note = shown.get(title, (UNKNOWN, ""))
            note = re.sub(r"\b(p\d\d) ", "\\1\u00a0", keep_units(note))
            figure.show_figure(value, note, tag if title in MAIN else "")
