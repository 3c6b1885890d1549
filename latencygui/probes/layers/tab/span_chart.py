"""Draws labelled boxes on rows along one axis, for the icicle chart and the timeline."""

import math
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from PySide6.QtCore import QPointF, QRectF, Qt, Signal
from PySide6.QtGui import (
    QColor,
    QKeyEvent,
    QMouseEvent,
    QPainter,
    QPaintEvent,
    QPen,
)

from latencygui.ui.theme import current_theme, font, tinted
from latencygui.ui.widgets.zoomable import Zoomable

MARGIN = 8
FEWEST_LETTERS = 5
MIDDLE = Qt.AlignmentFlag.AlignVCenter
SHOW_ALL = 1e-12  # as a zoom
ZOOM_KEYS = {
    Qt.Key.Key_Plus: 2,
    Qt.Key.Key_Equal: 2,
    Qt.Key.Key_Minus: 0.5,
    Qt.Key.Key_Home: SHOW_ALL,
}
SHIFT_KEYS = {Qt.Key.Key_Left: -100, Qt.Key.Key_Right: 100}


class Box(NamedTuple):
    row: float
    start_ms: float
    end_ms: float
    label: str
    colour: str  # the name of one of the theme's
    tip: str
    owner: int | None = None  # the row of the tree that a click selects


class Link(NamedTuple):
    """Joins a launch to its kernel while their owner is selected."""

    owner: int
    from_ms: float
    from_row: float
    to_ms: float
    to_row: float


