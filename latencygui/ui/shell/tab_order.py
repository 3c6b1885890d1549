"""Makes Tab move in reading order. Qt's own order is that of creation, and much is built late."""

import itertools

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QScrollArea, QTabWidget, QWidget


def order_tabbing(window: QWidget) -> None:
    for first, second in itertools.pairwise(_tab_stops(window)):
        QWidget.setTabOrder(first, second)


def _tab_stops(widget: QWidget) -> list[QWidget]:
    if isinstance(widget, QTabWidget):  # Tab would otherwise stop at its bar twice.
        widget.setFocusProxy(None)  # type: ignore[arg-type]
        widget.setFocusPolicy(Qt.FocusPolicy.NoFocus)
    own = [widget] if widget.focusPolicy() & Qt.FocusPolicy.TabFocus else []
    children = [
        child
        for child in widget.findChildren(QWidget, options=Qt.FindChildOption.FindDirectChildrenOnly)
        if child.isVisible() and not child.isWindow()
    ]
    if own and not isinstance(widget, QScrollArea):
        return own  # Its insides, such as a spin box's field, are Qt's business.
    return own + [stop for child in _in_reading_order(children) for stop in _tab_stops(child)]


def _in_reading_order(widgets: list[QWidget]) -> list[QWidget]:
    """Sorts widgets by cutting them into rows, or else into columns, and each of those again."""
    for start, length in ((QWidget.y, QWidget.height), (QWidget.x, QWidget.width)):
        widgets, reach = sorted(widgets, key=start), 0
        for index, widget in enumerate(widgets):
            if index and start(widget) >= reach:
                return _in_reading_order(widgets[:index]) + _in_reading_order(widgets[index:])
            reach = max(reach, start(widget) + length(widget))
    return sorted(widgets, key=QWidget.y)
