"""Filled steps as one polygon. pyqtgraph's own fill builds dozens of paths for every frame."""

from typing import Any

import numpy as np
import pyqtgraph as pg
from numpy.typing import NDArray
from PySide6.QtCore import QRectF, Qt
from PySide6.QtGui import QColor, QPainter, QPolygonF


class Area(pg.GraphicsObject):
    def __init__(self, plot: pg.PlotItem) -> None:
        super().__init__()
        self._outline, self._bounds, self._colour = QPolygonF(), QRectF(), QColor()
        plot.addItem(self, ignoreBounds=True)

    def set_colour(self, colour: QColor | str) -> None:
        self._colour = QColor(colour)
        self.update()

    def show_steps(self, edges: NDArray, heights: NDArray) -> None:
        self.prepareGeometryChange()
        self._outline = pg.functions.create_qpolygonf(2 * len(edges))
        points = pg.functions.ndarray_from_qpolygonf(self._outline)
        points[:, 0] = np.repeat(edges - 0.5, 2)
        points[:, 1] = np.concatenate([[0], np.repeat(heights, 2), [0]])
        self._bounds = self._outline.boundingRect()
        self.update()

    def boundingRect(self) -> QRectF:
        return self._bounds

    def paint(self, painter: QPainter, *_: Any) -> None:
        painter.setPen(Qt.PenStyle.NoPen)
        painter.setBrush(self._colour)
        painter.drawPolygon(self._outline)
