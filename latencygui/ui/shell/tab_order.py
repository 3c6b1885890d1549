"""Tab moves in reading order. Qt's own order is that of creation, and much is built late."""

import itertools

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QScrollArea, QTabWidget, QWidget


def order_tabbing(window: QWidget) -> None:
    for first, second in itertools.pairwise(_stops(window)):
        QWidget.setTabOrder(first, second)


def _stops(widget: QWidget) -> list[QWidget]:
    if isinstance(widget, QTabWidget):  # or Tab would stop at its bar twice, once out of turn
        widget.setFocusProxy(None)  # type: ignore[arg-type]
        widget.setFocusPolicy(Qt.FocusPolicy.NoFocus)
    own = [widget] if widget.focusPolicy() & Qt.FocusPolicy.TabFocus else []
    children = [
        child
        for child in widget.findChildren(QWidget, options=Qt.FindChildOption.FindDirectChildrenOnly)
        if child.isVisible() and not child.isWindow()
    ]
    if own and not isinstance(widget, QScrollArea):
        return own  # its insides, such as a spin box's field, are Qt's business
    return own + [stop for child in _as_read(children) for stop in _stops(child)]


def _as_read(widgets: list[QWidget]) -> list[QWidget]:
    """Cuts them into rows, or failing that into columns, and each of those again."""
    for start, length in ((QWidget.y, QWidget.height), (QWidget.x, QWidget.width)):
        widgets, reach = sorted(widgets, key=start), 0
        for index, widget in enumerate(widgets):
            if index and start(widget) >= reach:
                return _as_read(widgets[:index]) + _as_read(widgets[index:])
            reach = max(reach, start(widget) + length(widget))
    return sorted(widgets, key=QWidget.y)
