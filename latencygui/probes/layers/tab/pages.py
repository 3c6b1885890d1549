"""Holds the pages of the Layers tab."""

import math
from collections import Counter, defaultdict
from collections.abc import Callable
from operator import itemgetter
from typing import TypeVar

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QLineEdit, QSplitter, QWidget

from latencygui.probes.layers import phases, present
from latencygui.probes.layers.kernel_names import readable_name
from latencygui.probes.layers.result import FirstCallLayer, KernelTotal, LayersResult
from latencygui.probes.layers.rows import Row
from latencygui.probes.layers.tab.bars import Bar, Bars
from latencygui.probes.layers.tab.boxes import draw_icicle, draw_timeline
from latencygui.probes.layers.tab.span_chart import SpanChart
from latencygui.probes.layers.tab.tree_view import Column, TreeView
from latencygui.text.wording import byte_size, count, duration
from latencygui.ui.widgets.basic import ElidedLabel, Label, column, keep_units

T = TypeVar("T")
Figure = Callable[[T], float | None]  # reads one figure of a row


def _time(title: str, ms: Figure[T], meaning: str = "", widest: str = "0.888 ms") -> Column[T]:
    def text(row: T) -> str:
        return "" if ms(row) is None else duration(ms(row))

    return Column(title, text, ms, widest, meaning)


def _text(title: str, text: Callable[[T], str], widest: str = "") -> Column[T]:
    return Column(title, text, text, widest, is_figure=False)


def _amount(title: str, number: Figure[T], widest: str, meaning: str = "") -> Column[T]:
    return Column(title, lambda row: present.amount_text(number(row)), number, widest, meaning)


def _share(row: Row) -> str:
    return f"{row.share:.1%}"


def _output_elements(row: Row) -> int:
    return math.prod(row.output_shape or [0])


def _launches(row: FirstCallLayer) -> str:
    first, steady = row.first_kernels, row.steady_kernels
    return str(first or "") if first == steady else f"{first}, then {steady}"


def _paid_for(row: FirstCallLayer) -> str:
    return f"    {present.causes_text(row.paid_ms)}"


LAYER_COLUMNS: list[Column[Row]] = [
    Column("Layer", lambda row: row.name, lambda row: row.path, is_figure=False),
    _text("Type", lambda row: row.type, "BatchNorm2d"),
    _time(
        "Self",
        lambda row: None if row.is_detail else row.own_cost_ms,
        "Its total, less its children's",
    ),
    _time("Total", lambda row: row.cost_ms, "With its children. On a GPU, kernels plus idle"),
    Column("Share", _share, lambda row: row.cost_ms, "100.0%", "Its total, of the whole call"),
    _time("Kernels", present.ON_GPU["Kernels"], "How long the GPU worked for it and its children"),
    _time(
        "Idle",
        present.ON_GPU["Idle"],
        "How long the GPU waited for the host to launch their kernels",
    ),
    _time("Host", present.ON_GPU["Host"], "How long the host took to launch them"),
    _amount("Calls", lambda row: row.calls, "Calls"),
    Column("Output", present.shape_text, _output_elements, "88x888x88x888", "Of its first call"),
    _amount("Params", lambda row: row.parameters, "Params", "Parameters, with its children's"),
    _amount(
        "FLOPs", lambda row: row.flops, "88.8 M", "Of matrix products, convolutions and attention"
    ),
]
GPU_COLUMNS = (5, 6, 7)
KERNEL_COLUMNS: list[Column[KernelTotal]] = [
    Column("Name", lambda row: readable_name(row.name), lambda row: row.name, is_figure=False),
    _amount("Calls", lambda row: row.calls, "Calls"),
    _time("Time", lambda row: row.ms),
]
FIRST_CALL_COLUMNS: list[Column[FirstCallLayer]] = [
    _text("Layer", lambda row: row.path, "encoder.layers.encoder_layer_10.self_attention"),
    _time(
        "First call",
        lambda row: row.first_ms,
        "Its own time on the host, less its children's",
        "First call__",
    ),
    _time(
        "Steady", lambda row: row.steady_ms, "The same, in the profiled steady call", "First call__"
    ),
    Column("Kernels", _launches, lambda row: row.first_kernels, "888, then 888"),
    Column("    Paid for", _paid_for, lambda row: row.extra_ms, is_figure=False),
]
KERNELS_COLUMN = 3


