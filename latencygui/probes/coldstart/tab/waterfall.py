"""Draws the phases as a waterfall, with a remedy's bars under the usual loader's."""

import math
from itertools import accumulate

from PySide6.QtCore import QEvent, QPointF, QRectF, QSize, Qt
from PySide6.QtGui import QColor, QHelpEvent, QPainter, QPaintEvent, QPen
from PySide6.QtWidgets import QToolTip, QWidget

from latencygui.probes.coldstart import present as words
from latencygui.probes.coldstart.result import LoaderTimes
from latencygui.probes.coldstart.spec import PHASES
from latencygui.text.wording import duration
from latencygui.ui.theme import current_theme, font, tinted
from latencygui.ui.widgets.basic import plain_tooltip

_LEFT = Qt.AlignmentFlag.AlignLeft | Qt.AlignmentFlag.AlignVCenter
_RIGHT = Qt.AlignmentFlag.AlignRight | Qt.AlignmentFlag.AlignVCenter
_ROWS = len(PHASES) + 3  # with the heading, the total and the axis


class Waterfall(QWidget):
    def __init__(self) -> None:
        super().__init__()
        self.loaders: list[LoaderTimes] = []  # the usual one first
        self.setAccessibleName("Phases of the cold start")

    def show_loaders(self, usual: LoaderTimes, remedy: LoaderTimes | None) -> None:
        self.loaders = [usual, remedy] if remedy else [usual]
        phases = (f"{phase.id} {duration(phase.ms)}" for phase in usual.phases)
        self.setAccessibleDescription(", ".join(phases))
        self.update()

    def minimumSizeHint(self) -> QSize:
        return QSize(self._digits(55), self.fontMetrics().height() * _ROWS)

    def event(self, event: QEvent) -> bool:
        if isinstance(event, QHelpEvent) and event.type() == QEvent.Type.ToolTip:
            row = int(event.pos().y() * _ROWS / self.height()) - 1
            QToolTip.showText(event.globalPos(), plain_tooltip(self._tooltip(row)), self)
            return True
        return super().event(event)

    def _tooltip(self, row: int) -> str:
        if not self.loaders or not 0 <= row <= len(PHASES):
            return ""
        usual = self.loaders[0]
        if row < len(PHASES):
            phase = usual.phases[row]
            text = PHASES.get(phase.id, "")
        else:
            phase, text = usual.total, "On a clock outside the process."
        spread = words.spread(usual, phase)
        return f"{text} The usual loader took {spread}." if spread else text

    def paintEvent(self, event: QPaintEvent) -> None:
        if not self.loaders:
            return
        theme = current_theme()
        with QPainter(self) as painter:
            self._draw_axis(painter)
            painter.setPen(QColor(theme.text))
            for row, phase in enumerate(self.loaders[0].phases):
                painter.drawText(self._cell(row, 0, self._digits(15)), _LEFT, phase.id)
            painter.setFont(font(bold=True))
            painter.drawText(self._cell(len(PHASES), 0, self._digits(15)), _LEFT, "wall time")
            for lane, colour in enumerate((theme.truth, theme.stopwatch)[: len(self.loaders)]):
                self._draw_figures(painter, lane, QColor(colour))
                self._draw_bars(painter, lane, QColor(colour))
            self._draw_notes(painter)

    def _digits(self, count: float) -> int:
        """Returns the width of that many digits, in pixels."""
        return round(count * self.fontMetrics().horizontalAdvance("0"))

    def _cell(self, row: int, left: float, width: float) -> QRectF:
        height = self.height() / _ROWS
        return QRectF(left, (row + 1) * height, width, height)

    @property
    def _span_ms(self) -> float:
        return max(loader.total_max_ms for loader in self.loaders) * 1.01

    def _x(self, ms: float) -> float:
        left = self._digits(35)
        return left + min(ms / self._span_ms, 1) * (self.width() - left - self._digits(2))

    def _draw_axis(self, painter: QPainter) -> None:
        theme, power = current_theme(), 10 ** math.floor(math.log10(self._span_ms / 7))
        step = next(power * k for k in (1, 2, 5, 10) if self._span_ms / (power * k) <= 7)
        top, labels = self._cell(0, 0, 0).top(), self._cell(len(PHASES) + 1, 0, 0)
        painter.setFont(font(0.88))
        for index in range(int(self._span_ms / step) + 1):
            x = self._x(index * step)
            painter.setPen(tinted(theme.line, 0.7))
            painter.drawLine(QPointF(x, top), QPointF(x, labels.top()))
            painter.setPen(QColor(theme.muted))
            place = QRectF(x - 40, labels.top(), 80, labels.height())
            painter.drawText(place, Qt.AlignmentFlag.AlignCenter, f"{index * step / 1e3:g} s")
        key = "The mean, and fastest to slowest"
        painter.drawText(self._cell(-1, self._x(0), self.width()), _LEFT, key)
        painter.setFont(font())

    def _draw_figures(self, painter: QPainter, lane: int, colour: QColor) -> None:
        loader, left, width = (
            self.loaders[lane],
            self._digits(14 + 10 * lane),
            self._digits(9),
        )
        painter.setFont(font(bold=True))
        painter.setPen(colour)
        painter.drawText(self._cell(-1, left, width), _RIGHT, ("usual", "remedy")[lane])
        painter.drawText(self._cell(len(PHASES), left, width), _RIGHT, duration(loader.total_ms))
        painter.setFont(font())
        painter.setPen(QColor(current_theme().text))
        for row, phase in enumerate(loader.phases):
            painter.drawText(self._cell(row, left, width), _RIGHT, duration(phase.ms or None))

    def _draw_bars(self, painter: QPainter, lane: int, colour: QColor) -> None:
        loader = self.loaders[lane]
        starts = [0.0, *accumulate(phase.ms for phase in loader.phases[:-1]), 0.0]
        painter.setPen(QPen(QColor(current_theme().text), 1))
        for row, (start, bar) in enumerate(
            zip(starts, [*loader.phases, loader.total], strict=True)
        ):
            if not bar.ms:
                continue
            cell = self._cell(row, 0, 0)
            height = cell.height() * 0.76 / len(self.loaders)
            top, left = cell.top() + cell.height() * 0.12 + lane * height, self._x(start)
            width = max(self._x(start + bar.ms) - left, 2)
            painter.fillRect(QRectF(left, top, width, height - 1), colour)
            low, high = self._x(start + bar.min_ms), self._x(start + bar.max_ms)
            if high - low >= 3:
                middle = top + (height - 1) / 2
                painter.drawLine(QPointF(low, middle), QPointF(high, middle))
                for x in (low, high):
                    painter.drawLine(QPointF(x, middle - 3), QPointF(x, middle + 3))

    def _draw_notes(self, painter: QPainter) -> None:
        """Draws each phase's note on the side of its bar that has more room."""
        painter.setFont(font(0.88))
        painter.setPen(QColor(current_theme().muted))
        start, gap = 0.0, self._digits(1)
        for row, phase in enumerate(self.loaders[0].phases):
            before = self._cell(row, self._x(0) + gap, self._x(start) - self._x(0) - 2 * gap)
            end = self._x(start + phase.max_ms) + gap
            after = self._cell(row, end, self.width() - end)
            painter.drawText(max(before, after, key=QRectF.width), _LEFT, phase.note or "")
            start += phase.ms
