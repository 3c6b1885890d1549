"""Draws a few named figures, each with a bar and a sentence."""

from collections.abc import Sequence
from typing import NamedTuple

from PySide6.QtCore import QRectF, Qt
from PySide6.QtGui import QColor, QPainter, QPaintEvent
from PySide6.QtWidgets import QWidget

from latencygui.ui.theme import current_theme, font


class Bar(NamedTuple):
    name: str
    figure: str
    meaning: str
    pieces: Sequence[tuple[float, float, str]]  # from, to, and the name of a theme's colour
    is_total: bool = False


class Bars(QWidget):
    def __init__(self, name: str) -> None:
        super().__init__()
        self.setAccessibleName(name)
        self.bars: Sequence[Bar] = ()

    def show_bars(self, bars: Sequence[Bar]) -> None:
        self.bars = bars
        self.setAccessibleDescription(" ".join(f"{b.name}: {b.figure}. {b.meaning}" for b in bars))
        self.update()

    def paintEvent(self, event: QPaintEvent) -> None:
        theme, unit = current_theme(), self.fontMetrics().horizontalAdvance("0")
        longest = max((end for bar in self.bars for _, end, _ in bar.pieces), default=0) or 1
        height = min(44, (self.height() - 16) / max(len(self.bars), 1))
        names, figures = 12 + 27 * unit, 10 * unit
        left = names + figures + 12
        width = (self.width() - left) * 0.4
        middle = Qt.AlignmentFlag.AlignVCenter
        with QPainter(self) as painter:
            painter.setPen(QColor(theme.line))
            painter.setBrush(QColor(theme.card))
            painter.drawRoundedRect(self.rect().adjusted(0, 0, -1, -1), 4, 4)
            for number, bar in enumerate(self.bars):
                top = 8 + number * height
                painter.setFont(font(bold=bar.is_total))
                painter.setPen(QColor(theme.text))
                painter.drawText(QRectF(12, top, names, height), middle, bar.name)
                place = QRectF(names, top, figures, height)
                painter.drawText(place, middle | Qt.AlignmentFlag.AlignRight, bar.figure)
                for start, end, colour in bar.pieces:
                    if end > start:
                        x, length = start / longest * width, (end - start) / longest * width
                        place = QRectF(left + x, top + height * 0.2, max(length, 1), height * 0.6)
                        painter.fillRect(place, QColor(getattr(theme, colour)))
                painter.setFont(font(0.92))
                painter.setPen(QColor(theme.muted))
                place = QRectF(left + width + 14, top, self.width() - left - width - 24, height)
                painter.drawText(place, middle | Qt.TextFlag.TextWordWrap, bar.meaning)
