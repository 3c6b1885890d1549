"""A run's histogram, turned on its side to share the latency plot's vertical axis."""

from __future__ import annotations

import numpy as np
import pyqtgraph as pg

from latencygui.ui.plots.axes import Scale, ValueAxis
from latencygui.ui.plots.panes import bare_plot, colour_axes
from latencygui.ui.plots.timeline import Timeline
from latencygui.ui.theme import Theme, tinted

BINS = 48
MOST_SAMPLES = 50_000  # evenly spread; the shape needs no more


class Distribution:
    def __init__(self, scale: Scale) -> None:
        self._scale = scale
        self.plot = bare_plot(ValueAxis(scale, show_values=False))
        self.plot.setXRange(0, 1.05, padding=0)
        self.outlines = {
            name: pg.PlotCurveItem(fillLevel="enclosed") for name in ("event_ms", "timer_ms")
        }
        for outline in self.outlines.values():
            self.plot.addItem(outline)

    def apply_theme(self, theme: Theme) -> None:
        colour_axes(self.plot, theme)
        for outline, colour in zip(
            self.outlines.values(), (theme.truth, theme.stopwatch), strict=True
        ):
            outline.setPen(colour)
            outline.setBrush(tinted(colour, 0.35))

    def draw(self, timeline: Timeline, first: int, end: int, bottom: float, top: float) -> None:
        step = max(1, (end - first) // MOST_SAMPLES) | 1  # odd, so that pairs do not alias
        for name, outline in self.outlines.items():
            values = self._scale.place(timeline.series[name].values.view()[first:end:step])
            counts, edges = np.histogram(
                values[~np.isnan(values)], np.linspace(bottom, top, BINS + 1)
            )
            # The square root keeps a dozen fast calls visible beside thousands of slow ones.
            widths = np.sqrt(counts / max(1, counts.max()))
            outline.setVisible(bool(counts.any()))
            outline.setData(np.concatenate([[0], np.repeat(widths, 2), [0]]), np.repeat(edges, 2))
