"""Defines the Compare tab, which sets models, settings or recordings against the first."""

from dataclasses import replace

from PySide6.QtCore import QSignalBlocker, Qt
from PySide6.QtWidgets import (
    QBoxLayout,
    QCheckBox,
    QComboBox,
    QFrame,
    QHeaderView,
    QPlainTextEdit,
    QTabWidget,
    QWidget,
)

from latencygui.engine.engine import Engine
from latencygui.engine.status import Status
from latencygui.probes import SPEED_UP
from latencygui.probes.compare import present
from latencygui.probes.compare.layer_difference import layer_difference
from latencygui.probes.compare.outputs import output_sentence
from latencygui.probes.compare.plan_side import of_one_kind
from latencygui.probes.compare.result import CompareResult
from latencygui.probes.compare.spec import FIXED_IN_ROUNDS, CompareSpec, SideSpec
from latencygui.probes.compare.tab.charts import Distributions, Ratios
from latencygui.probes.compare.tab.lines import LinesPage
from latencygui.probes.compare.tab.sides import SideList
from latencygui.records.recording import Result
from latencygui.records.speedups import ordered_speedups, rivals
from latencygui.ui.theme import font
from latencygui.ui.widgets.answer import NextStep
from latencygui.ui.widgets.basic import (
    Label,
    captioned,
    card,
    column,
    keep_units,
    plain_tooltip,
    row,
)
from latencygui.ui.widgets.probe_tab import ProbeTab
from latencygui.ui.widgets.tables import PlainTable

_RIGHT = Qt.AlignmentFlag.AlignRight | Qt.AlignmentFlag.AlignVCenter
MOST_LAYERS = 300
LAYERS_PAGE, LINES_PAGE = 1, 2
LONGER_S = 20


