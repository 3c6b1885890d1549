"""The pages of the Layers tab."""

import math

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QLineEdit, QSplitter, QWidget

from latencygui.probes.layers import present as layers
from latencygui.probes.layers.present import Data
from latencygui.probes.layers.tab.bars import Bar, Bars
from latencygui.probes.layers.tab.boxes import draw_icicle, draw_timeline
from latencygui.probes.layers.tab.span_chart import SpanChart
from latencygui.probes.layers.tab.tree_view import Column, TreeView
from latencygui.text.wording import byte_size, count, duration
from latencygui.ui.widgets.basic import ElidedLabel, Label, column, keep_units

ZOOMING = "Scroll or press + and - to zoom, drag to move, double-click to see it all."


def _time(title: str, key: str, meaning: str = "", widest: str = "0.888 ms") -> Column:
    return Column(
        title, lambda row: "" if row[key] is None else duration(row[key]), key, widest, meaning
    )


def _text(title: str, key: str, widest: str = "", sort_key: str = "") -> Column:
    return Column(title, lambda row: row[key], sort_key or key, widest, is_figure=False)


def _amount(title: str, key: str, widest: str, meaning: str = "") -> Column:
    return Column(title, lambda row: layers.amount(row[key]), key, widest, meaning)


LAYER_COLUMNS = (
    _text("Layer", "name", sort_key="path"),
    _text("Type", "type", "BatchNorm2d"),
    _time("Self", "self_ms", "Its own kernels' time (on a CPU, its own time), less its children's"),
    _time("Total", "total_ms", "With its children"),
    Column("Share", lambda row: row["share"], "total_ms", "100.0%", "Its total, of the whole call"),
    _time("Host", "host_ms", "How long the host took to launch it, with its children"),
    _amount("Calls", "calls", "Calls"),
    Column("Output", layers.shape, "elements", "88x888x888x888", "Of its first call"),
    _amount("Params", "parameters", "Params", "Parameters, with its children's"),
    _amount("FLOPs", "flops", "88.8 M", "Of matrix products, convolutions and attention"),
)
HOST_COLUMN = 5
KERNEL_COLUMNS = (_text("Name", "name"), _amount("Calls", "calls", "Calls"), _time("Time", "ms"))
FIRST_CALL_COLUMNS = (
    _text("Layer", "path", "encoder.layers.encoder_layer_10.self_attention"),
    _time(
        "First call", "first_ms", "Its own time on the host, less its children's", "First call__"
    ),
    _time("Steady", "steady_ms", "The same, in the profiled steady call", "First call__"),
    Column("Kernels", lambda row: row["launches"], "first_kernels", "888, then 888"),
    Column("    Paid for", lambda row: f"    {row['paid']}", "extra_ms", is_figure=False),
)
KERNELS_COLUMN = 3


def _family(rows: list[Data], number: int) -> set[int]:
    family = {number}
    for other in range(number + 1, len(rows)):
        if rows[other]["parent"] in family:
            family.add(other)
    return family


class TreePage(QWidget):
    def __init__(self) -> None:
        super().__init__()
        self._rows: list[Data] = []
        self._noun = "Kernels"
        self.icicle = SpanChart("Icicle chart of the layers", tallest_row=22, has_axis=False)
        self.icicle.setMinimumHeight(40)
        self.tree = TreeView("Layers", LAYER_COLUMNS, is_flat=False)
        self.kernels = TreeView("Kernels of the selected layer", KERNEL_COLUMNS)
        self.caption = ElidedLabel(bold=True)
        self.search = QLineEdit()
        self.search.setPlaceholderText("Search by path or type")
        self.search.setAccessibleName("Search the layers")
        self.search.setClearButtonEnabled(True)
        self.search.textChanged.connect(self.tree.search)
        self.icicle.picked.connect(self.tree.pick)
        self.tree.picked.connect(self._show_layer)
        beside, tables = QWidget(), QSplitter()
        beside.setLayout(column(self.search, self.caption, self.kernels, spacing=4))
        tables.addWidget(self.tree)
        tables.addWidget(beside)
        tables.setSizes([930, 330])
        self._split = QSplitter(Qt.Orientation.Vertical)
        self._split.addWidget(self.icicle)
        self._split.addWidget(tables)
        self._split.setStretchFactor(1, 1)
        self.setLayout(column(self._split))

    def show_data(self, data: Data, rows: list[Data]) -> None:
        self._rows, self._noun = rows, "Kernels" if data["clock"] == "device" else "Operators"
        draw_icicle(self.icicle, data, rows)
        height = min(16 + 20 * (max(layers.depths(rows)) + 1), 120)
        self._split.setSizes([height, max(self._split.height() - height, 200)])
        self.tree.setColumnHidden(HOST_COLUMN, data["clock"] == "host")
        self.tree.show_rows(
            [
                {
                    **row,
                    "name": layers.short_name(rows, number),
                    "share": layers.percent(row["total_ms"], data),
                    "elements": math.prod(row["output_shape"] or [0]),
                }
                for number, row in enumerate(rows)
            ]
        )
        self.tree.search(self.search.text())
        self._show_layer(0)
        self.icicle.select(set())

    def _show_layer(self, number: int) -> None:
        family, merged = _family(self._rows, number), dict[str, Data]()
        for kernel in (each for member in family for each in self._rows[member]["kernels"]):
            entry = merged.setdefault(kernel["name"], {**kernel, "calls": 0, "ms": 0.0})
            entry["calls"] += kernel["calls"]
            entry["ms"] += kernel["ms"]
        self.kernels.show_rows(sorted(merged.values(), key=lambda entry: -entry["ms"]))
        self.caption.setText(f"{self._noun} under {self._rows[number]['path']}")
        self.icicle.select({number})


