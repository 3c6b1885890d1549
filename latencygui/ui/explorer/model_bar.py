"""Shows the model's name, and lets the user edit what was assumed about it."""

from collections.abc import Sequence

from PySide6.QtCore import QEvent, Qt, Signal
from PySide6.QtGui import QKeyEvent
from PySide6.QtWidgets import QComboBox, QLineEdit, QWidget

from latencygui.records.inputs import split_inputs
from latencygui.records.model import ModelInfo, Workload
from latencygui.records.recording import DeviceInfo
from latencygui.records.settings import DTYPES, Settings
from latencygui.text.wording import describe_inputs
from latencygui.ui.widgets.basic import ElidedLabel, captioned, plain_tooltip, row

INPUT_HELP = (
    "A shape such as 1x3x224x224 or ids=1x128:int64, or a .npy, .npz, .pt, .wav, .txt or image "
    "file. "
    "Put ; between arguments. Empty it to guess again."
)


class Choice(QComboBox):
    chosen = Signal(str)

    def __init__(self, name: str, characters: int) -> None:
        super().__init__()
        self.setAccessibleName(name)
        self.setToolTip(name)
        self.setFocusPolicy(Qt.FocusPolicy.TabFocus)  # After a click, single keys still work.
        self.setSizeAdjustPolicy(QComboBox.SizeAdjustPolicy.AdjustToMinimumContentsLengthWithIcon)
        self.setMinimumContentsLength(characters)
        self.setMinimumWidth(self.fontMetrics().averageCharWidth() * 12)  # for a narrow window
        self._items: list[tuple[str, str]] = []
        self.activated.connect(lambda index: self.chosen.emit(self.itemData(index)))

    def event(self, event: QEvent) -> bool:
        """Keeps typed keys from the shortcuts, or "float32" would flip toggles 3 and 2."""
        if event.type() == QEvent.Type.ShortcutOverride and isinstance(event, QKeyEvent):
            is_plain = not event.modifiers() & ~Qt.KeyboardModifier.ShiftModifier
            if is_plain and event.text().isalnum():
                event.accept()
                return True
        return super().event(event)

    def offer(self, labels: dict[str, str], current: str | None) -> None:
        if (items := list(labels.items())) != self._items:
            self._items = items
            self.clear()
            for value, label in items:
                self.addItem(label, value)
            self.view().setMinimumWidth(self.view().sizeHintForColumn(0) + 24)
        if not self.view().isVisible():
            self.setCurrentIndex(self.findData(current))


class ModelBar(QWidget):
    changed = Signal(str, object)

    def __init__(self) -> None:
        super().__init__()
        self.name = ElidedLabel(scale=1.15, bold=True)
        self.architecture = Choice("Architecture: these all fit the weights", 16)
        self.weights = Choice("Which of the file's weights", 6)
        self.input = QLineEdit()
        self.input.setMinimumWidth(self.fontMetrics().horizontalAdvance("88x3x888x888") + 12)
        self.input.setToolTip(plain_tooltip(INPUT_HELP))
        self._shown_input = ""
        self.dtype = Choice("dtype", 6)
        self.device = Choice("Device", 18)
        self.input.editingFinished.connect(self._report_input)
        self.dtype.chosen.connect(lambda value: self.changed.emit("dtype", value))
        self.device.chosen.connect(lambda value: self.changed.emit("device", value))
        caption, _ = captioned("Input", self.input)
        bar = row(self.name, self.architecture, self.weights, caption, (self.input, 1))
        bar.addWidget(self.dtype)
        bar.addWidget(self.device)
        self.setLayout(bar)
        for box in (self.architecture, self.weights):
            box.hide()
        self.name.setMinimumWidth(self.fontMetrics().averageCharWidth() * 10)
        self.name.setMaximumWidth(self.fontMetrics().averageCharWidth() * 36)

    def show_model(
        self,
        model: ModelInfo | None,
        settings: Settings,
        workload: Workload,
        devices: Sequence[DeviceInfo],
    ) -> None:
        model = model or ModelInfo("", "")
        self.name.setText(model.name)
        for box, choices, current in (
            (self.architecture, model.arch_choices, model.architecture),
            (self.weights, model.weights_choices, model.weights),
        ):
            box.offer({name: name for name in choices}, current)
            box.setVisible(len(choices) > 1)
        self.dtype.offer({name: name for name in (*DTYPES, settings.dtype) if name}, settings.dtype)
        self.device.offer({each.id: _short_label(each) for each in devices}, settings.device)
        text = "; ".join(settings.inputs or workload.input_specs)
        self.input.setPlaceholderText(describe_inputs(workload.inputs) or "1x3x224x224")
        if text != self._shown_input or not self.input.isModified():
            self._shown_input = text
            if text != self.input.text():
                self.input.setText(text)
                self.input.setCursorPosition(0)

    def _report_input(self) -> None:
        if self.input.isModified():
            self.changed.emit("inputs", split_inputs(self.input.text()))
            self.input.setModified(bool(self.input.text().strip()))  # A rejected entry stays.


def _short_label(device: DeviceInfo) -> str:
    name = "emulated GPU" if device.emulated else device.name.removeprefix("NVIDIA ")
    return f"{device.id}  {name.removeprefix('GeForce ')}"
