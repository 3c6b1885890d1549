"""Joins the plot of passes, the details below it and the source beside it."""

from collections.abc import Sequence

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QRadioButton, QSplitter

from latencygui.probes.watch.present import missed_share
from latencygui.probes.watch.result import Budget, Statement, Watch
from latencygui.probes.watch.tab.bands import Bands
from latencygui.probes.watch.tab.details import Details, short_place
from latencygui.probes.watch.tab.one_pass import examine_pass
from latencygui.probes.watch.tab.passes import CLOCKS
from latencygui.probes.watch.tab.plot import PassPlot
from latencygui.probes.watch.tab.source_table import COLUMNS
from latencygui.probes.watch.tab.source_view import SourceView
from latencygui.records.recording import Run
from latencygui.text.wording import duration
from latencygui.ui.widgets.basic import ElidedLabel, Label, button, card, column, keep_units, row


class Panes(QSplitter):
    def __init__(self) -> None:
        super().__init__()
        self._watch: Watch | None = None
        self._bands = Bands()
        self.plot, self.source, self.details = PassPlot(), SourceView(), Details()
        self.clocks = {clock: QRadioButton() for clock in CLOCKS}
        for (clock, switch), (title, meaning) in zip(self.clocks.items(), COLUMNS[1:], strict=True):
            switch.setText(title)
            switch.setToolTip(meaning)
            switch.setChecked(clock == self.plot.clock)
            switch.toggled.connect(
                lambda on, clock=clock: self.plot.set_clock(clock) if on else None
            )
        self.budget = ElidedLabel(role="alert", scale=0.95)
        self.slowest = button("Slowest pass", self.plot.pick_slowest, "link")
        self.show_all = button("Show all", self.plot.show_all, "link")
        self.show_all.hide()
        self.caption = Label(wrap=True, scale=0.95)
        self.means = button("Back to the means", lambda: self.plot.pick(None), "link")
        self.means.hide()
        self.length = button("", self.source.flip_length, "link")
        self.length.hide()
        self._lay_out()
        self.plot.zoom_changed.connect(lambda: self.show_all.setVisible(self.plot.is_zoomed))
        self.plot.picked_changed.connect(self._show_picked)
        self.source.length_changed.connect(self._show_length)
        self.source.finding_wanted.connect(self.details.show_finding)
        self.details.line_wanted.connect(self.source.go_to)

    def _lay_out(self) -> None:
        top = row(*self.clocks.values(), (self.budget, 1), self.show_all, self.slowest, spacing=10)
        top.setContentsMargins(4, 0, 0, 0)
        down = QSplitter(Qt.Orientation.Vertical)
        down.addWidget(card(column(top, (self.plot, 1), spacing=0, margin=3)))
        down.addWidget(self.details)
        self.addWidget(down)
        title = row((self.caption, 1), self.means, self.length, spacing=10, margin=3)
        self.addWidget(card(column(title, (self.source, 1), spacing=0, margin=2)))
        for splitter, sizes in ((down, [340, 150]), (self, [560, 700])):
            splitter.setChildrenCollapsible(False)
            splitter.setSizes(sizes)
            for index, size in enumerate(sizes):
                splitter.setStretchFactor(index, size // 100)

    def forget_passes(self) -> None:
        self._bands = Bands()
        self.source.forget_outline()
        self.plot.forget_passes()

    def show_watch(
        self, watch: Watch, runs: Sequence[Run], notes: Sequence[str], is_running: bool
    ) -> None:
        before, self._watch = self._watch, watch
        if _pass_of(watch) != (before and _pass_of(before)) or not self.plot.passes.leads_to(runs):
            self.forget_passes()
        self._bands.follow(watch)
        bands = self._bands.by_span
        legend = [(bands[s.span], _place(watch, s)) for s in watch.statements if s.span in bands]
        self.plot.show_passes(runs, bands, legend, watch.budget)
        self.budget.setText(_describe_budget(watch.budget) if watch.budget else "")
        has_queue = any(run.conditions.device.queues_work for run in runs)
        for switch in self.clocks.values():
            switch.setVisible(has_queue)
        self.slowest.setVisible(len(self.plot.passes) > 0)
        self.source.show_watch(watch, bands, has_queue)
        self.details.show_watch(watch, notes, is_running)
        if self.plot.picked is None:
            self.caption.setText(_describe_means(watch, len(runs)))

    def _show_length(self) -> None:
        self.length.setVisible(self.source.is_short is not None)
        self.length.setText("All lines" if self.source.is_short else "Main lines")

    def _show_picked(self) -> None:
        plot, watch = self.plot, self._watch
        self.means.setVisible(plot.picked is not None)
        if watch is None:
            return
        if plot.picked is None:
            self.source.show_pass(None)
            self.caption.setText(_describe_means(watch, len(plot.passes.runs)))
            return
        run, number = plot.passes.locate(plot.picked)

        def name_span(span: int) -> str:
            for each in watch.statements:
                if each.span == span:
                    return _place(watch, each, "Line")
            return run.span_names[span].name  # It ran in no steady pass.

        one_pass = examine_pass(run, number, plot.clock, plot.name_pass(plot.picked), name_span)
        self.source.show_pass(one_pass)
        self.caption.setText(keep_units(one_pass.sentence))


def _pass_of(watch: Watch) -> object:
    return watch.loop and (watch.loop.file, watch.loop.line)


def _place(watch: Watch, statement: Statement, word: str = "line") -> str:
    if statement.part == "empty_cache":
        return "empty_cache()"
    is_at_home = watch.loop is not None and statement.file == watch.loop.file
    return f"{word} {statement.line}" if is_at_home else short_place(statement.file, statement.line)


def _describe_budget(budget: Budget) -> str:
    if budget.missed is None:
        return f"Budget: {duration(budget.ms)}"
    return f"{missed_share(budget.missed)} miss the {duration(budget.ms)} budget"


def _describe_means(watch: Watch, runs: int) -> str:
    if not watch.steady_passes:
        return "No pass has been counted yet."
    which = f" of run {watch.run}" if runs > 1 else ""
    if watch.loop and watch.loop.kind == "script":
        return "The whole script. Right-click a line to measure the model that it calls."
    if watch.steady_passes == 1:
        return f"The one pass that counts{which}."
    return f"Means of {watch.steady_passes:,} steady passes{which}. Click a pass to see its own."
