"""Shows the four main toggles, and the further settings that fold away beneath them."""

from collections.abc import Mapping

from PySide6.QtCore import QPoint, QRectF, QSignalBlocker, QSize, Qt, Signal
from PySide6.QtGui import QColor, QFontMetrics, QPainter, QPaintEvent, QPen
from PySide6.QtWidgets import QCheckBox, QDoubleSpinBox, QSizePolicy, QToolButton, QWidget

from latencygui.records.settings import OPTIONS, TOGGLES, Option, Settings
from latencygui.records.speedups import SPEEDUPS
from latencygui.ui.theme import current_theme, font, tinted
from latencygui.ui.widgets.basic import (
    STRETCH,
    ElidedLabel,
    button,
    captioned,
    column,
    plain_tooltip,
    row,
)


class Toggle(QCheckBox):
    """Paints a switch with its name, its key and the line of Python that it stands for."""

    def __init__(self, option: Option) -> None:
        super().__init__(option.label)
        self.option = option
        self.reason = ""
        self.setToolTip(plain_tooltip(option.help))
        self.setAccessibleDescription(option.help)
        self.setFocusPolicy(Qt.FocusPolicy.TabFocus)
        self.setSizePolicy(QSizePolicy.Policy.Expanding, QSizePolicy.Policy.Fixed)

    def set_unavailable(self, reason: str) -> None:
        if reason != self.reason:
            self.reason = reason
            self.setEnabled(not reason)
            self.setToolTip(plain_tooltip(reason or self.option.help))
            self.update()

    def sizeHint(self) -> QSize:
        line = self.fontMetrics().height()
        return QSize(line * 13, line * 2 + 14)

    def minimumSizeHint(self) -> QSize:
        return self.sizeHint()

    def hitButton(self, pos: QPoint) -> bool:
        return self.rect().contains(pos)

    def paintEvent(self, event: QPaintEvent) -> None:
        theme, line = current_theme(), self.fontMetrics().height()
        on = self.isChecked()
        frame = QRectF(self.rect()).adjusted(1, 1, -1, -1)
        track = QRectF(10, frame.center().y() - line * 0.55, line * 2, line * 1.1)
        title = QRectF(track.right() + 10, 6, frame.width() - track.right() - 16, line)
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
                self.reason or self.option.code, Qt.TextElideMode.ElideRight, int(title.width())
            )
            painter.drawText(title.translated(0, line + 2), Qt.AlignmentFlag.AlignVCenter, text)
            key = QRectF(title.right() - line, title.top(), line, line)
            painter.drawText(key, Qt.AlignmentFlag.AlignCenter, self.option.shortcut)
            painter.setBrush(Qt.BrushStyle.NoBrush)
            painter.setPen(QColor(theme.line))
            painter.drawRoundedRect(key, 3, 3)


class SettingsPanel(QWidget):
    changed = Signal(str, object)

    def __init__(self) -> None:
        super().__init__()
        self.toggles = {option.key: Toggle(option) for option in TOGGLES}
        self.switches: dict[str, QCheckBox] = {}
        self.numbers: dict[str, QDoubleSpinBox] = {}
        self._shown_numbers: dict[str, float] = {}
        parts: list[QWidget] = []
        for option in OPTIONS:
            if option in TOGGLES:
                self._report_clicks(self.toggles[option.key], option)
            elif option.kind == "switch":
                self.switches[option.key] = box = QCheckBox(option.label)
                box.setToolTip(option.help)
                self._report_clicks(box, option)
                parts.append(box)
            else:
                parts += captioned(option.label, self._number_box(option))
        self.further = QWidget()
        self.further.setLayout(row(*parts, STRETCH, spacing=12, margin=2))
        self.further.hide()
        self.more = QToolButton()
        self.more.setText("More")
        self.more.setAccessibleName("More settings")
        self.more.setCheckable(True)
        self.more.setAutoRaise(True)
        self.more.setToolButtonStyle(Qt.ToolButtonStyle.ToolButtonTextBesideIcon)
        self.more.toggled.connect(self._unfold)
        self._unfold(False)
        self._speedups_text = ElidedLabel(bold=True)
        self.remove_speedups = button("Remove", lambda: self.changed.emit("speedups", ()))
        self.remove_speedups.setAccessibleName("Remove the speed-ups")
        self._speedups_row = QWidget()
        self._speedups_row.setLayout(row(self._speedups_text, self.remove_speedups, STRETCH))
        self._speedups_row.hide()
        cards = ((toggle, 1) for toggle in self.toggles.values())
        self.setLayout(column(row(*cards, self.more), self.further, self._speedups_row, spacing=4))

    def show_settings(self, settings: Settings, inert: Mapping[str, str]) -> None:
        for key, toggle in self.toggles.items():
            toggle.setChecked(getattr(settings, key) and key not in inert)
            toggle.set_unavailable(inert.get(key, ""))
        self._speedups_row.setVisible(bool(settings.speedups))
        titles = (SPEEDUPS[name].title for name in settings.speedups if name in SPEEDUPS)
        self._speedups_text.setText(f"Sped up with {' + '.join(titles)}")
        for key, box in self.switches.items():
            box.setChecked(bool(getattr(settings, key)))
        for key, number in self.numbers.items():
            value = getattr(settings, key) or 0
            if value != self._shown_numbers.get(
                key
            ):  # Otherwise it would undo what is being typed.
                self._shown_numbers[key] = value
                with QSignalBlocker(number):
                    number.setValue(value)

    def _unfold(self, shown: bool) -> None:
        self.further.setVisible(shown)
        self.more.setArrowType(Qt.ArrowType.DownArrow if shown else Qt.ArrowType.RightArrow)

    def _report_clicks(self, box: QCheckBox, option: Option) -> None:
        box.clicked.connect(lambda: self.changed.emit(option.key, box.isChecked()))

    def _number_box(self, option: Option) -> QDoubleSpinBox:
        self.numbers[option.key] = box = QDoubleSpinBox()
        kind = int if option.kind == "int" else float
        box.setDecimals(0 if kind is int else 1)
        box.setRange(option.lowest, option.highest)
        box.setKeyboardTracking(False)
        box.setToolTip(option.help)
        box.valueChanged.connect(lambda value: self.changed.emit(option.key, kind(value)))
        return box
