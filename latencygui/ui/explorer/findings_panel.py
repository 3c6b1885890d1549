"""Shows the findings of one run, each with a way to put it to the test."""

from collections.abc import Sequence
from typing import Any

from PySide6.QtCore import QEvent, Signal
from PySide6.QtGui import QEnterEvent
from PySide6.QtWidgets import QWidget

from latencygui.findings import Finding
from latencygui.text.wording import describe_setting
from latencygui.ui.widgets.basic import STRETCH, Label, button, column, keep_units, row
from latencygui.ui.widgets.scrolling import Scrolling


class FindingCard(QWidget):
    tried = Signal(dict)
    pointed_at = Signal(str)  # It carries the finding's id, or nothing once the pointer leaves.
    zoom_wanted = Signal(str)

    def __init__(self) -> None:
        super().__init__()
        self._changes: dict[str, Any] = {}
        self._id = ""
        self.title = Label(bold=True, wrap=True)
        self.seen = Label(wrap=True)
        self.advice = Label(role="truth", wrap=True)
        self.try_it = button("", lambda: self.tried.emit(self._changes))
        self.show_it = button("Show", lambda: self.zoom_wanted.emit(self._id), "link")
        self.show_it.setToolTip("Zoom the plot to these iterations")
        heading = row((self.title, 1), self.show_it)
        self.setLayout(column(heading, self.seen, self.advice, self.try_it, spacing=3))

    def enterEvent(self, event: QEnterEvent) -> None:
        self.pointed_at.emit(self._id)

    def leaveEvent(self, event: QEvent) -> None:
        self.pointed_at.emit("")

    def show_finding(self, finding: Finding, can_try: bool) -> None:
        self._id, self._changes = finding.id, finding.try_it
        self.title.setText(finding.title)
        self.seen.setText(keep_units(finding.seen))
        self.advice.setText(finding.advice)
        changes = (describe_setting(key, value) for key, value in finding.try_it.items())
        self.try_it.setText(f"Try it: {', '.join(changes)}")
        self.show_it.setVisible(bool(finding.iterations))
        self.try_it.setVisible(can_try and bool(finding.try_it))


class FindingsPanel(Scrolling):
    tried = Signal(dict)
    pointed_at = Signal(str)
    zoom_wanted = Signal(str)

    def __init__(self) -> None:
        cards = column(STRETCH, spacing=12, margin=8)
        super().__init__(cards, "Findings")
        self.cards: list[FindingCard] = []
        self._list = cards
        self._nothing = Label("Nothing surprising in this run.", "muted", wrap=True)
        cards.insertWidget(0, self._nothing)

    def show_findings(self, findings: Sequence[Finding] | None, can_try: bool) -> None:
        """Shows a card for each finding. None means that no run has figures yet."""
        self._nothing.setVisible(findings is not None and not findings)
        findings = findings or ()
        while len(self.cards) < len(findings):
            card = FindingCard()
            card.tried.connect(self.tried)
            card.pointed_at.connect(self.pointed_at)
            card.zoom_wanted.connect(self.zoom_wanted)
            self._list.insertWidget(len(self.cards), card)
            self.cards.append(card)
        for index, card in enumerate(self.cards):
            card.setVisible(index < len(findings))
            if index < len(findings):
                card.show_finding(findings[index], can_try)