def _phase_column(number: int, title: str) -> Column[phases.PhaseRow]:
    widest = "Each later token__" if number else ""
    return Column(title, lambda row: row.cells[number], itemgetter(number), widest, "", number > 0)


PHASE_COLUMNS = [_phase_column(*each) for each in enumerate(phases.TITLES)]


def _with_descendants(rows: list[Row], number: int) -> set[int]:
    numbers = {number}
    for other in range(number + 1, len(rows)):
        if rows[other].parent in numbers:
            numbers.add(other)
    return numbers


class TreePage(QWidget):
    def __init__(self) -> None:
        super().__init__()
        self._rows: list[Row] = []
        self._noun = "Kernels"
        self.icicle = SpanChart("Icicle chart of the layers", tallest_row=22, has_axis=False)
        self.icicle.setMinimumHeight(40)
        self.tree = TreeView("Layers", LAYER_COLUMNS, is_flat=False)
        self.tree.setTextElideMode(Qt.TextElideMode.ElideMiddle)  # A line's number is last.
        self.kernels = TreeView("Kernels of the selected layer", KERNEL_COLUMNS)
        self.caption = ElidedLabel(bold=True)
        self.search = QLineEdit(placeholderText="Search by path or type", clearButtonEnabled=True)
        self.search.setAccessibleName("Search the layers")
        self.search.textChanged.connect(self.tree.search)
        self.icicle.picked.connect(self.tree.pick)
        self.tree.picked.connect(self._show_layer)
        beside, tables = QWidget(), QSplitter()
        beside.setLayout(column(self.search, self.caption, self.kernels, spacing=4))
        tables.addWidget(self.tree)
        tables.addWidget(beside)
        tables.setStretchFactor(0, 2)
        tables.setStretchFactor(1, 1)
        tables.setSizes([900, 360])
        self._split = QSplitter(Qt.Orientation.Vertical)
        self._split.addWidget(self.icicle)
        self._split.addWidget(tables)
        self._split.setStretchFactor(1, 1)
        self.setLayout(column(self._split))

    def show_data(self, data: LayersResult, rows: list[Row]) -> None:
        self._rows, self._noun = rows, "Kernels" if data.on_gpu else "Operators"
        draw_icicle(self.icicle, data, rows)
        height = min(16 + 20 * (max(row.depth for row in rows) + 2), 160)
        self._split.setSizes([height, max(self._split.height() - height, 200)])
        for number in GPU_COLUMNS:
            self.tree.setColumnHidden(number, not data.on_gpu)
        self.tree.show_rows(rows, parents=[row.parent for row in rows])
        if data.phases:  # They and the model above its layers take two more levels.
            self.tree.expandToDepth(2)
        if data.phase("decoding"):  # The prefill's layers would push it out of view.
            self.tree.collapse(self.tree.model().index(0, 0))
        self.tree.reveal(
            max(range(len(rows)), key=lambda n: rows[n].own_cost_ms * (rows[n].kind == "layer"))
        )
        self.tree.search(self.search.text())
        self._show_layer(0)
        self.icicle.select(set())

    def _show_layer(self, number: int) -> None:
        calls: Counter[str] = Counter()
        ms: dict[str, float] = defaultdict(float)
        for member in _with_descendants(self._rows, number):
            for kernel in self._rows[member].kernels:
                calls[kernel.name] += kernel.calls
                ms[kernel.name] += kernel.ms
        totals = [KernelTotal(name, calls[name], ms[name]) for name in calls]
        self.kernels.show_rows(sorted(totals, key=lambda total: -total.ms))
        row = self._rows[number]
        self.caption.setText(row.source if row.is_detail else f"{self._noun} under {row.path}")
        self.icicle.select({number})


