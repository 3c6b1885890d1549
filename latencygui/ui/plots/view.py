"""Draws the grid of plots: a run's start or its tokens, the live plot and the distribution."""

import math
from collections.abc import Sequence
from typing import Literal

import numpy as np
import pyqtgraph as pg
from numpy.typing import NDArray
from PySide6.QtCore import QEvent, QPointF, QTimer, Signal
from PySide6.QtGui import QResizeEvent

from latencygui.findings.run_report import RunReport
from latencygui.records.recording import Recording
from latencygui.text.wording import duration
from latencygui.ui.plots.annotations import Marks
from latencygui.ui.plots.axes import Scale, round_up
from latencygui.ui.plots.caption import Caption
from latencygui.ui.plots.distribution import Distribution
from latencygui.ui.plots.envelope import Columns
from latencygui.ui.plots.marks import MarkWriter
from latencygui.ui.plots.panes import PARTS, Panes, part_colours
from latencygui.ui.plots.timeline import Timeline
from latencygui.ui.plots.token_pane import TokenPane
from latencygui.ui.theme import Theme, current_theme

FOLLOWED_S = 20
FEWEST_SHOWN = 60
START_CALLS = 30
RECENT_CALLS = 200
Mode = Literal["follow", "all", "free"]


class PlotView(pg.GraphicsLayoutWidget):
    mode_changed = Signal(str)
    hovered = Signal(str)
    run_clicked = Signal(int)

    def __init__(self) -> None:
        super().__init__()
        self.setAccessibleName("Latency of each iteration")
        self.timeline = Timeline(Recording())
        self.latency_scale = Scale()
        self.mode: Mode = "follow"
        self.shown = (0, FEWEST_SHOWN)
        self._reports: Sequence[RunReport] = ()
        self._focus: int | None = None
        self._finding_id = ""
        self._drawn_state: object = None
        self._drawn_start_state: object = None
        self.start = Panes(self.latency_scale, show_values=True)
        self.live = Panes(self.latency_scale, show_values=False)
        self.distribution = Distribution(self.latency_scale)
        self.tokens = TokenPane(self.latency_scale)
        self.shows_tokens = False
        self._lay_out()
        for plot in self.live.plots:
            plot.setMouseEnabled(x=True, y=False)
            plot.vb.sigRangeChangedManually.connect(lambda _, box=plot.vb: self._moved_by_hand(box))
        self.scene().sigMouseMoved.connect(self._read_out)
        self.scene().sigMouseClicked.connect(lambda click: self._pick_run(click.scenePos()))

    def _lay_out(self) -> None:
        unit, grid = self.fontMetrics().height(), self.ci.layout
        self._axis_width = unit * 3 + 8
        self.titles = [Caption(self._axis_width), Caption(), Caption()]
        self.queue_caption, self.parts_caption = Caption(), Caption()
        for index, title in enumerate(self.titles):
            self.addItem(title, 0, index)
        for index, panes in enumerate((self.start, self.live)):
            for line, plot in enumerate(panes.plots, start=1):
                self.addItem(plot, line, index)
                plot.getAxis("left").setWidth(1 if index else self._axis_width)
        self.tokens.plot.getAxis("left").setWidth(self._axis_width)
        self.addItem(self.distribution.plot, 1, 2)
        self.addItem(self.queue_caption, 2, 2)
        self.addItem(self.parts_caption, 3, 2)
        grid.setContentsMargins(2, 2, 4, 4)
        grid.setHorizontalSpacing(10)
        grid.setVerticalSpacing(7)
        grid.setRowFixedHeight(0, unit)
        grid.setRowFixedHeight(2, unit * 2.4)
        grid.setRowFixedHeight(3, unit * 5.2)
        grid.setColumnFixedWidth(2, unit * 8.5)
        self.setMinimumHeight(unit * 15)

    def resizeEvent(self, event: QResizeEvent | None) -> None:
        super().resizeEvent(event)
        if event is not None:
            self._share_width()
            QTimer.singleShot(0, self, self._redraw_all)

    def _share_width(self) -> None:
        share = 0.44 if self.shows_tokens else 0.3
        self.ci.layout.setColumnFixedWidth(0, max(190, self.width() * share))

    def _show_tokens(self, shown: bool) -> None:
        """Puts the tokens in the place of the run's start, whose axes the live plot then needs."""
        if shown == self.shows_tokens:
            return
        self.shows_tokens = shown
        for plot in self.start.plots if shown else (self.tokens.plot,):
            self.removeItem(plot)
        if shown:
            self.addItem(self.tokens.plot, 1, 0, rowspan=3)
        else:
            for line, plot in enumerate(self.start.plots, start=1):
                self.addItem(plot, line, 0)
        for plot in self.live.plots:
            plot.getAxis("left").setStyle(showValues=shown)
            plot.getAxis("left").setWidth(self._axis_width if shown else 1)
        self.titles[1].indent = self._axis_width if shown else 0
        self._share_width()
        self.ci.layout.activate()

    def leaveEvent(self, event: QEvent) -> None:
        super().leaveEvent(event)
        self.hovered.emit("")

    def apply_theme(self, theme: Theme) -> None:
        self.setBackground(theme.card)
        for part in (self.start, self.live, self.distribution, self.tokens):
            part.apply_theme(theme)
        self._redraw_all()

    def set_log(self, log: bool) -> None:
        self.latency_scale.log = log
        self._redraw_all()

    def set_mode(self, mode: Mode) -> None:
        self.mode = mode
        self.mode_changed.emit(mode)
        self._draw()

    def zoom_to(self, first: float, end: float) -> None:
        first = min(max(0, round(first)), max(0, len(self.timeline) - 5))
        self.shown = (first, max(first + 5, min(round(end), 2 * len(self.timeline) + FEWEST_SHOWN)))
        self._drawn_state = None
        self.set_mode("free")

    def zoom_by(self, factor: float) -> None:
        first, end = self.shown
        middle, half = (first + end) / 2, (end - first) / 2 / factor
        self.zoom_to(middle - half, middle + half)

    def highlight(self, finding: str) -> None:
        """Shades the iterations of the focused run's finding with this id."""
        self._finding_id = finding
        self._draw()

    def zoom_to_finding(self, finding: str) -> None:
        self._finding_id = finding
        if spans := self.highlighted():
            first, end = spans[0][0], spans[-1][1]
            margin = max(10, (end - first) / 2)
            self.zoom_to(first - margin, end + margin)

    def highlighted(self) -> list[tuple[float, float]]:
        if self._focus is None:
            return []
        first, end = self.timeline.span(self._focus)
        return [
            (first + a - 0.5, first + b - 0.5)
            for finding in self._reports[self._focus].findings
            if finding.id == self._finding_id
            for a, b in (((0, end - first),) if finding.iterations is None else finding.iterations)
        ]

    def show_runs(
        self, recording: Recording, reports: Sequence[RunReport], focus: int | None
    ) -> None:
        if recording is not self.timeline.recording:
            self.timeline = Timeline(recording)
            self.hovered.emit("")
        self.timeline.pull()
        self._reports, self._focus = reports, focus
        self._draw()

    def _redraw_all(self) -> None:
        self._drawn_state = self._drawn_start_state = None
        self._draw()

    def _draw(self) -> None:
        timeline, count = self.timeline, len(self.timeline)
        if self.mode != "free":
            first = timeline.position_seconds_ago(FOLLOWED_S) if self.mode == "follow" else 0
            self.shown = (max(0, min(first, count - FEWEST_SHOWN)), max(count, FEWEST_SHOWN))
        report = None if self._focus is None else self._reports[self._focus]
        self._show_tokens(report is not None and report.summary.times_tokens)
        if report and self._focus is not None and self.shows_tokens:
            self.tokens.draw(timeline.runs[self._focus], report.summary)
        state = (timeline, count, self.shown, self._focus, self._reports, self._finding_id)
        if state == self._drawn_state:
            return
        self._drawn_state = state
        run_first, run_end = (0, 0) if self._focus is None else timeline.span(self._focus)
        knee = report.summary.knee if report else None
        start_end = run_first + max(START_CALLS, knee.iteration * 5 // 2 if knee else 0)
        start_state = (timeline, run_first, start_end, min(start_end, run_end))
        if start_state != self._drawn_start_state:
            self._drawn_start_state = start_state
            self.start.draw(timeline, run_first, start_end, run_end)
        self.live.draw(timeline, *self.shown, count)
        calls = (run.conditions for run in timeline.runs if not run.conditions.is_script)
        self._show_queue(any(conditions.device.queues_work for conditions in calls))
        bottom, top = self._fit_heights()
        self.distribution.draw(timeline, run_first + 1, run_end, bottom, top)
        writer = MarkWriter(timeline, self._reports, self.latency_scale, top)
        live = writer.live_marks(*self.shown)
        start = Marks() if self._focus is None else writer.start_marks(self._focus, start_end)
        live.highlights = start.highlights = self.highlighted()
        self.live.show_marks(live)
        self.start.show_marks(start)
        self._write_captions(report, run_first, run_end)
        self.scene().prepareForPaint()  # Left until the paint, it would ask for a second one.

    def _show_queue(self, shown: bool) -> None:
        if shown != self.queue_caption.isVisible():
            for item in (self.start.queue, self.live.queue, self.queue_caption):
                item.setVisible(shown)
            self.ci.layout.setRowFixedHeight(2, self.fontMetrics().height() * 2.4 if shown else 0)

    def _fit_heights(self) -> tuple[float, float]:
        """Fits the axes to all but the annotated first calls, and returns the latency's range."""
        bottom, top = self.latency_scale.range_for(*self._extremes("timer_ms", "event_ms"))
        for plot in (self.start.latency, self.live.latency, self.distribution.plot):
            plot.setYRange(bottom, top, padding=0)
        total, queued = self._extremes("total")[1], self._extremes("queued")[1]
        for panes in (self.start, self.live):
            panes.parts.setYRange(0, round_up(total * 1.05), padding=0)
            panes.queue.setYRange(0, round_up(max(queued, 1) * 1.1), padding=0)
        return bottom, top

    def _extremes(self, *names: str) -> tuple[float, float]:
        columns = [panes.columns[name] for panes in (self.start, self.live) for name in names]
        lows = np.concatenate([each.low for each in columns])
        highs = np.concatenate([each.high[~self._holds_first_call(each)] for each in columns])
        if np.isnan(highs).all():
            highs = np.concatenate([each.high for each in columns])
        if np.isnan(highs).all():
            return 1.0, 10.0
        return float(np.nanmin(lows)), float(np.nanmax(highs))

    def _holds_first_call(self, columns: Columns) -> NDArray:
        return np.diff(np.searchsorted(self.timeline.starts, columns.edges)) > 0

    def _write_captions(self, report: RunReport | None, first: int, end: int) -> None:
        run = f"run {report.summary.number}" if report else "the run"
        device = report.summary.conditions.device if report else None
        left = (
            f"Time of each token in {run}, by position" if self.shows_tokens else f"Start of {run}"
        )
        self.titles[0].show_lines((left, None))
        emulated = " (emulated)" if device and device.emulated else ""
        self.titles[1].show_lines((f"Latency by iteration{emulated}", None))
        self.titles[2].show_lines((f"Spread of {run}", None))
        warmup = report.summary.warmup_iterations if report else 1
        first_recent = max(first + warmup, end - RECENT_CALLS)
        now = self.timeline.medians((*PARTS, "queued"), first_recent, end)
        depth = ""
        if device and not device.queues_work:
            depth = "a CPU has none"
        elif not math.isnan(now["queued"]):
            depth = f"{now['queued']:.0f} pending"
        elif report and not report.summary.conditions.is_on("cuda_events"):
            depth = "needs events"
        self.queue_caption.show_lines(("Queue depth", None), (depth, None))
        parts = [
            (f"{name.removesuffix('_ms')} {duration(now[name])}", colour)
            for name, colour in zip(PARTS, part_colours(current_theme()), strict=True)
        ]
        if report and report.summary.conditions.is_script:  # Its parts are on the Watch tab.
            parts = [(f"pass {duration(now['call_ms'])}", current_theme().stopwatch)]
        self.parts_caption.show_lines(("Where time went", None), *reversed(parts))

    def _moved_by_hand(self, box: pg.ViewBox) -> None:
        left, right = box.viewRange()[0]
        self.zoom_to(left + 1, right)

    def _pick_run(self, point: QPointF) -> None:
        for plot in self.live.plots:
            if self.timeline.runs and plot.vb.sceneBoundingRect().contains(point):
                self.run_clicked.emit(self.timeline.run_at(plot.vb.mapSceneToView(point).x() + 0.5))

    def _read_out(self, point: QPointF) -> None:
        box = self.tokens.plot.vb
        if self.shows_tokens and box.sceneBoundingRect().contains(point):
            self.hovered.emit(self.tokens.describe(box.mapSceneToView(point).x()))
            return
        for plot in (*(() if self.shows_tokens else self.start.plots), *self.live.plots):
            if plot.vb.sceneBoundingRect().contains(point):
                self.hovered.emit(self.timeline.describe(round(plot.vb.mapSceneToView(point).x())))
                return
        self.hovered.emit("")
