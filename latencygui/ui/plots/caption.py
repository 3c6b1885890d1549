"""Writes a few lines of plain text in a cell of the plot grid."""

from collections.abc import Sequence
from typing import Any

import pyqtgraph as pg
from PySide6.QtCore import QRectF, Qt
from PySide6.QtGui import QColor, QFontMetricsF, QPainter

from latencygui.ui.theme import current_theme, font

Line = tuple[str, str | None]  # its text, and the colour of a swatch before it


class Caption(pg.GraphicsWidget):
    def __init__(self, indent: int = 0) -> None:
        super().__init__()
        self.lines: Sequence[Line] = ()
        self.indent = indent
        self.line_height = QFontMetricsF(font(0.9)).height()
        self.setMinimumSize(10, self.line_height)

    def show_lines(self, *lines: Line) -> None:
        if lines != self.lines:
            self.lines = lines
            self.update()

    def paint(self, painter: QPainter, *_: Any) -> None:
        painter.setClipRect(self.rect())  # In an SVG, the last plot's clip would still apply.
        painter.setFont(font(0.9))
        painter.setPen(QColor(current_theme().muted))
        metrics, height = QFontMetricsF(painter.font()), self.line_height
        for index, (text, swatch) in enumerate(self.lines):
            box = QRectF(self.indent, index * height, self.width() - self.indent, height)
            if swatch:
                side = height * 0.6
                square = QRectF(box.left(), box.top() + side / 3, side, side)
                painter.fillRect(square, QColor(swatch))
                box.setLeft(box.left() + height)
            elided = metrics.elidedText(text, Qt.TextElideMode.ElideRight, box.width())
            painter.drawText(box, Qt.AlignmentFlag.AlignVCenter, elided)
