"""Gives a chart with one axis the mouse's usual ways: scroll, drag, click and point."""

from PySide6.QtCore import QEvent, QPointF
from PySide6.QtGui import QHelpEvent, QMouseEvent, QWheelEvent
from PySide6.QtWidgets import QToolTip, QWidget

from latencygui.ui.widgets.basic import plain_tooltip

LONGEST_CLICK = 4  # pixels; a press that moves further is a drag


class Zoomable(QWidget):
    _pressed_x = _dragged_x = 0.0

    def _move_view(self, zoom: float = 1, about_x: float | None = None, shift_x: float = 0) -> None:
        raise NotImplementedError

    def _click(self, point: QPointF) -> None:
        raise NotImplementedError

    def _tip(self, point: QPointF) -> str:
        raise NotImplementedError

    def event(self, event: QEvent) -> bool:
        if event.type() == QEvent.Type.ToolTip and isinstance(event, QHelpEvent):
            tip = plain_tooltip(self._tip(QPointF(event.pos())))
            QToolTip.showText(event.globalPos(), tip, self)
            return True
        return super().event(event)

    def wheelEvent(self, event: QWheelEvent) -> None:
        turn = event.angleDelta()
        self._move_view(1.002 ** turn.y(), event.position().x(), -turn.x())

    def mousePressEvent(self, event: QMouseEvent) -> None:
        self._pressed_x = self._dragged_x = event.position().x()

    def mouseMoveEvent(self, event: QMouseEvent) -> None:
        self._move_view(shift_x=self._dragged_x - event.position().x())
        self._dragged_x = event.position().x()

    def mouseReleaseEvent(self, event: QMouseEvent) -> None:
        if abs(event.position().x() - self._pressed_x) < LONGEST_CLICK:
            self._click(event.position())
