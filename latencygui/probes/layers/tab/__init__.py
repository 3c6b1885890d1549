"""Defines the Layers tab, which shows where one call's time and memory go."""

import functools

from PySide6.QtWidgets import QCheckBox, QTabWidget, QWidget

from latencygui.engine.engine import Engine
from latencygui.engine.status import Status
from latencygui.probes import SPEED_UP
from latencygui.probes.layers import present
from latencygui.probes.layers.chrome_trace import write_chrome_trace
from latencygui.probes.layers.result import Layer, LayersResult
from latencygui.probes.layers.rows import tree_rows
from latencygui.probes.layers.spec import LayersSpec
from latencygui.probes.layers.tab import pages
from latencygui.records.recording import Result
from latencygui.text.wording import byte_size, count, duration
from latencygui.ui.dialogs.files import ask_to_save
from latencygui.ui.widgets.answer import NextStep
from latencygui.ui.widgets.basic import button, column, keep_units, row
from latencygui.ui.widgets.figure import Figure
from latencygui.ui.widgets.probe_tab import ProbeTab


class Tab(ProbeTab[LayersResult]):
    kind = "layers"
    run_text = "Profile"
    purpose = (
        "See where one call's time and memory go, layer by layer, with every microsecond counted "
        "once. The profiler runs in a process of its own, so the live figures stay untouched."
    )

    def __init__(self, engine: Engine) -> None:
        content = QWidget()
        first_call = QCheckBox("Trace the first call")
        first_call.setChecked(True)
        first_call.setToolTip("This loads the model a second time, in a fresh process.")
        export_trace = button("Export trace…", self._ask_to_export_trace)
        super().__init__(engine, content, [first_call, export_trace])
        self.first_call, self.export_trace = first_call, export_trace
        self.export_trace.setToolTip("A Chrome trace of the profiled call, which Perfetto opens")
        self._drawn_layers: tuple[Layer, ...] | None = None

        self.latency = Figure("Latency", "truth", "The median, before any profiler ran.")
        self.total = Figure("Profiled call", "", "The call that the tree divides up.")
        self.naive = Figure(
            "Profiler's table", "stopwatch", "One column of key_averages(), added up."
        )
        self.memory = Figure("Memory needed", "", "The page Memory has its parts.")
        figures = (self.latency, self.total, self.naive, self.memory)
        for figure in figures:
            figure.setProperty("role", "card")
            figure.setContentsMargins(9, 2, 9, 3)

        self.tree_page, self.timeline_page = pages.TreePage(), pages.TimelinePage()
        self.phases_page, self.first_call_page = pages.PhasesPage(), pages.FirstCallPage()
        self.memory_page = pages.BarsPage("Memory by use")
        self.totals_page = pages.BarsPage("The profiler's sums, and the true total")
        self.pages = QTabWidget(documentMode=True)
        for title, page in (
            ("Tree", self.tree_page),
            ("Prefill and decoding", self.phases_page),
            ("Timeline", self.timeline_page),
            ("First call", self.first_call_page),
            ("Memory", self.memory_page),
            ("Profiler's totals", self.totals_page),
        ):
            page.setContentsMargins(0, 6, 0, 0)
            self.pages.addTab(page, title)
        self.tree_page.tree.picked.connect(self.timeline_page.show_layer)
        self.timeline_page.chart.picked.connect(self.tree_page.tree.pick)
        self.timeline_page.chart.picked.connect(self.timeline_page.show_layer)
        content.setLayout(column(row(*((each, 1) for each in figures)), (self.pages, 1), spacing=4))

    def options(self) -> LayersSpec:
        return LayersSpec(self.first_call.isChecked())

    def next_step(self, result: LayersResult) -> NextStep:
        return self.lead_to(SPEED_UP)

    def show_lesson(self) -> None:
        self.pages.setCurrentWidget(self.totals_page)

    def show_status(self, status: Status) -> None:
        super().show_status(status)
        self.export_trace.setEnabled(self.result is not None)

    def show_result(self, result: Result[LayersResult]) -> None:
        data = result.data
        self.latency.show_figure(duration(data.latency_ms), "without the profiler")
        quickest = f"quickest of {count(data.profiled_calls, 'call')}"
        if data.shortened:
            quickest = f"its first {data.shortened.tokens} tokens"
        self.total.show_figure(duration(data.total_ms), quickest)
        if data.profiler_table:
            naive_name, naive_ms = present.naive_total(data.profiler_table)
            self.naive.show_figure(duration(naive_ms), f"sum of “{naive_name}”")
        if data.memory:
            tensors = f"tensors: {byte_size(data.memory.peak_bytes)}"
            self.memory.show_figure(byte_size(data.memory.needed_bytes), tensors)
        for figure, page, known in (
            (self.naive, self.totals_page, data.profiler_table),
            (self.memory, self.memory_page, data.memory),
        ):
            figure.setVisible(known is not None)
            self.pages.setTabVisible(self.pages.indexOf(page), known is not None)
        sentences = [
            present.shortened_sentence(data),
            present.sum_sentence(data),
            present.overhead_sentence(data),
            *data.notes,
        ]
        self.answer.say(present.headline(data), " ".join(filter(None, sentences)))
        self.first_call_page.show_data(data)
        # The first call arrives later, and must not undo what the user has opened meanwhile.
        if data.layers == self._drawn_layers:
            return
        self._drawn_layers, rows = data.layers, tree_rows(data)
        self.tree_page.show_data(data, rows)
        self.pages.setTabVisible(self.pages.indexOf(self.phases_page), bool(data.phases))
        self.phases_page.show_data(data)
        self.timeline_page.show_data(data, rows)
        self.memory_page.show_bars(present.memory_sentence(data), pages.memory_bars(data))
        sentence = keep_units(present.profiler_sentence(data))
        self.totals_page.show_bars(sentence, pages.totals_bars(data))

    def _ask_to_export_trace(self) -> None:
        if self.shown:
            write = functools.partial(write_chrome_trace, call=self.shown.data)
            ask_to_save(self, "Export trace", "trace", "json", lambda path: self.write(path, write))
