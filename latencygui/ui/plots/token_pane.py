"""Draws a token's time against its position in the request, above the floor."""

import math

import numpy as np
import pyqtgraph as pg
from PySide6.QtCore import Qt

from latencygui.records.recording import Run
from latencygui.stats.summary import Summary
from latencygui.stats.token_curves import Curve, TokenCurves, token_curves
from latencygui.text.wording import duration
from latencygui.ui.plots.annotations import Annotations, Marks, Note
from latencygui.ui.plots.axes import PositionAxis, Scale, ValueAxis
from latencygui.ui.plots.panes import bare_plot, colour_axes
from latencygui.ui.theme import Theme, current_theme, tinted

MOST_DOTS = 64


class TokenPane:
    def __init__(self, scale: Scale) -> None:
        self._scale = scale
        self.curves: TokenCurves | None = None
        self._number = 0  # of the run
        self._drawn_state: object = None
        self.plot = bare_plot(ValueAxis(scale), PositionAxis())
        self.plot.getAxis("left").setGrid(90)
        self.plot.getAxis("left").setZValue(-1000)
        self.band = pg.PlotCurveItem(fillLevel="enclosed", pen=None)
        self.floor, self.first, self.median = (pg.PlotCurveItem(antialias=True) for _ in range(3))
        self._first_dot = pg.ScatterPlotItem(symbol="t1", size=8, pen=None)
        self._dots = pg.ScatterPlotItem(symbol="o", size=5, pen=None)
        for item in (self.band, self.floor, self.first, self._first_dot, self.median, self._dots):
            self.plot.addItem(item, ignoreBounds=True)
        self.annotations = Annotations(self.plot.vb)

    def apply_theme(self, theme: Theme) -> None:
        colour_axes(self.plot, theme)
        self.band.setBrush(tinted(theme.truth, 0.22))
        self.median.setPen(theme.truth)
        self._dots.setBrush(theme.truth)
        self.first.setPen(theme.after)
        self._first_dot.setBrush(theme.after)
        self.floor.setPen(theme.wait, style=Qt.PenStyle.DashLine)
        self._drawn_state = None

    def draw(self, run: Run, summary: Summary) -> None:
        spans, warmup = run.spans.view(), summary.warmup_iterations
        floor_ms = summary.tokens.floor_ms if summary.tokens else None
        state = (run, len(spans), warmup, floor_ms, self._scale.log)
        if state == self._drawn_state:
            return
        self._drawn_state, self._number = state, run.number
        self.curves = curves = token_curves(spans, warmup)
        end = (curves.new_tokens if curves else run.conditions.settings.generate) + 0.5
        margin = end * 0.015
        self.plot.setXRange(0.5 - margin, end + margin, padding=0)
        self.plot.getAxis("left").setTicks(None if curves else [])
        if curves is None:
            for item in self.plot.items:
                item.clear()
            waiting = Note("No request has finished", 1, None, current_theme().muted)
            self.annotations.show_marks(Marks(notes=[waiting]))
            return
        bottom, top = self._scale.range_for(*curves.extent_ms(floor_ms))
        self.plot.setYRange(bottom, top, padding=0)
        self._draw_curves(curves, top)
        floor = np.full(2, self._scale.place(floor_ms or np.nan))
        self.floor.setData(np.array([0.5 - margin, end + margin]), floor, connect="finite")
        self.annotations.show_marks(Marks(notes=self._notes(curves, floor_ms, top)))

    def describe(self, position: float) -> str:
        if self.curves is None or not 0.5 <= position < self.curves.new_tokens + 0.5:
            return ""
        curves, parts = self.curves, []
        point = math.ceil((round(position) - 1) / curves.pooled)
        if point < len((steady := curves.steady).positions):
            low, high = duration(steady.low_ms[point]), duration(steady.high_ms[point])
            parts.append(f"median {duration(steady.median_ms[point])}, p10 {low}, p90 {high}")
        if point < len(curves.first.positions):
            parts.append(f"first request {duration(curves.first.median_ms[point])}")
        first = max(1, (point - 1) * curves.pooled + 2)
        last = min(point * curves.pooled + 1, curves.new_tokens)
        name = f"tokens {first:,} to {last:,}" if last > first else f"token {last:,}"
        prefill = "" if point else " (with the prefill)"
        return f"Run {self._number}, {name}{prefill}: {'; '.join(parts)}"

    def _draw_curves(self, curves: TokenCurves, top: float) -> None:
        """Joins the later tokens. The prefill is other work, so it stands alone."""
        place, steady, first = self._scale.place, curves.steady, curves.first
        for line, curve in ((self.median, steady), (self.first, first)):
            line.setData(curve.positions[1:], place(curve.median_ms[1:]))
        for dots, curve, most in ((self._dots, steady, MOST_DOTS), (self._first_dot, first, 2)):
            heights = place(curve.median_ms)
            has_dot = (heights <= top) & ((curve.positions == 1) | (curves.new_tokens <= most))
            dots.setData(curve.positions[has_dot], heights[has_dot])
        outline = np.concatenate([steady.high_ms[1:], steady.low_ms[:0:-1]])
        positions = np.concatenate([steady.positions[1:], steady.positions[:0:-1]])
        self.band.setData(positions, place(outline))

    def _notes(self, curves: TokenCurves, floor_ms: float | None, top: float) -> list[Note]:
        theme, place, notes = current_theme(), self._scale.place, []
        named: tuple[tuple[Curve, str, str], ...] = (
            (curves.steady, "first token", theme.truth),
            (curves.first, "first request's", theme.after),
        )
        for curve, name, colour in named:
            if len(curve.positions) and place(ms := curve.median_ms[0]) > top:
                notes.append(Note(f"↑ {name} {duration(ms)}", 0.5, None, colour))
        if floor_ms:
            text, height = f"floor {duration(floor_ms)}", float(place(floor_ms))
            notes.append(Note(text, curves.new_tokens, height, theme.wait, True, leftwards=True))
        for text, colour in (
            ("● median, p10 to p90", theme.truth),
            ("▲ first request", theme.after),
        ):
            notes.append(Note(text, curves.new_tokens + 1, None, colour, leftwards=True))
        return notes
