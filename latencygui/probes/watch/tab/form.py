"""Holds the controls that say what is watched, and how."""

from PySide6.QtWidgets import QDoubleSpinBox

from latencygui.probes.watch.spec import WatchOptions
from latencygui.probes.watch.tab.toggles import ToggleRow
from latencygui.records.script import Script
from latencygui.ui.dialogs.files import SCRIPT_FILTERS, ask_to_open
from latencygui.ui.widgets.basic import Part, button, captioned
from latencygui.ui.widgets.script_fields import ScriptFields, text_field


class Form(ScriptFields):
    def __init__(self) -> None:
        super().__init__()
        self.browse = button("Choose…", self._browse)
        self.include = text_field("packages")
        self.include.setToolTip("Installed packages whose lines are timed too, such as lightning")
        self.fps = QDoubleSpinBox(maximum=100_000, decimals=2)
        self.fps.setKeyboardTracking(False)
        self.fps.setSpecialValueText("none")
        self.fps.setButtonSymbols(QDoubleSpinBox.ButtonSymbols.NoButtons)
        self.fps.setFixedWidth(self.fps.fontMetrics().horizontalAdvance("0") * 8)
        self.fps.setToolTip("The budget, in passes a second")
        self.switches = ToggleRow()

    def controls(self) -> list[Part]:
        self.script.setAccessibleName("Script")
        parts: list[Part] = [(self.script, 12), self.browse]
        for title, field, share in (
            ("Arguments", self.arguments, 8),
            ("Folder", self.folder, 7),
            ("Include", self.include, 5),
            ("fps", self.fps, 0),
        ):
            parts += [captioned(title, field)[0], (field, share)]
        return parts

    def options_for(self, script: Script, loop: str | None = None) -> WatchOptions:
        include = tuple(self.include.text().replace(",", " ").split())
        fps, toggles = self.fps.value() or None, self.switches.wanted
        return WatchOptions(script, loop, include, fps, toggles=toggles).check()

    def show_options(self, options: WatchOptions) -> None:
        self.show_script(options.script)
        self.include.setText(" ".join(options.include))
        self.fps.blockSignals(True)
        self.fps.setValue(options.fps or 0)
        self.fps.blockSignals(False)
        self.switches.show_toggles(options.toggles, {})

    def _browse(self) -> None:
        ask_to_open(
            self.browse.window(),
            "Choose a script",
            SCRIPT_FILTERS,
            lambda path: self.script.setText(str(path)),
        )
