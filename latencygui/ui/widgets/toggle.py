"""Draws one of the card's four toggles."""

from PySide6.QtCore import QPoint, QRectF, QSize, Qt
from PySide6.QtGui import QColor, QFontMetrics, QPainter, QPaintEvent, QPen
from PySide6.QtWidgets import QCheckBox, QSizePolicy

from latencygui.records.settings import Option
from latencygui.ui.theme import current_theme, font, tinted
from latencygui.ui.widgets.basic import plain_tooltip


class Toggle(QCheckBox):
    """Paints a switch with its name, its key and the line of Python that it stands for."""

    def __init__(self, option: Option) -> None:
        super().__init__(option.label)
        self.option = option
        self.reason = ""
        self.setToolTip(plain_tooltip(option.help))
        self.setAccessibleDescription(option.help)
        self.setFocusPolicy(Qt.FocusPolicy.TabFocus)
        self.setSizePolicy(QSizePolicy.Policy.MinimumExpanding, QSizePolicy.Policy.Fixed)

    def set_unavailable(self, reason: str) -> None:
        if reason != self.reason:
            self.reason = reason
            self.setEnabled(not reason)
            self.setToolTip(plain_tooltip(reason or self.option.help))
            self.update()

    def sizeHint(self) -> QSize:
        line = self.fontMetrics().height()
        name = QFontMetrics(font(bold=True)).horizontalAdvance(self.text())
        return QSize(name + line * 3 + 32, line * 2 + 12)  # with the switch and the key

    def minimumSizeHint(self) -> QSize:
        return self.sizeHint()

    def hitButton(self, pos: QPoint) -> bool:
        return self.rect().contains(pos)

    def paintEvent(self, event: QPaintEvent) -> None:
        theme, line = current_theme(), self.fontMetrics().height()
        on = self.isChecked()
        frame = QRectF(self.rect()).adjusted(1, 1, -1, -1)
        track = QRectF(8, 5, line * 2, line)
        title = QRectF(track.right() + 8, 5, frame.width() - track.right() - 12, line)
        below = QRectF(8, line + 7, frame.width() - 10, line)
        with QPainter(self) as painter:
            painter.setRenderHint(QPainter.RenderHint.Antialiasing)
            edge = theme.text if self.hasFocus() else theme.accent if on else theme.line
            painter.setPen(QPen(QColor(edge), 2 if self.hasFocus() else 1))
            painter.setBrush(QColor(theme.card if self.isEnabled() else theme.window))
            painter.drawRoundedRect(frame, 6, 6)
            painter.setPen(Qt.PenStyle.NoPen)
            idle = tinted(theme.muted, 0.55 if self.isEnabled() else 0.2)
            painter.setBrush(QColor(theme.accent) if on else idle)
            painter.drawRoundedRect(track, track.height() / 2, track.height() / 2)
            knob = QRectF(0, track.top() + 2, track.height() - 4, track.height() - 4)
            knob.moveLeft(track.right() - knob.width() - 2 if on else track.left() + 2)
            painter.setBrush(QColor("white" if self.isEnabled() or on else theme.window))
            painter.drawEllipse(knob)

            painter.setPen(QColor(theme.text if self.isEnabled() else theme.muted))
            painter.setFont(font(bold=True))
            painter.drawText(title, Qt.AlignmentFlag.AlignVCenter, self.text())
            painter.setPen(QColor(theme.muted))
            small = font(0.88, mono=not self.reason)
            painter.setFont(small)
            text = QFontMetrics(small).elidedText(
                self.reason or self.option.code, Qt.TextElideMode.ElideRight, int(below.width())
            )
            painter.drawText(below, Qt.AlignmentFlag.AlignVCenter, text)
            key = QRectF(title.right() - line, title.top(), line, line)
            painter.drawText(key, Qt.AlignmentFlag.AlignCenter, self.option.shortcut)
            painter.setBrush(Qt.BrushStyle.NoBrush)
            painter.setPen(QColor(theme.line))
            painter.drawRoundedRect(key, 3, 3)