class SpanChart(Zoomable):
    picked = Signal(int)

    def __init__(self, name: str, tallest_row: int, has_axis: bool) -> None:
        super().__init__()
        self.setAccessibleName(name)
        self.setFocusPolicy(Qt.FocusPolicy.StrongFocus)
        self.setFont(font(0.9))
        self.boxes: Sequence[Box] = ()
        self.view_ms = (0.0, 1.0)
        self._tallest_row, self._has_axis = tallest_row, has_axis
        self._lanes: Sequence[tuple[float, str]] = ()
        self._links: Sequence[Link] = ()
        self._legend: Sequence[tuple[str, str]] = ()
        self._rows, self._total_ms = 1.0, 1.0
        self._selected: set[int] = set()

    def show_boxes(
        self,
        boxes: Sequence[Box],
        total_ms: float,
        lanes: Sequence[tuple[float, str]] = (),
        links: Sequence[Link] = (),
        legend: Sequence[tuple[str, str]] = (),
    ) -> None:
        """Shows the boxes. A lane is a row with its title; `legend` has texts with colours."""
        self.boxes, self._lanes, self._links, self._legend = boxes, lanes, links, legend
        self._rows = max((box.row for box in boxes), default=0) + 1
        if total_ms != self._total_ms:
            self._total_ms, self.view_ms = total_ms, (0.0, total_ms)
        self.update()

    def select(self, owners: set[int]) -> None:
        self._selected = owners
        self.update()

    def rectangle(self, box: Box) -> QRectF:
        left, right = max(self._x(box.start_ms), MARGIN), min(self._x(box.end_ms), self._right)
        return QRectF(left, self._y(box.row), right - left, max(self._row_height - 1, 1))

    @property
    def _right(self) -> int:
        return self.width() - MARGIN

    @property
    def _row_height(self) -> float:
        axis = self.fontMetrics().height() + 4 if self._has_axis else 0
        return min(self._tallest_row, (self.height() - 2 * MARGIN - axis) / self._rows)

    def _x(self, ms: float) -> float:
        start, end = self.view_ms
        return MARGIN + (ms - start) / (end - start) * (self._right - MARGIN)

    def _y(self, row: float) -> float:
        return MARGIN + row * self._row_height

    def paintEvent(self, event: QPaintEvent) -> None:
        theme = current_theme()
        with QPainter(self) as painter:
            painter.setPen(QColor(theme.text if self.hasFocus() else theme.line))
            painter.setBrush(QColor(theme.card))
            painter.drawRoundedRect(self.rect().adjusted(0, 0, -1, -1), 4, 4)
            if self._has_axis:
                self._paint_axis(painter)
            self._paint_boxes(painter)
            self._paint_legend(painter)
            painter.setRenderHint(QPainter.RenderHint.Antialiasing)
            painter.setPen(QPen(tinted(theme.text, 0.45), 1))
            links = [link for link in self._links if link.owner in self._selected]
            for _, from_ms, from_row, to_ms, to_row in links[:: len(links) // 100 + 1]:
                painter.drawLine(
                    QPointF(self._x(from_ms), self._y(from_row)),
                    QPointF(self._x(to_ms), self._y(to_row)),
                )
            painter.setFont(font(0.9, bold=True))
            painter.setPen(QColor(theme.text))
            for row, title in self._lanes:
                place = QRectF(MARGIN, self._y(row), self._right, self._row_height)
                painter.drawText(place, MIDDLE | Qt.TextFlag.TextDontClip, title)

    def _paint_boxes(self, painter: QPainter) -> None:
        theme, metrics = current_theme(), self.fontMetrics()
        slivers: dict[tuple[float, int, str], float] = defaultdict(float)
        painter.setPen(QColor(theme.text))
        start, end = self.view_ms
        for box in self.boxes:
            if box.end_ms < start or box.start_ms > end:
                continue
            place, is_selected = self.rectangle(box), box.owner in self._selected
            colour = theme.stopwatch if is_selected else getattr(theme, box.colour)
            if place.width() < 1:  # Thousands may share a pixel.
                slivers[box.row, int(place.center().x()), colour] += place.width()
                continue
            if place.width() > 3:
                place.adjust(0, 0, -1, 0)
            painter.fillRect(place, tinted(colour, 0.55 if place.width() > 3 else 0.65))
            if place.width() > 24 and place.height() >= metrics.height() - 3:
                place.adjust(3, 0, -1, 0)
                painter.drawText(place, MIDDLE, self._fitted(box.label, int(place.width())))
        # A pixel's column is filled as far as it is covered, or a GPU that idles would look busy.
        whole = max(self._row_height - 1, 1)
        for (row, left, colour), covered in slivers.items():
            height = min(whole, max(2, covered * whole))
            place = QRectF(left, self._y(row) + whole - height, 1, height)
            painter.fillRect(place, tinted(colour, 0.65))

    def _fitted(self, label: str, room: int) -> str:
        """Drops a label's figure before its name, and gives nothing rather than a stump."""
        metrics = self.fontMetrics()
        if metrics.horizontalAdvance(label) <= room:
            return label
        text = metrics.elidedText(label.partition("  ")[0], Qt.TextElideMode.ElideRight, room)
        return "" if text.endswith("…") and len(text) <= FEWEST_LETTERS else text

    def _paint_legend(self, painter: QPainter) -> None:
        right, middle, side = float(self._right), self._y(0.5), self.fontMetrics().ascent()
        for label, colour in reversed(self._legend):
            width = self.fontMetrics().horizontalAdvance(label)
            painter.drawText(
                QRectF(right - width, middle - side, width + 2, 2 * side), MIDDLE, label
            )
            swatch = QRectF(right - width - side - 4, middle - side / 2, side, side)
            painter.fillRect(swatch, tinted(getattr(current_theme(), colour), 0.55))
            right = swatch.left() - 14

    def _paint_axis(self, painter: QPainter) -> None:
        theme, (start, end) = current_theme(), self.view_ms
        power = 10.0 ** math.floor(math.log10((end - start) / 8))
        step = next(power * each for each in (1, 2, 5, 10) if power * each >= (end - start) / 10)
        decimals, bottom = max(0, -math.floor(math.log10(step))), self._y(self._rows) + 2
        for tick in range(math.ceil(start / step), math.floor(end / step) + 1):
            x, text = self._x(tick * step), f"{tick * step:.{decimals}f} ms"
            painter.setPen(tinted(theme.line, 0.6))
            painter.drawLine(QPointF(x, MARGIN), QPointF(x, bottom))
            painter.setPen(QColor(theme.muted))
            if x + self.fontMetrics().horizontalAdvance(text) < self.width():
                painter.drawText(QPointF(x, bottom + self.fontMetrics().ascent()), text)

    def _box_at(self, point: QPointF) -> Box | None:
        near = (b for b in self.boxes if self.rectangle(b).adjusted(-1, 0, 1, 1).contains(point))
        return min(near, key=lambda box: box.end_ms - box.start_ms, default=None)

    def _move_view(self, zoom: float = 1, about_x: float | None = None, shift_x: float = 0) -> None:
        (start, end), width = self.view_ms, self._right - MARGIN
        fraction = 0.5 if about_x is None else (about_x - MARGIN) / width
        length = min(self._total_ms, max((end - start) / zoom, 1e-3))
        start += (end - start - length) * fraction + shift_x / width * length
        start = min(max(start, 0), self._total_ms - length)
        self.view_ms = (start, start + length)
        self.update()

    def _tip(self, point: QPointF) -> str:
        box = self._box_at(point)
        return box.tip if box else ""

    def _click(self, point: QPointF) -> None:
        box = self._box_at(point)
        if box and box.owner is not None:
            self.picked.emit(box.owner)

    def mouseDoubleClickEvent(self, event: QMouseEvent) -> None:
        self._pressed_x = -math.inf  # The release that follows is no click.
        self._move_view(SHOW_ALL)

    def keyPressEvent(self, event: QKeyEvent) -> None:
        key = Qt.Key(event.key())
        if key in ZOOM_KEYS or key in SHIFT_KEYS:
            self._move_view(ZOOM_KEYS.get(key, 1), shift_x=SHIFT_KEYS.get(key, 0))
        else:
            super().keyPressEvent(event)