class TimelinePage(QWidget):
    def __init__(self) -> None:
        super().__init__()
        self._rows: list[Data] = []
        self.chart = SpanChart("Timeline of the profiled call", tallest_row=34, has_axis=True)
        self.hint = ElidedLabel(role="muted", scale=0.92)
        self.setLayout(column((self.chart, 1), self.hint))

    def show_data(self, data: Data, rows: list[Data]) -> None:
        self._rows = rows
        draw_timeline(self.chart, data, rows)
        self.chart.select(set())
        left_out = data["timeline"]["left_out"]
        self.hint.setText(
            f"{count(left_out, 'short span')} left out. " * bool(left_out)
            + "Click a layer to see where its kernels ran. " * (data["clock"] == "device")
            + ZOOMING
        )

    def show_layer(self, number: int) -> None:
        self.chart.select(_family(self._rows, number))


class FirstCallPage(QWidget):
    def __init__(self) -> None:
        super().__init__()
        self.sentence = Label(wrap=True)
        self.table = TreeView("First call by layer", FIRST_CALL_COLUMNS)
        self.setLayout(column(self.sentence, (self.table, 1)))

    def show_data(self, data: Data, rows: list[Data]) -> None:
        untraced = " It has not been traced layer by layer." * (not data["first_call"])
        self.sentence.setText(keep_units(layers.first_call_sentence(data) + untraced))
        self.table.setColumnHidden(KERNELS_COLUMN, data["clock"] == "host")
        self.table.show_rows(
            [
                {**row, "paid": layers.paid_for(row["paid_ms"]), "launches": _launches(row)}
                for row in layers.first_call_rows(data)
            ]
        )


def _launches(row: Data) -> str:
    first, steady = row["first_kernels"], row["steady_kernels"]
    return str(first or "") if first == steady else f"{first}, then {steady}"


class MemoryPage(QWidget):
    def __init__(self) -> None:
        super().__init__()
        self.sentence, self.bars = Label(wrap=True), Bars("Memory by use")
        self.setLayout(column(self.sentence, (self.bars, 1)))

    def show_data(self, data: Data, rows: list[Data]) -> None:
        memory, bars, pieces, used = data["memory"], [], [], 0
        for name, size, meaning in layers.memory_parts(data):
            is_tensors = used + (size or 0) <= memory["peak_bytes"]
            pieces.append((used, used := used + (size or 0), "truth" if is_tensors else "muted"))
            bars.append(Bar(name, byte_size(size), meaning, pieces[-1:]))
        bars.append(Bar("Needed", byte_size(memory["needed_bytes"]), "", pieces, is_total=True))
        self.sentence.setText(layers.memory_sentence(data))
        self.bars.show_bars(bars)


class TotalsPage(QWidget):
    def __init__(self) -> None:
        super().__init__()
        self.sentence, self.bars = Label(wrap=True), Bars("The profiler's sums, and the true total")
        self.setLayout(column(self.sentence, (self.bars, 1)))

    def show_data(self, data: Data, rows: list[Data]) -> None:
        def bar(name: str, ms: float, meaning: str, colour: str, is_total: bool = False) -> Bar:
            return Bar(name, duration(ms), meaning, [(0, ms, colour)], is_total)

        bars = [
            bar(f"Sum of “{name}”", ms, meaning, "stopwatch")
            for name, ms, meaning in layers.profiler_sums(data)
        ]
        table_ms, total_ms = data["profiler_table"]["call_ms"], data["total_ms"]
        busy_ms = total_ms - data["idle_ms"]
        pieces = [(0, busy_ms, "truth"), (busy_ms, total_ms, "muted")]
        quickest = (
            f"The quickest of {count(data['profiled_calls'], 'profiled call')} "
            f"(median {duration(data['profiled_median_ms'])})."
        )
        if data.get("head_start_ms"):
            quickest = "With a head start for the host."
        bars += [
            bar("The call in that table", table_ms, "By a synchronized stopwatch.", "truth"),
            Bar(
                "Counted once",
                duration(total_ms),
                f"{layers.sum_sentence(data)} {quickest}",
                pieces,
                True,
            ),
            bar("Without the profiler", data["latency_ms"], "What the model takes.", "truth", True),
        ]
        self.sentence.setText(keep_units(layers.profiler_sentence(data)))
        self.bars.show_bars(bars)