class Tab(ProbeTab[CompareResult]):
    kind = "compare"
    run_text = "Compare"
    purpose = (
        "Is it really faster? The sides run in short rounds of random order, so that drift falls "
        "on all alike. Name models or recordings above, or change a setting of one model. "
        "Recordings of a watched script are compared line by line."
    )
    needs_model = False
    describes_itself = True

    def __init__(self, engine: Engine) -> None:
        content = QWidget()
        details, take_turns = QCheckBox("First call, memory and layers"), QCheckBox("Take turns")
        details.setChecked(True)
        details.setToolTip("After the verdict, this loads each side again in a fresh process.")
        take_turns.setToolTip("Keep one model in memory at a time. The interval gets wider.")
        super().__init__(engine, content, [details, take_turns])
        self.details, self.take_turns, self.sides = details, take_turns, SideList()
        self.sides.submitted.connect(self.run.click)
        layout = self.layout()
        assert isinstance(layout, QBoxLayout)
        layout.insertWidget(0, self.sides)

        self._asked: tuple[CompareSpec, Result | None] | None = None  # and the result before it
        self.distributions, self.ratios = Distributions(), Ratios()
        self.figures = PlainTable(("Side by side",), figures=())
        self.remarks = QPlainTextEdit(readOnly=True)
        self.remarks.setAccessibleName("How the sides were compared")
        self.remarks.setFrameShape(QFrame.Shape.NoFrame)
        self.remarks.setFont(font(0.92))
        self.remarks.setFixedHeight(self.remarks.fontMetrics().lineSpacing() * 6 + 10)
        self.against = QComboBox()
        self.against.setSizeAdjustPolicy(
            QComboBox.SizeAdjustPolicy.AdjustToMinimumContentsLengthWithIcon
        )
        self.against.currentIndexChanged.connect(lambda: self._show_layers())
        self.layer_sentence = Label(role="muted", scale=0.92, wrap=True)
        self.layers = PlainTable(("Layer", "Side 1", "Side 2", "Change"), (1, 2, 3))
        layers_page = QWidget()
        caption, _ = captioned("Side 1 against", self.against)
        choice = row(caption, (self.against, 1))
        layers_page.setLayout(column(choice, self.layer_sentence, (self.layers, 1), margin=4))
        self.pages = QTabWidget(documentMode=True)
        self.lines = LinesPage()
        self.pages.addTab(self.figures, "Side by side")
        self.pages.addTab(layers_page, "Layers")
        self.pages.addTab(self.lines, "Lines")
        charts = card(column((self.distributions, 1), self.ratios, margin=4))
        right = column((self.pages, 1), self.remarks)
        self._halves = row((charts, 4), (right, 4))
        content.setLayout(column((self._halves, 1)))

    def options(self) -> CompareSpec:
        take_turns, details = self.take_turns.isChecked(), self.details.isChecked()
        return CompareSpec(of_one_kind(self.sides.specs()), take_turns=take_turns, details=details)

    def start_with(self, options: CompareSpec) -> None:
        self._asked = options, self._status.recording.latest(self.kind)
        super().start_with(options)

    def next_step(self, result: CompareResult) -> NextStep | None:
        best, spec = result.comparisons[result.best], self._shown_spec()
        if result.sides[0].script:
            return NextStep("Compare another recording", self.sides.add.click)
        if spec:
            side = spec.sides[result.best + 1]
            is_launch_bound = any(each.id == "launch-bound" for each in best.reasons)
            if is_launch_bound and not any("cuda-graph" in s.settings.speedups for s in spec.sides):
                return NextStep("Try a CUDA graph on each", lambda: self._compare_graphs(spec))
            if best.verdict == "inconclusive" and best.interleaved and not spec.seconds:
                longer = replace(spec, seconds=LONGER_S)
                return NextStep(f"Measure for {LONGER_S} s", lambda: self.start_with(longer))
            if best.verdict == "faster" and not (side.recorded or side.place):
                meaning = "Measures it live, with its settings, in the Latency tab."
                return NextStep(f"Open side {result.best + 2}", lambda: self._open(side), meaning)
        return self.lead_to(SPEED_UP)

    def _shown_spec(self) -> CompareSpec | None:
        """Returns what was asked for, if the result that is shown is the answer to that."""
        if self._asked is None or self._status.is_opened:
            return None
        spec, earlier = self._asked
        is_answer = self.result is self._status.recording.latest(self.kind) is not earlier
        return spec if is_answer else None

    def _compare_graphs(self, spec: CompareSpec) -> None:
        def with_graph(side: SideSpec) -> SideSpec:
            kept = set(side.settings.speedups) - rivals("cuda-graph")
            speedups = ordered_speedups({*kept, "cuda-graph"})
            return replace(side, settings=replace(side.settings, speedups=speedups))

        self.start_with(replace(spec, sides=tuple(map(with_graph, spec.sides))))

    def _open(self, side: SideSpec) -> None:
        changes = {k: v for k, v in vars(side.settings).items() if k not in FIXED_IN_ROUNDS}
        self.engine.open(side.request, **changes)

    def show_status(self, status: Status) -> None:
        super().show_status(status)
        self.sides.show_status(status)

    def show_result(self, result: Result[CompareResult]) -> None:
        data, sides = result.data, result.data.sides
        self._show_words(data)
        self.distributions.show_sides(sides)
        self.ratios.show_ratios(data.comparisons)
        self._halves.setStretch(1, min(max(4, len(sides) + 1), 6))  # a column for each side
        self._show_lines(data)
        self._show_figures(present.side_by_side(data))
        with QSignalBlocker(self.against):
            chosen = self.against.currentIndex()
            self.against.clear()
            self.against.addItems([f"{n}: {side.name}" for n, side in enumerate(sides[1:], 2)])
            self.against.setCurrentIndex(chosen if 0 <= chosen < self.against.count() else 0)
        self._show_layers()

    def _show_words(self, data: CompareResult) -> None:
        """Explains the best side under the answer, and the others below the table."""
        said = present.reason_sentences([data.comparisons[data.best]])
        remarks = [each for each in present.reason_sentences(data.comparisons) if each not in said]
        for index, each in enumerate(data.comparisons):
            if found := each.outputs:
                sentence = output_sentence(f"side {index + 2}", found)
                if index == data.best:
                    said.insert(0, sentence)
                elif found.error is None or found.left_out:  # Otherwise the table says it all.
                    remarks.append(sentence)
        self.answer.say(present.answer(data), "\n".join(said))
        self.remarks.setPlainText(keep_units("\n".join([*remarks, " ".join(present.notes(data))])))

    def _show_lines(self, data: CompareResult) -> None:
        """Offers Lines in place of Layers for scripts, and turns to them when they first come."""
        is_script, had_lines = bool(data.sides[0].script), self.lines.data is not None
        self.lines.show_data(data if is_script else None)
        self.pages.setTabVisible(LAYERS_PAGE, not is_script)
        self.pages.setTabVisible(LINES_PAGE, is_script)
        if is_script:
            self._halves.setStretch(1, 7)  # Source needs the width.
        if is_script != had_lines:
            self.pages.setCurrentIndex(LINES_PAGE if is_script else 0)

    def _show_figures(self, rows: list[list[str]]) -> None:
        names, table = rows[0][1:], self.figures
        table.clear()
        table.setColumnCount(len(rows[0]))
        table.setHeaderLabels(["", *(f"Side {number}" for number in range(1, len(names) + 1))])
        table.header().setSectionResizeMode(QHeaderView.ResizeMode.ResizeToContents)
        items = [table.headerItem(), *(table.add_row(*cells) for cells in rows[1:])]
        for number, name in enumerate(names, 1):
            table.headerItem().setToolTip(number, plain_tooltip(name))
            for item in items:
                item.setTextAlignment(number, _RIGHT)

    def _show_layers(self) -> None:
        if self.shown is None:
            return
        data, index = self.shown.data, self.against.currentIndex()
        side, comparison = data.later_sides[index]
        sentence, rows = layer_difference(data.sides[0], side, comparison.verdict)
        if not rows and self.shown.outcome == "measuring":
            sentence = "The layers come last."
        if len(rows) > MOST_LAYERS:
            sentence += f" These are the {MOST_LAYERS} largest changes; the CSV has all."
        self.layer_sentence.setText(keep_units(sentence))
        self.layers.clear()
        self.layers.headerItem().setText(2, f"Side {index + 2}")
        for change in rows[:MOST_LAYERS]:
            self.layers.add_row(*change.cells)
