"""Paints what is written or shaded on a latency plot: markers, warm-up, first calls, names.

One item paints them all, so that no Qt object is made or dropped while measuring: the garbage
collector might destroy it on another thread.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import pyqtgraph as pg
from PySide6.QtCore import QPointF, QRectF, Qt
from PySide6.QtGui import QColor, QFontMetricsF, QPainter, QPen

from latencygui.ui.theme import HIGHLIGHT, Theme, current_theme, font, tinted

ROOM_TO_OVERHANG = 4  # line heights; closer notes would be stacked down into the curves


@dataclass(frozen=True)
class Note:
    text: str
    x: float
    y: float | None  # None: at the top
    colour: str
    below: bool = False
    leftwards: bool = False
    until_x: float | None = None  # it wraps to end before this, or else takes a line of its own
    brief: str = ""  # for when the text finds no place


@dataclass
class Marks:
    """Holds what to paint, in the plot's own coordinates."""

    lines: list[float] = field(default_factory=list)
    shades: list[tuple[float, float]] = field(default_factory=list)
    highlights: list[tuple[float, float]] = field(default_factory=list)
    levels: list[tuple[float, float, float]] = field(default_factory=list)  # from, to, height
    notes: list[Note] = field(default_factory=list)  # the most important first


class Annotations(pg.GraphicsObject):
    def __init__(self, box: pg.ViewBox) -> None:
        super().__init__(box)
        self._box = box
        self.marks = Marks()
        self.written: list[tuple[str, QRectF]] = []
        self.setZValue(10)
        self.setAcceptedMouseButtons(Qt.MouseButton.NoButton)
        box.sigResized.connect(self._resized)

    def show_marks(self, marks: Marks) -> None:
        if marks != self.marks:
            self.marks = marks
            self.update()

    def _resized(self) -> None:
        self.prepareGeometryChange()

    def boundingRect(self) -> QRectF:
        return QRectF(self._box.rect())

    def paint(self, painter: QPainter, *_: Any) -> None:
        theme, area = current_theme(), self.boundingRect()
        for spans, colour, narrowest in (
            (self.marks.shades, tinted(theme.muted, 0.14), 0),
            (self.marks.highlights, tinted(HIGHLIGHT, 0.3), 4),
        ):
            for first, end in spans:
                left, right = self._pixel(first, 0).x(), self._pixel(end, 0).x()
                width = max(narrowest, right - left)
                shade = QRectF((left + right - width) / 2, 0, width, area.height())
                painter.fillRect(shade & area, colour)
        painter.setPen(QPen(QColor(theme.muted), 1))
        for x in self.marks.lines:
            left = self._pixel(x, 0).x()
            painter.drawLine(QPointF(left, 0), QPointF(left, area.height()))
        painter.setPen(QPen(QColor(theme.truth), 1.5, Qt.PenStyle.DashLine))
        for first, end, y in self.marks.levels:
            start, stop = self._pixel(first, y), self._pixel(end, y)
            start.setX(max(start.x(), 0))
            stop.setX(min(stop.x(), area.width()))
            painter.drawLine(start, stop)
        self._paint_notes(painter, theme, area)

    def _paint_notes(self, painter: QPainter, theme: Theme, area: QRectF) -> None:
        painter.setFont(font(0.9))
        metrics = QFontMetricsF(painter.font())
        self.written = []
        for note in self.marks.notes:
            for text in self._wordings(note, metrics, area):
                if (box := self._place(note, text, metrics, area)) is not None:
                    self.written.append((text, box))
                    painter.fillRect(box, tinted(theme.card, 1 if note.y is None else 0.85))
                    painter.setPen(QColor(note.colour))
                    painter.drawText(box.translated(3, 0), text)
                    break

    def _wordings(self, note: Note, metrics: QFontMetricsF, area: QRectF) -> Iterator[str]:
        """Yields the ways to write a note, the fullest first."""
        widths = [area.width()]
        if note.until_x is not None:
            left = max(0, self._pixel(note.x, 0).x())
            widths = [min(self._pixel(note.until_x, 0).x(), area.width()) - left]
            if widths[0] > ROOM_TO_OVERHANG * metrics.height():
                widths.append(area.width() - left)
        yield from filter(None, (_wrapped(note.text, metrics, width - 8) for width in widths))
        yield from filter(None, [note.brief])

    def _place(self, note: Note, text: str, metrics: QFontMetricsF, area: QRectF) -> QRectF | None:
        """Returns a free place for the text, or None, since no note may overprint another."""
        anchor = self._pixel(note.x, note.y or 0)
        box = QRectF(QPointF(), metrics.size(0, text)).adjusted(0, 0, 6, 0)
        left = anchor.x() - box.width() - 2 if note.leftwards else anchor.x() + 2
        top = anchor.y() + 5 if note.below else anchor.y() - box.height() - 5
        box.moveLeft(min(max(left, 1), area.width() - box.width() - 1))
        box.moveTop(1 if note.y is None else min(max(top, 1), area.height() - box.height() - 1))
        step = (metrics.height() + 1) * (1 if note.below or note.y is None else -1)
        for _ in range(5):
            if area.contains(box) and not any(box.intersects(other) for _, other in self.written):
                return box
            box = box.translated(0, step)
        return None

    def _pixel(self, x: float, y: float) -> QPointF:
        (left, right), (bottom, top) = self._box.viewRange()
        area = self._box.rect()
        return QPointF(
            (x - left) / (right - left) * area.width(), (top - y) / (top - bottom) * area.height()
        )


def _wrapped(text: str, metrics: QFontMetricsF, width: float) -> str:
    if metrics.horizontalAdvance(text) <= width:
        return text
    words = text.split()
    lines = [words[0]]
    for word in words[1:]:
        if metrics.horizontalAdvance(longer := f"{lines[-1]} {word}") <= width:
            lines[-1] = longer
        else:
            lines.append(word)
    if len(lines) > 2 or any(metrics.horizontalAdvance(line) > width for line in lines):
        return ""
    return "\n".join(lines)
