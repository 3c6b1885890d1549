"""Shows the card's four toggles, in the words that are true of a script."""

import dataclasses
from collections.abc import Mapping

from PySide6.QtCore import Signal
from PySide6.QtWidgets import QWidget

from latencygui.probes.watch.spec import Toggles
from latencygui.records.settings import TOGGLES
from latencygui.ui.widgets.basic import row
from latencygui.ui.widgets.toggle import Toggle

_WORDS = {  # Each toggle that can work has its line and its help.
    "synchronize": (
        "after each statement",
        "Wait for the device after each statement. A host clock is then right, and the script "
        "slower.",
    ),
    "cuda_events": (
        "at each statement",
        "Let the device stamp each statement. That gives the true cost, and nothing waits.",
    ),
    "empty_cache": ("after each pass", "Give cached device memory back after each pass."),
}
_SET_BY_SCRIPT = "Only the script can set it"


class ToggleRow(QWidget):
    changed = Signal()

    def __init__(self) -> None:
        super().__init__()
        self.wanted = Toggles()
        self.toggles: dict[str, Toggle] = {}
        for option in TOGGLES:
            code, meaning = _WORDS.get(option.key, (option.code, option.help))
            toggle = Toggle(dataclasses.replace(option, code=code, help=meaning))
            toggle.clicked.connect(lambda is_on, key=option.key: self._change(key, is_on))
            self.toggles[option.key] = toggle
        self.setLayout(row(*((toggle, 1) for toggle in self.toggles.values())))
        self.show_toggles(self.wanted, {})

    def show_toggles(self, wanted: Toggles, inert: Mapping[str, str]) -> None:
        self.wanted = wanted
        for key, toggle in self.toggles.items():
            reason = inert.get(key, "" if key in _WORDS else _SET_BY_SCRIPT)
            toggle.setChecked(not reason and getattr(wanted, key))
            toggle.set_unavailable(reason)

    def _change(self, key: str, is_on: bool) -> None:
        self.wanted = dataclasses.replace(self.wanted, **{key: is_on})
        self.changed.emit()
