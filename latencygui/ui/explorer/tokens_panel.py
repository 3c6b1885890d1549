"""Shows the further figures of a run that generates, and the text that came out."""

from latencygui.findings.run_report import RunReport
from latencygui.text.glossary import FIGURES_OF_TOKENS
from latencygui.text.tokens import run_figures
from latencygui.text.wording import UNKNOWN
from latencygui.ui.explorer.headline import MAIN_TOKEN_FIGURES
from latencygui.ui.widgets.basic import STRETCH, Label, column
from latencygui.ui.widgets.figure import Figure
from latencygui.ui.widgets.scrolling import Scrolling


class TokensPanel(Scrolling):
    def __init__(self) -> None:
        figures = {
            title: Figure(title, "", meaning, scale=1.1, wraps=True)
            for title, meaning in FIGURES_OF_TOKENS.items()
            if title not in MAIN_TOKEN_FIGURES
        }
        caption, text = Label("Generated text", bold=True), Label(wrap=True)
        super().__init__(column(*figures.values(), caption, text, STRETCH, margin=8), "Tokens")
        self.figures, self._caption, self.text = figures, caption, text

    def show_report(self, report: RunReport) -> None:
        summary = report.summary
        shown = dict.fromkeys(("Floor", "Cache"), (UNKNOWN, ""))  # They hold their places.
        shown["A request"] = report.cost, report.cost_note or report.stopwatch_note
        if summary.tokens and not summary.tokens.decoding.uses_cache:
            shown["Cache"] = "off", ""
        shown |= {title: (value, note) for title, value, note in run_figures(summary)}
        for title, figure in self.figures.items():
            figure.setVisible(title in shown)
            figure.show_figure(*shown.get(title, (UNKNOWN, "")))
        generated = summary.observations.text
        for part in (self._caption, self.text):
            part.setVisible(generated is not None)
        if generated:
            self.text.setText(generated.text.strip() or "Only spaces or special tokens came out.")