class TimelinePage(QWidget):
    def __init__(self) -> None:
        super().__init__()
        self._rows: list[Row] = []
        self.chart = SpanChart("Timeline of the profiled call", tallest_row=34, has_axis=True)
        self.hint = ElidedLabel(role="muted", scale=0.92)
        self.setLayout(column((self.chart, 1), self.hint))

    def show_data(self, data: LayersResult, rows: list[Row]) -> None:
        self._rows = rows
        draw_timeline(self.chart, data, rows)
        self.chart.select(set())
        hint = "Scroll or press + and - to zoom, drag to move, double-click to see it all."
        if data.on_gpu:
            hint = f"Click a layer to see where its kernels ran. {hint}"
        if left_out := data.timeline.left_out:
            hint = f"{count(left_out, 'short span')} left out. {hint}"
        self.hint.setText(hint)

    def show_layer(self, number: int) -> None:
        self.chart.select(_with_descendants(self._rows, number))


class PhasesPage(QWidget):
    def __init__(self) -> None:
        super().__init__()
        self.sentence = Label(wrap=True)
        self.table = TreeView("Prefill and decoding by type of layer", PHASE_COLUMNS)
        self.setLayout(column(self.sentence, (self.table, 1)))

    def show_data(self, data: LayersResult) -> None:
        self.sentence.setText(keep_units(phases.phases_sentence(data)))
        self.table.show_rows(phases.phase_rows(data))


class FirstCallPage(QWidget):
    def __init__(self) -> None:
        super().__init__()
        self.sentence = Label(wrap=True)
        self.table = TreeView("First call by layer", FIRST_CALL_COLUMNS)
        self.setLayout(column(self.sentence, (self.table, 1)))

    def show_data(self, data: LayersResult) -> None:
        untraced = "" if data.first_call else " It has not been traced layer by layer."
        self.sentence.setText(keep_units(present.first_call_sentence(data) + untraced))
        self.table.setColumnHidden(KERNELS_COLUMN, not data.on_gpu)
        self.table.show_rows(present.first_call_rows(data))


class BarsPage(QWidget):
    def __init__(self, name: str) -> None:
        super().__init__()
        self.sentence, self.bars = Label(wrap=True), Bars(name)
        self.setLayout(column(self.sentence, (self.bars, 1)))

    def show_bars(self, sentence: str, bars: list[Bar]) -> None:
        self.sentence.setText(sentence)
        self.bars.show_bars(bars)


def memory_bars(data: LayersResult) -> list[Bar]:
    if data.memory is None:
        return []
    bars, pieces, start = [], [], 0.0
    for name, size, meaning in present.memory_parts(data):
        end = start + (size or 0)
        pieces.append((start, end, "truth" if end <= data.memory.peak_bytes else "muted"))
        bars.append(Bar(name, byte_size(size), meaning, pieces[-1:]))
        start = end
    return [*bars, Bar("Needed", byte_size(data.memory.needed_bytes), "", pieces, is_total=True)]


def totals_bars(data: LayersResult) -> list[Bar]:
    def bar(name: str, ms: float, meaning: str, colour: str, is_total: bool = False) -> Bar:
        return Bar(name, duration(ms), meaning, [(0, ms, colour)], is_total)

    if data.profiler_table is None:
        return []
    sums = [
        bar(f"Sum of “{name}”", ms, meaning, "stopwatch")
        for name, ms, meaning in present.profiler_sums(data)
        if ms is not None
    ]
    table_ms = data.profiler_table.call_ms
    parts = f"{present.sum_sentence(data)} {present.choice_sentence(data)}"
    pieces = [(0, data.busy_ms, "truth"), (data.busy_ms, data.total_ms, "muted")]
    return [
        *sums,
        bar("The call in that table", table_ms, "By a synchronized stopwatch.", "truth"),
        Bar("Counted once", duration(data.total_ms), parts, pieces, is_total=True),
        bar("Without the profiler", data.unprofiled_ms, "What the model takes.", "truth", True),
    ]
