"""Shows the four main toggles, and the further settings that fold away beneath them."""

from collections.abc import Mapping

from PySide6.QtCore import Qt, Signal
from PySide6.QtWidgets import QCheckBox, QToolButton, QWidget

from latencygui.records.settings import OPTIONS, TOGGLES, Option, Settings
from latencygui.records.speedups import SPEEDUPS
from latencygui.ui.widgets.basic import (
    STRETCH,
    ElidedLabel,
    button,
    captioned,
    column,
    row,
)
from latencygui.ui.widgets.number_box import NumberBox
from latencygui.ui.widgets.toggle import Toggle


class SettingsPanel(QWidget):
    changed = Signal(str, object)

    def __init__(self) -> None:
        super().__init__()
        self.toggles = {option.key: Toggle(option) for option in TOGGLES}
        self.switches: dict[str, QCheckBox] = {}
        self.numbers: dict[str, NumberBox] = {}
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
            toggle.setChecked(bool(getattr(settings, key)) and key not in inert)
            toggle.set_unavailable(inert.get(key, ""))
        self._speedups_row.setVisible(bool(settings.speedups))
        titles = (SPEEDUPS[name].title for name in settings.speedups if name in SPEEDUPS)
        self._speedups_text.setText(f"Sped up with {' + '.join(titles)}")
        for key, box in self.switches.items():
            box.setChecked(bool(getattr(settings, key)))
        for key, number in self.numbers.items():
            number.show_number(getattr(settings, key) or 0)
        for part in (self.switches["feedback"], self.numbers["vary_shapes"]):
            part.setEnabled(not settings.generate)  # A request takes neither.

    def _unfold(self, shown: bool) -> None:
        self.further.setVisible(shown)
        self.more.setArrowType(Qt.ArrowType.DownArrow if shown else Qt.ArrowType.RightArrow)

    def _report_clicks(self, box: QCheckBox, option: Option) -> None:
        box.clicked.connect(lambda: self.changed.emit(option.key, box.isChecked()))

    def _number_box(self, option: Option) -> NumberBox:
        self.numbers[option.key] = box = NumberBox(option)
        box.edited.connect(lambda value: self.changed.emit(option.key, value))
        return box
