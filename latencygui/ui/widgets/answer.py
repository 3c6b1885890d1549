"""Opens a tab with its answer in one sentence, and the next step as a button."""

from collections.abc import Callable
from typing import NamedTuple

from PySide6.QtWidgets import QFrame

from latencygui.probes import BREAKDOWN, SPEED_UP, Probe
from latencygui.ui.widgets.basic import Label, button, column, keep_units, row


class NextStep(NamedTuple):
    text: str
    take: Callable[[], object]
    meaning: str = ""  # for the tooltip


def probe_step(probe: Probe, start: Callable[[str], object]) -> NextStep:
    """Returns the step that runs a probe on the open model. `start` takes the probe's kind."""
    text = {BREAKDOWN: "See where the time goes", SPEED_UP: "Find a speed-up"}[probe]
    return NextStep(text, lambda: start(probe.kind), f"Runs {probe.title}. {probe.summary}")


class Answer(QFrame):
    def __init__(self) -> None:
        super().__init__()
        self.setProperty("role", "answer")
        self._step: NextStep | None = None
        self.sentence = Label(scale=1.15, bold=True, wrap=True)
        self.detail = Label(wrap=True)
        self.next = button("", lambda: self._step and self._step.take(), "primary")
        words = column(self.sentence, self.detail, spacing=0)
        self.setLayout(row((words, 1), self.next, spacing=12))
        self.setContentsMargins(10, 3, 6, 3)
        self.offer(None)

    def say(self, sentence: str, detail: str = "") -> None:
        self.sentence.setText(keep_units(sentence))
        self.detail.setText(keep_units(detail))
        self.detail.setVisible(bool(detail))
        self.setVisible(bool(sentence))

    def offer(self, step: NextStep | None) -> None:
        self._step = step
        self.next.setVisible(step is not None)
        if step:
            self.next.setText(step.text.replace("&", "&&"))
            self.next.setToolTip(step.meaning)
