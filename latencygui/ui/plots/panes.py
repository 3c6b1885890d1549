"""Draws three plots over one range of iterations: latency, the queue and where the time went."""

from typing import Any

import numpy as np
import pyqtgraph as pg
from numpy.typing import NDArray
from PySide6.QtCore import QRectF, Qt
from PySide6.QtGui import QColor, QPainter, QPolygonF

from latencygui.ui.plots.annotations import Annotations, Marks
from latencygui.ui.plots.axes import IterationAxis, Scale, ValueAxis
from latencygui.ui.plots.envelope import Columns
from latencygui.ui.plots.timeline import Timeline
from latencygui.ui.theme import Theme, font, tinted

MOST_DOTS = 130
BARS = 400
PARTS = ("call_ms", "wait_ms", "after_ms")


def bare_plot(left: pg.AxisItem, bottom: pg.AxisItem | None = None) -> pg.PlotItem:
    axes = {"left": left, **({"bottom": bottom} if bottom else {})}
    plot = pg.PlotItem(axisItems=axes, enableMenu=False)
    plot.hideButtons()
    plot.setMouseEnabled(False, False)
    plot.disableAutoRange()
    plot.showAxis("bottom", bottom is not None)
    plot.layout.setContentsMargins(0, 0, 0, 0)
    for axis in axes.values():
        axis.setStyle(tickFont=font(0.85), maxTextLevel=0)
        axis.enableAutoSIPrefix(False)  # It would lay out a label at each change of range.
    return plot


def colour_axes(plot: pg.PlotItem, theme: Theme) -> None:
    for side in ("left", "bottom"):
        plot.getAxis(side).setPen(theme.line)
        plot.getAxis(side).setTextPen(theme.muted)


class Trace:
    """Draws one series: its mean as a line, its extremes as a paler band, and dots if they fit."""

    def __init__(self, plot: pg.PlotItem, symbol: str, size: int) -> None:
        self.band, self.line = pg.PlotCurveItem(), pg.PlotCurveItem()
        self.dots = pg.ScatterPlotItem(symbol=symbol, size=size, pen=None)
        for item in (self.band, self.line, self.dots):
            plot.addItem(item, ignoreBounds=True)

    def set_colour(self, colour: str) -> None:
        self.band.setPen(tinted(colour, 0.3))
        self.line.setPen(colour)  # It is 1 px wide, as wider pens are ten times slower.
        self.dots.setBrush(colour)

    def draw(self, columns: Columns, scale: Scale, with_dots: bool) -> None:
        x, mean = columns.x, scale.place(columns.mean)
        self.line.setData(x, mean, connect="finite", antialias=with_dots)
        known = ~np.isnan(mean)
        self.band.setVisible(columns.is_reduced)
        if columns.is_reduced:
            extremes = np.column_stack([columns.low[known], columns.high[known]]).ravel()
            self.band.setData(np.repeat(x[known], 2), scale.place(extremes), connect="pairs")
        self.dots.setVisible(with_dots)
        if with_dots:
            self.dots.setData(x[known], mean[known])


class Area(pg.GraphicsObject):
    """Fills steps as one polygon. pyqtgraph's own fill builds dozens of paths for every frame."""

    def __init__(self, plot: pg.PlotItem) -> None:
        super().__init__()
        self._outline, self._bounds, self._colour = QPolygonF(), QRectF(), QColor()
        plot.addItem(self, ignoreBounds=True)

    def set_colour(self, colour: QColor | str) -> None:
        self._colour = QColor(colour)
        self.update()

    def show_steps(self, edges: NDArray, heights: NDArray) -> None:
        self.prepareGeometryChange()
        self._outline = pg.functions.create_qpolygonf(2 * len(edges))
        points = pg.functions.ndarray_from_qpolygonf(self._outline)
        points[:, 0] = np.repeat(edges - 0.5, 2)
        points[:, 1] = np.concatenate([[0], np.repeat(heights, 2), [0]])
        self._bounds = self._outline.boundingRect()
        self.update()

    def boundingRect(self) -> QRectF:
        return self._bounds

    def paint(self, painter: QPainter, *_: Any) -> None:
        painter.setPen(Qt.PenStyle.NoPen)
        painter.setBrush(self._colour)
        painter.drawPolygon(self._outline)


class Panes:
    def __init__(self, scale: Scale, show_values: bool) -> None:
        self._scale = scale
        self.iterations = IterationAxis()
        self.latency = bare_plot(ValueAxis(scale, show_values))
        self.parts = bare_plot(ValueAxis(Scale(log=False), show_values), self.iterations)
        self.queue = bare_plot(ValueAxis(None, show_values))
        self.plots = (self.latency, self.queue, self.parts)
        self.latency.getAxis("left").setGrid(90)
        self.latency.getAxis("left").setZValue(-1000)
        self.traces = {
            "event_ms": Trace(self.latency, "d", 8),
            "timer_ms": Trace(self.latency, "o", 5),
        }
        self._stack = [Area(self.parts) for _ in PARTS][::-1]  # The tallest goes behind.
        self._depth = Area(self.queue)
        self.annotations = Annotations(self.latency.vb)
        self._dividers = [Annotations(plot.vb) for plot in (self.parts, self.queue)]
        self.columns: dict[str, Columns] = {}

    def apply_theme(self, theme: Theme) -> None:
        for plot in self.plots:
            colour_axes(plot, theme)
        self.traces["timer_ms"].set_colour(theme.stopwatch)
        self.traces["event_ms"].set_colour(theme.truth)
        for area, colour in zip(self._stack, part_colours(theme), strict=True):
            area.set_colour(colour)
        self._depth.set_colour(tinted(theme.muted, 0.55))

    def draw(self, timeline: Timeline, first: int, end: int, samples_end: int) -> None:
        """Shows positions `first` to `end`, but leaves out the samples from `samples_end` on."""
        self.iterations.timeline = timeline
        self.iterations.picture = None
        for plot in self.plots:
            plot.setXRange(first - 1, end, padding=0)
        stop, pixels = min(end, samples_end), max(200, int(self.latency.vb.width()))
        for name, trace in self.traces.items():
            self.columns[name] = timeline.series[name].columns(first, stop, pixels * 2)
            trace.draw(self.columns[name], self._scale, end - first <= MOST_DOTS)
        total: NDArray = np.zeros(())
        for name, area in zip(PARTS, self._stack, strict=True):
            columns = timeline.series[name].columns(first, stop, BARS)
            total = total + columns.mean
            area.show_steps(columns.edges, total)
        self.columns["total"] = Columns(columns.edges, total, total, total)
        self.columns["queued"] = queued = timeline.series["queued"].columns(first, stop, BARS)
        self._depth.show_steps(queued.edges, np.nan_to_num(queued.high))

    def show_marks(self, marks: Marks) -> None:
        self.annotations.show_marks(marks)
        for divider in self._dividers:
            divider.show_marks(Marks(lines=marks.lines))


def part_colours(theme: Theme) -> tuple[str, str, str]:
    return theme.stopwatch, theme.wait, theme.after
