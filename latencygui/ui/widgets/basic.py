"""Builds labels, buttons and layouts. Their text is always plain, as it may be the user's."""

import html
import re
from collections.abc import Callable, Mapping

from PySide6.QtCore import QSize, Qt
from PySide6.QtGui import QAction, QKeyEvent, QPainter, QPaintEvent
from PySide6.QtWidgets import (
    QBoxLayout,
    QFrame,
    QLabel,
    QLayout,
    QPushButton,
    QSizePolicy,
    QWidget,
)

from latencygui.ui.theme import font


class Label(QLabel):
    def __init__(
        self,
        text: str = "",
        role: str = "",
        scale: float = 1,
        bold: bool = False,
        wrap: bool = False,
    ) -> None:
        super().__init__()
        self.setTextFormat(Qt.TextFormat.PlainText)
        self.setText(text)
        self.setProperty("role", role)
        self.setFont(font(scale, bold))
        self.setWordWrap(wrap)
        if wrap:
            self.setTextInteractionFlags(Qt.TextInteractionFlag.TextSelectableByMouse)
            self.setMinimumWidth(1)  # Otherwise a long path would widen the window.


class ElidedLabel(Label):
    """Shows one line that shrinks with the window. Its tooltip has the whole text."""

    _explanation = ""

    def setText(self, text: str) -> None:
        if text != self.text():
            super().setText(text)
            self.explain(self._explanation)

    def explain(self, explanation: str) -> None:
        """Puts an explanation below the text in the tooltip."""
        self._explanation = explanation
        self.setToolTip(plain_tooltip(self.text()) + plain_tooltip(explanation))

    def minimumSizeHint(self) -> QSize:
        return QSize(30, self.fontMetrics().height())

    def sizeHint(self) -> QSize:
        metrics = self.fontMetrics()
        return QSize(metrics.horizontalAdvance(self.text()) + 4, metrics.height())

    def paintEvent(self, event: QPaintEvent) -> None:
        line = " ".join(self.text().splitlines())
        text = self.fontMetrics().elidedText(line, Qt.TextElideMode.ElideRight, self.width())
        with QPainter(self) as painter:
            painter.drawText(self.rect(), self.alignment(), text)


def keep_units(text: str) -> str:
    """Returns the text with a no-break space between each figure and its unit."""
    return re.sub(r"(\d) (µs|ms|s)\b", "\\1\u00a0\\2", text)


def plain_tooltip(text: str) -> str:
    return "<p>" + html.escape(text).replace("\n", "<br>") + "</p>" if text else ""


class _Button(QPushButton):
    def keyPressEvent(self, event: QKeyEvent) -> None:
        """Lets Return press the button in focus, which Qt leaves to Space."""
        if event.key() in (Qt.Key.Key_Return, Qt.Key.Key_Enter):
            self.click()
        else:
            super().keyPressEvent(event)


def button(text: str, on_click: Callable[[], object], role: str = "") -> QPushButton:
    result = _Button(text)
    result.setProperty("role", role)
    result.setAutoDefault(False)
    result.setSizePolicy(QSizePolicy.Policy.Maximum, QSizePolicy.Policy.Fixed)
    result.clicked.connect(lambda: on_click())
    return result


def connect_commands(
    commands: Mapping[str, QAction], handlers: Mapping[str, Callable[[], object]]
) -> None:
    for name, handler in handlers.items():
        commands[name].triggered.connect(lambda _=False, handler=handler: handler())


def captioned(text: str, field: QWidget) -> list[QWidget]:
    label = Label(text, "muted")
    label.setBuddy(field)
    field.setAccessibleName(text)
    return [label, field]


STRETCH = None
# A part may come with its share of the spare room.
Part = QWidget | QLayout | tuple[QWidget | QLayout, int] | None


def row(*parts: Part, spacing: int = 6, margin: int = 0) -> QBoxLayout:
    return _box(QBoxLayout.Direction.LeftToRight, parts, spacing, margin)


def column(*parts: Part, spacing: int = 6, margin: int = 0) -> QBoxLayout:
    return _box(QBoxLayout.Direction.TopToBottom, parts, spacing, margin)


def card(layout: QLayout) -> QFrame:
    frame = QFrame()
    frame.setProperty("role", "card")
    frame.setLayout(layout)
    return frame


def _box(
    direction: QBoxLayout.Direction, parts: tuple[Part, ...], spacing: int, margin: int
) -> QBoxLayout:
    box = QBoxLayout(direction)
    box.setSpacing(spacing)
    box.setContentsMargins(margin, margin, margin, margin)
    for part in parts:
        item, share = part if isinstance(part, tuple) else (part, 0)
        if item is None:
            box.addStretch(1)
        elif isinstance(item, QLayout):
            box.addLayout(item, share)
        else:
            box.addWidget(item, share)
    return box
