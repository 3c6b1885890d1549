"""Shows the large figures, and the sentence that explains any gap between them."""

from PySide6.QtGui import QResizeEvent
from PySide6.QtWidgets import QBoxLayout, QFrame

from latencygui.findings.run_report import RunReport
from latencygui.text.glossary import MEANINGS
from latencygui.text.wording import UNKNOWN
from latencygui.ui.widgets.basic import Label, keep_units, row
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
        figures = row(self.stopwatch, self.cost, self.busy, spacing=14)
        figures.addStretch()
        self._box = row(figures, (self.sentence, 1), spacing=14)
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
        directions = QBoxLayout.Direction
        self._box.setDirection(directions.LeftToRight if is_beside else directions.TopToBottom)
        self._box.setSpacing(14 if is_beside else 2)

    def show_report(self, report: RunReport | None, is_recorded: bool) -> None:
        conditions = report.summary.conditions if report else None
        has_busy = bool(
            conditions and conditions.device.kind == "cuda" and not conditions.is_script
        )
        if has_busy == self.busy.isHidden():
            self.busy.setVisible(has_busy)
            self._place_sentence()
        if report is None:
            for figure in (self.stopwatch, self.cost):
                figure.show_figure(UNKNOWN, "", "")
            self.sentence.setText("")
            return
        tags = ["recorded"] if is_recorded else []
        if report.summary.conditions.device.emulated:
            tags.append("emulated")
        tag = ", ".join(tags)
        self.stopwatch.show_figure(report.stopwatch, report.stopwatch_note, tag)
        self.cost.show_figure(report.cost, report.cost_note, tag)
        self.busy.show_figure(report.busy, report.busy_note, tag)
        self.sentence.setText(keep_units(report.sentence))
