"""Saves the plots as a PNG or SVG file, under a caption that says what they show."""

import re
from pathlib import Path

from PySide6.QtCore import QBuffer, QPoint, QRect, QRectF, QSize, Qt
from PySide6.QtGui import QColor, QFontMetrics, QImage, QPaintDevice, QPainter
from PySide6.QtSvg import QSvgGenerator
from PySide6.QtWidgets import QWidget

from latencygui.storage.atomic import replacing
from latencygui.storage.file_kinds import PNG, SVG
from latencygui.storage.privacy import shareable
from latencygui.ui.plots.view import PlotView
from latencygui.ui.theme import current_theme, font

MARGIN = 10
PNG_SCALE = 2


def save_picture(view: QWidget, caption: str, path: Path, as_svg: bool) -> None:
    caption = shareable(caption)
    text_area = QRect(MARGIN, MARGIN, view.width() - 2 * MARGIN, 10_000)
    text_box = QFontMetrics(font()).boundingRect(text_area, Qt.TextFlag.TextWordWrap, caption)
    text_box.setWidth(text_area.width())
    size = QSize(view.width(), text_box.bottom() + MARGIN + view.height())

    def paint(device: QPaintDevice) -> None:
        with QPainter(device) as painter:
            painter.fillRect(QRect(0, 0, size.width(), size.height()), QColor(current_theme().card))
            painter.setFont(font())
            painter.setPen(QColor(current_theme().text))
            painter.drawText(text_box, Qt.TextFlag.TextWordWrap, caption)
            target = QRectF(0, text_box.bottom() + MARGIN, view.width(), view.height())
            if isinstance(view, PlotView):
                view.scene().prepareForPaint()
                view.scene().render(painter, target, QRectF(view.rect()))
            else:
                painter.translate(target.topLeft())
                view.render(painter, QPoint(), renderFlags=QWidget.RenderFlag.DrawChildren)

    buffer = QBuffer()  # Qt reports no failed write, so Python does the writing.
    if as_svg:
        svg = QSvgGenerator(QSvgGenerator.SvgVersion.Svg11)  # This version can clip.
        svg.setOutputDevice(buffer)
        svg.setResolution(view.logicalDpiX())
        svg.setSize(size)
        svg.setViewBox(QRect(0, 0, size.width(), size.height()))
        svg.setTitle("Latency by iteration")
        paint(svg)
    else:
        image = QImage(size * PNG_SCALE, QImage.Format.Format_RGB32)
        image.setDevicePixelRatio(PNG_SCALE)
        paint(image)
        image.save(buffer, "PNG")  # type: ignore[call-overload]
    content = bytes(buffer.data().data())
    with replacing(path, SVG if as_svg else PNG) as draft:
        draft.write_bytes(_for_other_programs(content) if as_svg else content)


def _for_other_programs(svg: bytes) -> bytes:
    """Adds a fallback for Qt's font aliases, and hides the seams between a fill's strips."""
    svg = re.sub(rb'font-family="([^"]*)"', rb'font-family="\1, sans-serif"', svg)
    return svg.replace(b"<svg ", b'<svg shape-rendering="crispEdges" ', 1)
