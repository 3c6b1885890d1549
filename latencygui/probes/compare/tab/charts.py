"""Draws the sides' distributions on one axis, and their ratios with intervals."""

import math
from collections.abc import Callable, Sequence

import numpy as np
from PySide6.QtCore import QPointF, QRectF, Qt
from PySide6.QtGui import QColor, QPainter, QPaintEvent, QPen
from PySide6.QtWidgets import QWidget

from latencygui.probes.compare.present import interval_text, ratio_text
from latencygui.probes.compare.result import Comparison, SideResult
from latencygui.stats.ratio import MARGIN
from latencygui.text.wording import duration
from latencygui.ui.plots.axes import Scale, ValueAxis
from latencygui.ui.theme import current_theme, font, tinted

BINS, FEWEST_BINS = 120, 8
_STYLES = [Qt.PenStyle.SolidLine, Qt.PenStyle.DashLine, Qt.PenStyle.DotLine]
_STYLES += [Qt.PenStyle.DashDotLine, Qt.PenStyle.DashDotDotLine]
_CENTRE = Qt.AlignmentFlag.AlignCenter
_LEFT = Qt.AlignmentFlag.AlignLeft | Qt.AlignmentFlag.AlignVCenter


def _side_pen(index: int) -> QPen:
    """Returns a side's pen, whose colour and dashes both tell it from the others."""
    theme = current_theme()
    colours = (theme.truth, theme.stopwatch, theme.wait, theme.after, theme.text, theme.muted)
    return QPen(QColor(colours[index % len(colours)]), 2, _STYLES[index % len(_STYLES)])


def _log_scale(low: float, high: float, area: QRectF) -> Callable[[float], float]:
    return lambda value: area.left() + area.width() * math.log(value / low) / math.log(high / low)


def _write_centred(painter: QPainter, x: float, y: float, text: str) -> None:
    """Writes text centred on x, below y."""
    painter.drawText(QRectF(x - 150, y, 300, painter.fontMetrics().height()), _CENTRE, text)


