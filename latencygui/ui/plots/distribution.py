"""Draws a run's histogram, turned on its side to share the latency plot's vertical axis."""

import numpy as np
import pyqtgraph as pg
from numpy.typing import NDArray

from latencygui.stats.calls import scattered_positions
from latencygui.ui.plots.axes import Scale, ValueAxis
from latencygui.ui.plots.panes import bare_plot, colour_axes
from latencygui.ui.plots.timeline import Timeline, reading
from latencygui.ui.theme import Theme, tinted

CLOCKS = ("event_ms", "timer_ms")
BINS = 48
MOST_SAMPLES = 20_000  # They come from all over the run, and the shape needs no more.


class Distribution:
    def __init__(self, scale: Scale) -> None:
        self._scale = scale
        self._sorted_ms: dict[str, NDArray] = {}
        self._sampled: object = None
        self.plot = bare_plot(ValueAxis(scale, show_values=False))
        self.plot.setXRange(0, 1.05, padding=0)
        self.outlines = {name: pg.PlotCurveItem(fillLevel="enclosed") for name in CLOCKS}
        for outline in self.outlines.values():
            self.plot.addItem(outline)

    def apply_theme(self, theme: Theme) -> None:
        colour_axes(self.plot, theme)
        for name, colour in zip(CLOCKS, (theme.truth, theme.stopwatch), strict=True):
            self.outlines[name].setPen(colour)
            self.outlines[name].setBrush(tinted(colour, 0.35))

    def draw(self, timeline: Timeline, first: int, end: int, bottom: float, top: float) -> None:
        self._sample(timeline, first, end)
        edges = np.linspace(bottom, top, BINS + 1)
        for name, outline in self.outlines.items():
            counts = np.diff(np.searchsorted(self._sorted_ms[name], self._scale.ms(edges)))
            # The square root keeps a dozen fast calls visible beside thousands of slow ones.
            widths = np.sqrt(counts / max(1, counts.max()))
            outline.setVisible(bool(counts.any()))
            outline.setData(np.concatenate([[0], np.repeat(widths, 2), [0]]), np.repeat(edges, 2))

    def _sample(self, timeline: Timeline, first: int, end: int) -> None:
        if (timeline, first, end) != self._sampled:
            self._sampled = (timeline, first, end)
            rows, synchronized = timeline.rows(first, end)
            rows = rows.take(scattered_positions(0, len(rows), MOST_SAMPLES))
            for name in self.outlines:  # NaN sorts last, beyond every bin.
                self._sorted_ms[name] = np.sort(reading(name, rows, synchronized).astype(float))
