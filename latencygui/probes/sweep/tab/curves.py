"""Plots latency, throughput and memory side by side, over the swept values."""

import math
from collections.abc import Callable, Sequence

import numpy as np
import pyqtgraph as pg

from latencygui.probes.sweep.result import CURVE_ENDS, SweepResult, measured
from latencygui.probes.sweep.spec import VARIABLES, format_value
from latencygui.text.probe_tokens import token_record
from latencygui.text.wording import byte_size, duration
from latencygui.ui.plots.annotations import Annotations, Marks, Note
from latencygui.ui.plots.axes import Scale, Ticks, ValueAxis, multiples, round_step
from latencygui.ui.plots.panes import bare_plot, colour_axes
from latencygui.ui.theme import Theme, current_theme

LEAST_DECADES = 0.3  # or noise on a level curve would fill the plot
END_SHARE = 0.25  # of the curve's width: a far value that failed must not squeeze it


class _AmountAxis(pg.AxisItem):
    def __init__(self, write: Callable[[float], str]) -> None:
        super().__init__("left", maxTickLength=0)
        self._write = write

    def tickValues(self, minVal: float, maxVal: float, size: float) -> Ticks:
        return [(None, multiples(minVal, maxVal, round_step(maxVal - minVal, max(3, size / 32))))]

    def tickStrings(self, values: list[float], scale: float, spacing: float) -> list[str]:
        return [self._write(value) if value else "0" for value in values]


class _SweptAxis(pg.AxisItem):
    """Labels the swept values themselves, as many as there is room for."""

    def __init__(self) -> None:
        super().__init__("bottom", maxTickLength=4)
        self.labels: dict[float, str] = {}

    def tickValues(self, minVal: float, maxVal: float, size: float) -> Ticks:
        places, free_from = [], -math.inf
        for place, text in self.labels.items():
            pixel, half = place * size / (maxVal - minVal), 4 * len(text) + 3
            if pixel - half >= free_from:
                places.append(place)
                free_from = pixel + half
        return [(None, places)]

    def tickStrings(self, values: list[float], scale: float, spacing: float) -> list[str]:
        return [self.labels.get(value, "") for value in values]


class Pane:
    def __init__(self, title: str, left: pg.AxisItem, symbol: str) -> None:
        self.title, self.axis = title, _SweptAxis()
        self.plot = bare_plot(left, self.axis)
        left.setGrid(90)
        left.setZValue(-1000)
        self.line, self.bars = pg.PlotCurveItem(), pg.PlotCurveItem()
        self.dots = pg.ScatterPlotItem(symbol=symbol, size=8, pen=None)
        for item in (self.line, self.bars, self.dots):
            self.plot.addItem(item)
        self.annotations = Annotations(self.plot.vb)

    def draw(self, rows: Sequence[Sequence[float]], colour: str) -> None:
        """Draws the points. A row holds a place, a height, and the two ends of its interval."""
        x, y, low, high = np.array(rows, dtype=float).reshape(-1, 4).T
        self.line.setData(x, y, pen=pg.mkPen(colour, width=1.5), antialias=True)
        ends = np.column_stack([low, high]).ravel()
        self.bars.setData(np.repeat(x, 2), ends, connect="pairs", pen=pg.mkPen(colour, width=2))
        self.dots.setData(x, y, brush=colour)

    def draw_from_zero(self, rows: Sequence[Sequence[float]], colour: str) -> None:
        self.draw(rows, colour)
        self.plot.setYRange(0, 1.2 * max((row[3] for row in rows), default=1) or 1, padding=0)


