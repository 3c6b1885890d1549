"""Shows the large figures, and the sentence that explains any gap between them."""

from PySide6.QtGui import QResizeEvent
from PySide6.QtWidgets import QBoxLayout, QFrame, QWidget

from latencygui.findings.run_report import RunReport
from latencygui.text.glossary import MEANINGS
from latencygui.text.tokens import token_notes
from latencygui.text.wording import UNKNOWN
from latencygui.ui.explorer.token_figures import TokenFigures
from latencygui.ui.widgets.basic import STRETCH, Label, keep_units, row
from latencygui.ui.widgets.figure import Figure


def _figure(title: str, role: str, widest: str) -> Figure:
    return Figure(title, role, MEANINGS[title], widest)


class Headline(QFrame):
    def __init__(self) -> None:
        super().__init__()
        self.setProperty("role", "card")
        self.stopwatch = _figure("Your stopwatch", "stopwatch", "0.888 ms → 88.8 ms")
        self.cost = _figure("True cost", "truth", "0.888 ms 88888888")
        self.busy = _figure("GPU busy", "", "0.888 ms m")
        self.sentence = Label(wrap=True, scale=1.05)
        self.calls = QWidget()
        self.calls.setLayout(row(self.stopwatch, self.cost, self.busy, STRETCH, spacing=14))
        self.tokens = TokenFigures()
        self.tokens.hide()
        self._box = row(self.calls, self.tokens, (self.sentence, 1), spacing=14)
        self.setLayout(self._box)
        self.setContentsMargins(12, 6, 12, 6)

    def resizeEvent(self, event: QResizeEvent) -> None:
        super().resizeEvent(event)
        self._place_sentence()

    def _place_sentence(self) -> None:
        """Puts the sentence below the figures when beside them it would be a tall thin column."""
        figures = (self.stopwatch, self.cost, self.busy)
        spare_width = self.width() - sum(each.width() for each in figures if not each.isHidden())
        is_beside = spare_width >= self.sentence.fontMetrics().horizontalAdvance("0") * 45
        is_beside &= self.tokens.isHidden()
        directions = QBoxLayout.Direction
        self._box.setDirection(directions.LeftToRight if is_beside else directions.TopToBottom)
        self._box.setSpacing(14 if is_beside else 2)

    def show_report(self, report: RunReport | None, is_recorded: bool) -> None:
        summary = report.summary if report else None
        has_tokens = bool(summary and summary.times_tokens)
        has_busy = bool(
            summary
            and summary.conditions.device.kind == "cuda"
            and not (summary.conditions.is_script or has_tokens or summary.observations.decoding)
        )
        if has_busy == self.busy.isHidden() or has_tokens == self.tokens.isHidden():
            self.busy.setVisible(has_busy)
            self.calls.setVisible(not has_tokens)
            self.tokens.setVisible(has_tokens)
            self._place_sentence()
        sentence = _explain(report) if report else ""
        self.sentence.setText(keep_units(sentence))
        self.sentence.setVisible(bool(sentence) or not has_tokens)
        if report is None:
            for figure in (self.stopwatch, self.cost):
                figure.show_figure(UNKNOWN, "", "")
            return
        tags = ["recorded"] if is_recorded else []
        if report.summary.conditions.device.emulated:
            tags.append("emulated")
        tag = ", ".join(tags)
        if has_tokens:
            self.tokens.show_report(report, tag)
        self.stopwatch.show_figure(report.stopwatch, report.stopwatch_note, tag)
        self.cost.show_figure(report.cost, report.cost_note, tag)
        self.busy.show_figure(report.busy, report.busy_note, tag)


def _explain(report: RunReport) -> str:
    """Returns the sentence. Tokens show no stopwatch, so theirs comes only as a warning."""
    summary = report.summary
    misleads = summary.levels or any(each.id == "async-illusion" for each in report.findings)
    sentences = [report.sentence] if misleads or not summary.times_tokens else []
    return " ".join([*sentences, *token_notes(summary)])