class Distributions(QWidget):
    def __init__(self) -> None:
        super().__init__()
        self.sides: Sequence[SideResult] = ()
        self._axis = ValueAxis(Scale(log=True))  # for its round ticks
        self.setAccessibleName("Distribution of each side's calls")
        self.setToolTip("Each outline has its own height. The slowest 2% of calls may be cut off.")
        self.setFont(font(0.88))
        self.setMinimumHeight(110)

    def show_sides(self, sides: Sequence[SideResult]) -> None:
        self.sides = sides
        self.update()

    def paintEvent(self, event: QPaintEvent) -> None:
        if not self.sides:
            return
        series = [np.array(side.samples_ms or [side.latency_ms]) for side in self.sides]
        low = min(float(each.min()) for each in series)
        high = max(float(np.percentile(each, 98)) for each in series)
        high = max(high, *(side.latency_ms for side in self.sides))  # A mean may lie further out.
        padding = max(1.005, (high / low) ** 0.05)
        low, high, line = low / padding, high * padding, self.fontMetrics().height()
        legend = line * math.ceil(len(series) / 2)
        area = QRectF(self.rect()).adjusted(12, legend + line + 6, -12, -line - 6)
        with QPainter(self) as painter:
            painter.setRenderHint(QPainter.RenderHint.Antialiasing)
            self._draw_axis(painter, low, high, area)
            for index, side in enumerate(self.sides):
                self._draw_side(painter, index, side, low, high, area)
                self._draw_key(painter, index, side)

    def _draw_axis(self, painter: QPainter, low: float, high: float, area: QRectF) -> None:
        theme, x = current_theme(), _log_scale(low, high, area)
        ticks = self._axis.tickValues(math.log10(low), math.log10(high), area.width() / 3)[0][1]
        for tick, text in zip(ticks, self._axis.tickStrings(ticks, 1, 1), strict=True):
            at = x(10**tick)
            painter.setPen(QColor(theme.line))
            painter.drawLine(QPointF(at, area.top()), QPointF(at, area.bottom() + 3))
            painter.setPen(QColor(theme.muted))
            if area.left() + 14 < at < area.right() - 14:
                _write_centred(painter, at, area.bottom() + 4, text)

    def _draw_side(
        self, painter: QPainter, index: int, side: SideResult, low: float, high: float, area: QRectF
    ) -> None:
        pen, x = _side_pen(index), _log_scale(low, high, area)
        if side.samples_ms:
            # As fine as the bulk of the calls can fill, or the outline would be a comb.
            logs = np.log(side.samples_ms)
            width = 2 * float(np.ptp(np.percentile(logs, (25, 75)))) / len(logs) ** (1 / 3)
            bins = int(np.clip(math.log(high / low) / max(width, 1e-9), FEWEST_BINS, BINS))
            counts, edges = np.histogram(side.samples_ms, np.geomspace(low, high, bins + 1))
            heights = np.concatenate([[0], np.repeat(counts / max(1, counts.max()), 2), [0]])
            points = zip(np.repeat(edges, 2).tolist(), heights.tolist(), strict=True)
            painter.setPen(QPen(pen.color(), 1.5, pen.style()))
            painter.setBrush(tinted(pen.color().name(), 0.22))
            outline = [QPointF(x(v), area.bottom() - h * area.height()) for v, h in points]
            painter.drawPolygon(outline)
        painter.setPen(pen.color())
        at = x(side.latency_ms)
        painter.drawLine(QPointF(at, area.top() - 3), QPointF(at, area.bottom()))
        place = -math.inf  # A number moves to the right for those of quicker sides.
        for other in sorted(self.sides, key=lambda each: each.latency_ms):
            place = max(x(other.latency_ms), place + self.fontMetrics().horizontalAdvance("00"))
            if other is side:
                break
        _write_centred(painter, place, area.top() - 3 - self.fontMetrics().height(), str(index + 1))

    def _draw_key(self, painter: QPainter, index: int, side: SideResult) -> None:
        metrics, half = self.fontMetrics(), self.width() / 2
        box = QRectF(8 + index % 2 * half, 2 + index // 2 * metrics.height(), 26, metrics.height())
        painter.setPen(_side_pen(index))
        middle = box.center().y()
        painter.drawLine(QPointF(box.left(), middle), QPointF(box.right(), middle))
        painter.setPen(QColor(current_theme().text))
        text = f"{index + 1}: {duration(side.latency_ms)}"
        room = int(half) - 46 - metrics.horizontalAdvance(f"{text}, ")
        name = metrics.elidedText(side.name, Qt.TextElideMode.ElideLeft, room)
        if name == side.name or len(name) >= 16:  # A shorter end tells less than the number.
            text += f", {name}"
        painter.drawText(box.adjusted(32, 0, half, 0), _LEFT, text)


class Ratios(QWidget):
    def __init__(self) -> None:
        super().__init__()
        self.comparisons: Sequence[Comparison] = ()
        self.setAccessibleName("Each side's time over the first's, with its 95% interval")
        self.setToolTip(
            "The band is 1% either way. A verdict needs the whole bar outside or inside."
        )
        self.setFont(font(0.88))

    def show_ratios(self, comparisons: Sequence[Comparison]) -> None:
        self.comparisons = comparisons
        self.setFixedHeight((self.fontMetrics().height() + 4) * (len(comparisons) + 1) + 4)
        self.update()

    def paintEvent(self, event: QPaintEvent) -> None:
        if not self.comparisons:
            return
        theme, metrics = current_theme(), self.fontMetrics()
        texts = [
            f"{number}: {each.verdict}, {ratio_text(each.ratio)} ({interval_text(each)})"
            for number, each in enumerate(self.comparisons, 2)
        ]
        ends = (abs(math.log(end)) for each in self.comparisons for end in (each.low, each.high))
        reach, line = math.exp(1.1 * max(0.03, *ends)), metrics.height() + 4
        left = 20 + max(map(metrics.horizontalAdvance, texts))
        area = QRectF(left, 2, self.width() - left - 12, line * len(texts))
        x = _log_scale(1 / reach, reach, area)
        with QPainter(self) as painter:
            painter.setRenderHint(QPainter.RenderHint.Antialiasing)
            band = QRectF(QPointF(x(1 / MARGIN), area.top()), QPointF(x(MARGIN), area.bottom()))
            painter.fillRect(band, tinted(theme.muted, 0.2))
            painter.setPen(QColor(theme.muted))
            painter.drawLine(QPointF(x(1), area.top()), QPointF(x(1), area.bottom()))
            _write_centred(painter, x(1), area.bottom() + 2, "← faster    1    slower →")
            for index, (each, text) in enumerate(zip(self.comparisons, texts, strict=True)):
                y, colour = area.top() + line * (index + 0.5), _side_pen(index + 1).color()
                painter.setPen(QColor(theme.text))
                painter.drawText(QRectF(8, y - line / 2, left, line), _LEFT, text)
                painter.setPen(QPen(colour, 2))
                painter.setBrush(colour)
                painter.drawLine(QPointF(x(each.low), y), QPointF(x(each.high), y))
                for end in (x(each.low), x(each.high)):
                    painter.drawLine(QPointF(end, y - 5), QPointF(end, y + 5))
                painter.drawEllipse(QPointF(x(each.ratio), y), 2.5, 2.5)