class Curves(pg.GraphicsLayoutWidget):
    def __init__(self) -> None:
        super().__init__()
        self.setAccessibleName("Latency, throughput and memory; the table has the same figures")
        self.latency = Pane("Latency", ValueAxis(Scale()), "o")
        self.throughput = Pane("Throughput, items/s", _AmountAxis(lambda n: f"{n:,.10g}"), "s")
        self.memory = Pane("Peak memory", _AmountAxis(byte_size), "d")
        self.first_token = Pane("First token", _AmountAxis(duration), "t1")
        self.each_token = Pane("Each token", _AmountAxis(duration), "t")
        self.token_rate = Pane("Tokens/s", _AmountAxis(lambda n: f"{n:,.10g}"), "s")
        self._of_calls = (self.latency, self.throughput, self.memory)
        of_tokens = (self.first_token, self.each_token, self.token_rate)
        self._of_requests = (self.latency, *of_tokens, self.memory)
        self.panes: tuple[Pane, ...] = ()
        self._use_panes(self._of_calls)
        self.ci.layout.setHorizontalSpacing(18)

    def _use_panes(self, panes: tuple[Pane, ...]) -> None:
        if panes != self.panes:
            self.clear()
            for column, pane in enumerate(panes):
                self.addItem(pane.plot, 0, column)
            self.panes = panes

    def show_sweep(self, sweep: SweepResult) -> None:
        theme, places, points = current_theme(), _x_places(sweep), measured(sweep.points)
        self.setBackground(theme.card)
        self._use_panes(self._of_requests if sweep.generates else self._of_calls)
        first, last = min(places.values()), max(places.values())
        margin = 0.07 * (last - first) or 1
        left, right = first - margin, last + margin
        marks = {pane: _shared_marks(sweep, places, right, theme) for pane in self.panes}

        log_times, rates, sizes, heights = [], [], [], []
        if sweep.budget_ms:
            budget, text = math.log10(sweep.budget_ms), f"budget {duration(sweep.budget_ms)}"
            heights.append(budget)
            marks[self.latency].levels.append((left, right, budget))
            marks[self.latency].notes.append(Note(text, left, budget, theme.truth))
        for point in points:
            x, ms = places[point.value], point.latency_ms
            low, high = point.low or ms, point.high or ms
            log_times.append((x, math.log10(ms), math.log10(low), math.log10(high)))
            heights += log_times[-1][1:]
            rates.append((x, *(point.items * 1e3 / each for each in (ms, high, low))))
            if point.peak_bytes is not None:
                sizes.append((x, point.peak_bytes, point.peak_bytes, point.peak_bytes))
            if point.value == sweep.best:
                note = Note("best", x, math.log10(ms), theme.text, below=True)
                marks[self.latency].notes.append(note)
        if points and not sizes:
            marks[self.memory].notes.append(
                Note("not known on this device", left, 0.5, theme.muted)
            )

        self.latency.draw(log_times, theme.truth)
        lowest, highest = min(heights, default=0), max(heights, default=0)
        middle, half = (highest + lowest) / 2, max(highest - lowest, LEAST_DECADES) / 2
        self.latency.plot.setYRange(middle - 1.2 * half, middle + 1.35 * half, padding=0)
        self.throughput.draw_from_zero(rates, theme.wait)
        self.memory.draw_from_zero(sizes, theme.after)
        self._draw_tokens(sweep, places, theme)
        # Five panes have room for fewer words.
        self.latency.title = "Latency" if sweep.generates else "Latency, with 95% intervals"
        scale = ", log" if sweep.generates else " (log scale)"
        for pane in self.panes:
            colour_axes(pane.plot, theme)
            pane.plot.setTitle(pane.title, color=theme.text, bold=True)
            pane.axis.setLabel(f"{VARIABLES[sweep.over].title}{scale}", color=theme.muted)
            pane.axis.labels = {place: format_value(value) for value, place in places.items()}
            pane.axis.picture = None
            pane.plot.setXRange(left, right, padding=0)
            pane.annotations.show_marks(marks[pane])

    def _draw_tokens(self, sweep: SweepResult, places: dict[float, float], theme: Theme) -> None:
        records = {places[p.value]: token_record(p.generation) for p in measured(sweep.points)}
        for pane, key, colour in (
            (self.first_token, "first_token_ms", theme.truth),
            (self.each_token, "token_ms", theme.truth),
            (self.token_rate, "tokens_per_s", theme.wait),
        ):
            rows = [(x, y, y, y) for x, record in records.items() if (y := record[key])]
            pane.draw_from_zero(rows, colour)


def _x_places(sweep: SweepResult) -> dict[float, float]:
    """Places the values on a log scale, so that latency in proportion to them shows no knee."""
    values = [point.value for point in sweep.points if point.state != "not-tried"]
    zero = min(filter(None, values), default=1) / 4
    places = {value: math.log10(value or zero) for value in values}
    end = sweep.curve_end
    if end and len(before := [value for value in values if value < end.value]) > 1:
        first, last = places[before[0]], places[before[-1]]
        places = {value: places[value] for value in (*before, end.value)}
        places[end.value] = min(places[end.value], last + END_SHARE * (last - first))
    return places


def _shared_marks(sweep: SweepResult, xs: dict[float, float], right: float, theme: Theme) -> Marks:
    """Marks the end of the curve and the knee, which every pane shows."""
    marks = Marks()
    if end := sweep.curve_end:
        x = xs[end.value]
        marks.shades.append((x, right))
        marks.lines.append(x)
        marks.notes.append(Note(CURVE_ENDS[end.state], x, None, theme.alert, leftwards=True))
    if sweep.knee is not None:
        marks.lines.append(xs[sweep.knee])
        marks.notes.append(Note("knee", xs[sweep.knee], None, theme.text, leftwards=True))
    return marks
