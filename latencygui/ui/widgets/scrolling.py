"""Lets text of any length scroll, so that it never pushes a plot aside or widens the window."""

from PySide6.QtCore import QSize, Qt
from PySide6.QtGui import QPalette, QResizeEvent
from PySide6.QtWidgets import QFrame, QLayout, QScrollArea, QSizePolicy, QWidget

from latencygui.ui.widgets.basic import STRETCH, Label, column


class Scrolling(QScrollArea):
    def __init__(self, content: QLayout, name: str) -> None:
        super().__init__()
        page = QWidget()
        page.setLayout(content)
        self.setWidget(page)
        self.setWidgetResizable(True)
        self.setAccessibleName(name)
        self.setBackgroundRole(QPalette.ColorRole.Base)
        self.setFrameShape(QFrame.Shape.NoFrame)
        self.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)


class SmallPrint(Scrolling):
    """Is as tall as its text, up to some lines."""

    def __init__(self, name: str, most_lines: int) -> None:
        label = Label(role="muted", scale=0.92, wrap=True)
        super().__init__(column(label, STRETCH, spacing=0), name)
        self._label, self._most_lines = label, most_lines
        self.setBackgroundRole(QPalette.ColorRole.Window)
        self.setSizePolicy(QSizePolicy.Policy.Expanding, QSizePolicy.Policy.Fixed)
        self.hide()

    def text(self) -> str:
        return self._label.text()

    def setText(self, text: str) -> None:
        if text != self.text():
            self._label.setText(text)
            self.setVisible(bool(text))
            self.updateGeometry()

    def resizeEvent(self, event: QResizeEvent) -> None:
        super().resizeEvent(event)
        self.updateGeometry()

    def sizeHint(self) -> QSize:
        most = self._label.fontMetrics().size(0, "\n".join("x" * self._most_lines)).height()
        return QSize(1, min(self._label.heightForWidth(self.viewport().width()), most))

    def minimumSizeHint(self) -> QSize:
        return self.sizeHint()
