"""Paints one frame of the plot of passes. It draws plain rectangles, which cost the least."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PySide6.QtCore import QLineF, QPointF, QRectF, Qt
from PySide6.QtGui import QBrush, QColor, QPainter, QPen
from PySide6.QtWidgets import QWidget

from latencygui.probes.watch.result import Budget
from latencygui.probes.watch.tab.bands import band_colour
from latencygui.probes.watch.tab.passes import Clock, Passes, Stacks, known_clock
from latencygui.records.recording import Run
from latencygui.text.wording import describe_change, duration
from latencygui.ui.plots.axes import multiples, round_duration, round_step
from latencygui.ui.theme import current_theme, tinted

Legend = Sequence[tuple[int, str]]  # each band with its name, from the bottom up
TALLEST = 4  # times the usual column; above that a spike is cut off, and gets a mark
SPIKE_TINT = 0.6
LABEL_LINES = 4
MANY_SPIKES = 40  # More would make a wall, so they are paler and only the largest get a mark.
_LEFT = Qt.AlignmentFlag.AlignVCenter | Qt.AlignmentFlag.AlignLeft


def plot_area(widget: QWidget) -> QRectF:
    line = widget.fontMetrics().height()
    return QRectF(widget.rect()).adjusted(line * 3.6, line * 2.6, -8, -line - 6)


def top_of_scale(stacks: Stacks, budget: Budget | None) -> float:
    means = stacks.mean_ms[np.isfinite(stacks.mean_ms)]
    highs = np.fmax(stacks.slowest_ms, stacks.inspected_ms)
    highs = highs[np.isfinite(highs)]
    if not len(highs) or highs.max() <= 0:
        return 1.0
    usual = float(np.quantile(means if len(means) else highs, 0.85, method="lower"))
    limit = TALLEST * usual or float(highs.max())
    top = float(np.max(highs, where=highs <= limit, initial=0))
    if highs.max() > limit:
        top = max(top, 1.5 * usual)  # A spike that is cut off must still stand out.
    if budget and budget.ms <= 2 * limit:
        top = max(top, budget.ms)
    return float(10 ** (math.ceil(math.log10(top * 1.08) * 12) / 12))  # Steps keep it steady.


class PlotPainter:
    def __init__(
        self,
        painter: QPainter,
        widget: QWidget,
        stacks: Stacks,
        shown: tuple[float, float],
        budget: Budget | None,
    ) -> None:
        self._painter, self._stacks, self._shown, self._budget = painter, stacks, shown, budget
        self._theme, self._metrics = current_theme(), widget.fontMetrics()
        self._area, self._has_focus = plot_area(widget), widget.hasFocus()
        self._top_ms = top_of_scale(stacks, budget)
        edges = np.clip(self._x(stacks.edges), self._area.left(), self._area.right()).round()
        widths = np.diff(edges)
        self._lefts, self._widths = edges[:-1], np.where(widths > 5, widths - 1, widths.clip(1))

    def paint(self, passes: Passes, clock: Clock, legend: Legend, picked: int | None) -> None:
        if not len(passes):
            self._painter.setPen(QColor(self._theme.muted))
            self._painter.drawText(self._area, Qt.AlignmentFlag.AlignCenter, "No pass yet")
            return
        self._paint_scale()
        self._paint_stacks(legend)
        if picked is not None and self._shown[0] <= picked + 0.5 <= self._shown[1]:
            self._paint_picked(picked)
        self._paint_cut_off()
        self._paint_runs(passes, clock)
        self._paint_budget()
        self._paint_legend(legend)

    def _x(self, position: Any) -> Any:
        first, end = self._shown
        return self._area.left() + (position - first) / (end - first) * self._area.width()

    def _y(self, ms: Any) -> Any:
        return self._area.bottom() - np.rint(np.minimum(ms / self._top_ms, 1) * self._area.height())

    def _write(
        self, x: float, middle: float, text: str, colour: str, backed: bool = False
    ) -> float:
        """Writes from `x`, or further left if it would not fit, and returns where it ends."""
        width, height = self._metrics.horizontalAdvance(text) + 4, self._metrics.height()
        place = QRectF(min(x, self._area.right() + 6 - width), middle - height / 2, width, height)
        if backed:
            self._painter.fillRect(place, tinted(self._theme.card, 0.85))
        self._painter.setPen(QColor(colour))
        self._painter.drawText(place.adjusted(2, 0, 0, 0), _LEFT, text)
        return place.right()

    def _paint_scale(self) -> None:
        area, theme = self._area, self._theme
        for ms in multiples(0, self._top_ms, round_step(self._top_ms, max(3, area.height() / 40))):
            y, text = float(self._y(ms)), round_duration(ms)
            self._painter.setPen(QColor(theme.muted if self._has_focus and not ms else theme.line))
            self._painter.drawLine(QLineF(area.left(), y, area.right(), y))
            left = area.left() - self._metrics.horizontalAdvance(text) - 8
            self._write(left, y, text, theme.muted)

    def _fill(self, low_ms: NDArray, high_ms: NDArray, brush: QBrush, where: NDArray) -> None:
        where = where & (high_ms > low_ms)
        if not where.any():
            return
        tops = self._y(high_ms)
        boxes = np.stack([self._lefts, tops, self._widths, self._y(low_ms) - tops], axis=1)
        self._painter.setPen(Qt.PenStyle.NoPen)
        self._painter.setBrush(brush)
        if places := [QRectF(*box) for box in boxes[where & (boxes[:, 3] > 0)].tolist()]:
            self._painter.drawRects(places)

    def _paint_stacks(self, legend: Legend) -> None:
        stacks, theme = self._stacks, self._theme
        mean = np.nan_to_num(stacks.mean_ms)
        low, everywhere = np.zeros_like(mean), np.ones(len(mean), bool)
        hatch = QBrush(QColor(theme.muted), Qt.BrushStyle.Dense5Pattern)
        self._fill(low, stacks.inspected_ms, hatch, everywhere)
        spikes = np.stack(
            [self._lefts + self._widths // 2, self._y(mean), self._y(stacks.slowest_ms)], 1
        )
        lines = [QLineF(x, foot, x, tip) for x, foot, tip in spikes.tolist() if tip < foot]
        is_crowded = sum(line.length() > self._area.height() / 4 for line in lines) > MANY_SPIKES
        self._painter.setPen(tinted(theme.text, SPIKE_TINT / 4 if is_crowded else SPIKE_TINT))
        if lines:
            self._painter.drawLines(lines)
        for band in [*(band for band, _ in legend), None]:
            high = mean if band is None else np.minimum(low + stacks.bands_ms[:, band], mean)
            colour = band_colour(band)
            self._fill(low, high, QBrush(colour), ~stacks.is_estimate)
            self._fill(low, high, QBrush(tinted(colour.name(), 0.65)), stacks.is_estimate)
            low = high

    def _paint_cut_off(self) -> None:
        """Marks each column that goes off the scale, and writes the largest figures that fit."""
        slowest, painter = np.nan_to_num(self._stacks.slowest_ms), self._painter
        cut, top = np.flatnonzero(slowest > self._top_ms), self._area.top()
        taken: list[tuple[float, float]] = []
        for index in cut[np.argsort(-slowest[cut])][:MANY_SPIKES]:
            x = float(self._lefts[index] + self._widths[index] / 2)
            painter.setPen(Qt.PenStyle.NoPen)
            painter.setBrush(QColor(self._theme.text))
            painter.drawPolygon([QPointF(x - 4, top), QPointF(x + 4, top), QPointF(x, top - 5)])
            text = duration(float(slowest[index]))
            half = self._metrics.horizontalAdvance(text) / 2 + 4
            x = min(x, self._area.right() + 6 - half)
            if all(abs(x - other) > half + reach for other, reach in taken):
                taken.append((x, half))
                middle = top - 4 - self._metrics.height() / 2
                self._write(x - half + 2, middle, text, self._theme.text)

    def _paint_budget(self) -> None:
        if self._budget and self._budget.ms <= self._top_ms:
            y = float(self._y(self._budget.ms))
            line = QLineF(self._area.left(), y, self._area.right(), y)
            self._painter.setPen(QPen(QColor(self._theme.card), 2))
            self._painter.drawLine(line)
            self._painter.setPen(QPen(QColor(self._theme.alert), 2, Qt.PenStyle.DashLine))
            self._painter.drawLine(line)

    def _paint_runs(self, passes: Passes, clock: Clock) -> None:
        """Numbers the passes from 0 in each run, and says what changed where one begins."""
        area, theme, line = self._area, self._theme, self._metrics.height()
        first, end = self._shown
        width = self._metrics.horizontalAdvance(f"{end:,.0f}") + line * 2
        step = max(1, round_step(end - first, area.width() / width))
        numbered_to = -math.inf
        labels: list[tuple[float, str]] = []
        stops = [*passes.starts[1:], math.inf]
        for index, run in enumerate(passes.runs):
            start, stop = passes.starts[index], min(stops[index], end)
            if stop <= first or start >= end:
                continue
            left = max(self._x(start), area.left())
            if index and start >= first:
                self._painter.setPen(QColor(theme.text))
                self._painter.drawLine(QLineF(left, area.top(), left, area.bottom() + 4))
            if label := _run_label(passes.runs[index - 1] if index else None, run, clock):
                labels.append((left, label))
            for number in multiples(max(0, first - start), stop - start - 1, step):
                x, text = self._x(start + number + 0.5), f"{number:,.0f}"
                half = self._metrics.horizontalAdvance(text) / 2 + 2
                if x - half > numbered_to + 6 and x + half < area.right() + 6:
                    numbered_to = self._write(
                        x - half, area.bottom() + 4 + line / 2, text, theme.muted
                    )
        self._write(2, area.bottom() + 4 + line / 2, "pass", theme.muted)
        self._paint_run_labels(labels)

    def _paint_run_labels(self, labels: Sequence[tuple[float, str]]) -> None:
        """Writes the newest first, each on the first line with room. Older ones may find none."""
        area, line = self._area, self._metrics.height()
        free_to = [math.inf] * LABEL_LINES
        for left, label in reversed(labels):
            label = self._metrics.elidedText(label, Qt.TextElideMode.ElideRight, int(area.width()))
            width = self._metrics.horizontalAdvance(label) + 4
            left = min(left + 1, area.right() + 6 - width)
            for number in range(LABEL_LINES):
                if left + width <= free_to[number]:
                    self._write(
                        left, area.top() + line * (number + 0.5), label, self._theme.text, True
                    )
                    free_to[number] = left
                    break

    def _paint_legend(self, legend: Legend) -> None:
        x, line = 8.0, self._metrics.height()
        entries = [(QBrush(band_colour(band)), 0.65, name) for band, name in legend]
        entries.append((QBrush(band_colour(None)), 0.65, "other"))
        if (np.diff(self._stacks.edges) > 1).any():
            entries.append((QBrush(tinted(self._theme.text, SPIKE_TINT)), 0.1, "slowest"))
        if not np.isnan(self._stacks.inspected_ms).all():
            hatch = QBrush(QColor(self._theme.muted), Qt.BrushStyle.Dense5Pattern)
            entries.append((hatch, 0.65, "slowed by us"))
        if self._stacks.is_estimate.any():
            entries.append((QBrush(), 0, "pale: estimated"))
        for brush, width, name in entries:
            if x + line + self._metrics.horizontalAdvance(name) > self._area.right():
                break
            self._painter.fillRect(QRectF(x, line * 0.3, line * width, line * 0.65), brush)
            x = self._write(x + line * width + 1, line * 0.62, name, self._theme.muted) + line * 0.4

    def _paint_picked(self, position: int) -> None:
        left, right = self._x(position), self._x(position + 1)
        spread = max(1.0, 3 - (right - left) / 2)
        self._painter.setPen(QColor(self._theme.text))
        self._painter.setBrush(Qt.BrushStyle.NoBrush)
        corner = QPointF(right + spread - 1, self._area.bottom() + 2)
        self._painter.drawRect(QRectF(QPointF(left - spread, self._area.top()), corner))


def _run_label(before: Run | None, run: Run, clock: Clock) -> str:
    parts = [describe_change(before.conditions, run.conditions)] if before else []
    if known_clock(run, clock) != clock:
        parts.append("host clock")
    return "; ".join(parts)
