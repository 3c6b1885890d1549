"""Shows what goes with the plot: the findings, the other loops, the notes and the output."""

import re
from collections.abc import Sequence
from pathlib import PureWindowsPath

from PySide6.QtCore import Signal
from PySide6.QtWidgets import QTabWidget, QWidget

from latencygui.probes.watch.present import token_cards
from latencygui.probes.watch.result import Loop, Watch
from latencygui.records.script import LineFinding
from latencygui.text.wording import duration
from latencygui.ui.theme import font
from latencygui.ui.widgets.basic import (
    STRETCH,
    ElidedLabel,
    Label,
    button,
    column,
    keep_units,
    row,
)
from latencygui.ui.widgets.code_view import CodeView
from latencygui.ui.widgets.scrolling import Scrolling
from latencygui.ui.widgets.tables import PlainTable

MOST_LOOPS = 30
MOST_FINDINGS = 30
_TERMINAL_CODES = re.compile(r"\x1b\[[0-9;?]*[A-Za-z]")  # for colours and the cursor


def short_place(file: str, line: int) -> str:
    return f"{PureWindowsPath(file).name}:{line}"  # This knows both kinds of slash.


class FindingCard(QWidget):
    line_wanted = Signal(str, int)

    def __init__(self) -> None:
        super().__init__()
        self.finding = LineFinding("", "", "", "", 0)
        self.title, self.text = Label(bold=True, wrap=True), Label(wrap=True)
        self.place = button("", self._ask_for_line, "link")
        self.setLayout(column(row((self.title, 1), self.place), self.text, spacing=0))

    def show_finding(self, finding: LineFinding) -> None:
        self.finding = finding
        self.title.setText(finding.title)
        self.text.setText(keep_units(finding.text))
        self.place.setText(short_place(finding.file, finding.line).replace("&", "&&"))

    def _ask_for_line(self) -> None:
        self.line_wanted.emit(self.finding.file, self.finding.line)


class LoopList(QWidget):
    """Lists the loops. While the script runs a click picks one, and afterwards a button does."""

    picked = Signal(str)  # as --loop takes it

    def __init__(self) -> None:
        super().__init__()
        self._is_running = False
        self._places: list[str] = []
        self._current: str | None = None
        self.table = PlainTable(("Loop or function", "Passes", "Total"), (1, 2))
        self.table.itemClicked.connect(self._pick_live)
        self.table.itemActivated.connect(self._pick_live)
        self.table.currentItemChanged.connect(self._enable_again)
        self.hint = ElidedLabel(role="muted", scale=0.92)
        self.again = button("Run the script again with this as the pass", self._pick)
        self.setLayout(column(self.table, row((self.hint, 1), self.again, margin=2), spacing=0))

    def show_loops(self, loops: Sequence[Loop], current: Loop | None, is_running: bool) -> None:
        self._is_running = is_running
        self._current = f"{current.file}:{current.line}" if current else None
        loops = [loop for loop in loops if loop.kind != "script"][:MOST_LOOPS]
        by_place = {f"{loop.file}:{loop.line}": loop for loop in loops}
        if by_place.keys() != set(self._places):  # Otherwise no row moves under the pointer.
            chosen, self._places = self.table.chosen, list(by_place)
            self.table.clear()
            for place, loop in by_place.items():
                title = f"{short_place(loop.file, loop.line)}  {loop.source}"
                self.table.add_row(title, "", "", name=place)
            self.table.choose(chosen)
        for index, place in enumerate(self._places):
            if item := self.table.topLevelItem(index):
                item.setText(1, f"{by_place[place].passes:,}")
                item.setText(2, duration(by_place[place].total_ms))
                item.setFont(0, font(bold=place == self._current))
        self.hint.setText("The pass is in bold." + (" Click another." if is_running else ""))
        self.again.setVisible(not is_running)
        self._enable_again()

    def _enable_again(self) -> None:
        self.again.setEnabled(self.table.chosen not in (None, self._current))

    def _pick_live(self) -> None:
        if self._is_running:
            self._pick()

    def _pick(self) -> None:
        if self.table.chosen not in (None, self._current):
            self.picked.emit(self.table.chosen)


class Details(QTabWidget):
    line_wanted = Signal(str, int)

    def __init__(self) -> None:
        super().__init__()
        self.tabBar().setAccessibleName("Findings, loops, notes or output")
        self.cards: list[FindingCard] = []
        self._nothing = Label(role="muted", wrap=True)
        self._card_list = column(self._nothing, STRETCH, spacing=8, margin=6)
        self._findings = Scrolling(self._card_list, "Findings")
        self.loops = LoopList()
        self.notes = Label(wrap=True)
        notes = Scrolling(column(self.notes, STRETCH, margin=6), "Notes")
        self.output = CodeView("The script's output")
        self.output.setPlaceholderText("It has printed nothing.")
        self._watch: Watch | None = None
        for page in (self._findings, self.loops, notes, self.output):
            self.addTab(page, "")
        self.currentChanged.connect(self._show_output)

    def show_watch(self, watch: Watch, notes: Sequence[str], is_running: bool) -> None:
        before, self._watch = self._watch, watch
        cards = [*token_cards(watch), *watch.findings]
        self._show_findings(cards[:MOST_FINDINGS], watch.steady_passes > 0)
        self.loops.show_loops(watch.loops, watch.loop, is_running)
        self.notes.setText(keep_units("\n\n".join(notes)) or "There are none.")
        counts = {
            "Findings": len(watch.findings),
            "Loops": self.loops.table.topLevelItemCount(),
            "Notes": len(notes),
            "Output": 0,
        }
        for index, (title, number) in enumerate(counts.items()):
            if (text := f"{title} ({number})" if number else title) != self.tabText(index):
                self.setTabText(index, text)
        if watch.ending == "failed" and not (before and before.ending == "failed"):
            self.setCurrentWidget(self.output)
        self._show_output()

    def show_finding(self, finding: LineFinding) -> None:
        self.setCurrentWidget(self._findings)
        for card in self.cards:
            if card.finding == finding:
                self._findings.verticalScrollBar().setValue(card.y())

    def _show_findings(self, findings: Sequence[LineFinding], has_passes: bool) -> None:
        self._nothing.setText("None in these passes." if has_passes else "")
        self._nothing.setVisible(not findings)
        while len(self.cards) < len(findings):
            card = FindingCard()
            card.line_wanted.connect(self.line_wanted)
            self._card_list.insertWidget(len(self.cards), card)
            self.cards.append(card)
        for index, card in enumerate(self.cards):
            card.setVisible(index < len(findings))
            if index < len(findings):
                card.show_finding(findings[index])

    def _show_output(self) -> None:
        if self._watch and self.currentWidget() is self.output:  # Laying out text costs.
            self.output.follow_text(_TERMINAL_CODES.sub("", self._watch.output))
