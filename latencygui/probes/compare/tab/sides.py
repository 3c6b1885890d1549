"""Lists the sides: the open model if there is one, then a row for each other."""

import functools
import re
from dataclasses import replace
from pathlib import Path

from PySide6.QtCore import Signal
from PySide6.QtWidgets import QLineEdit, QMenu, QPushButton, QWidget

from latencygui.engine.status import Status
from latencygui.probes.compare.plan_side import (
    KEYS,
    MODEL_KEYS,
    PLACE_KEYS,
    REQUEST_KEYS,
    plan_side,
)
from latencygui.probes.compare.spec import SideSpec
from latencygui.records import place as places
from latencygui.records.errors import Failure
from latencygui.records.model import ModelRequest
from latencygui.records.settings import DTYPES
from latencygui.records.source import names_line, parse_source
from latencygui.records.speedups import SPEEDUPS
from latencygui.ui.dialogs.files import MODEL_FILTERS, ask_to_open
from latencygui.ui.widgets.basic import ElidedLabel, Label, button, column, row

MOST_SIDES = 6  # as many as the plot can tell apart and the window can hold
# A value may hold spaces, so only a known key starts the next setting.
_NEXT_SETTING = re.compile(rf"[\s,]+(?=(?:{'|'.join(KEYS).replace('-', '[-_.]')})\s*=)")


def _is_same_file(one: str, other: str) -> bool:
    return parse_source(one).absolute().path == parse_source(other).absolute().path


def _with_files_from_here(side: SideSpec) -> SideSpec:
    """Copies a side's files to its machine, if the window's own paths are this machine's."""
    if side.place and not places.current.via:
        return replace(side, place=replace(side.place, sends=True))
    return side


def _number_label(number: int) -> Label:
    label = Label(str(number), bold=True)
    label.setFixedWidth(label.fontMetrics().horizontalAdvance("00"))
    return label


class SideRow(QWidget):
    removed = Signal(QWidget)

    def __init__(self) -> None:
        super().__init__()
        self.number = _number_label(0)
        self.model, self.settings = QLineEdit(), QLineEdit()
        self.model.setPlaceholderText("The same model; or a file, a recording, torchvision:NAME")
        self.settings.setPlaceholderText("This side's own settings, as dtype=float16 threads=2")
        self.browse = button("Browse…", self._browse)
        self.remove = button("Remove", lambda: self.removed.emit(self))
        self.change_menu, self.devices = QMenu(self), QMenu("device", self)
        self.change = QPushButton("Change")
        self.change.setMenu(self.change_menu)
        self.change_menu.addMenu(self.devices)
        for key, values in (("dtype", DTYPES), ("speedups", ("none", *SPEEDUPS))):
            self._add_choices(self.change_menu.addMenu(key), key, values)
        for key in ("cudnn-benchmark", "grad"):
            self._add_choices(self.change_menu.addMenu(key), key, ("on", "off"))
        for key in (
            "input",
            "threads",
            *REQUEST_KEYS,
            "arch",
            "weights",
            "arg",
            "run",
            *PLACE_KEYS,
        ):
            self.change_menu.addAction(f"{key}=…", functools.partial(self._add_change, f"{key}="))
        trust = functools.partial(self._add_change, "trust=on")
        self.change_menu.addAction("trust=on: let the file run its code", trust)
        fields = ((self.model, 1), self.browse, (self.settings, 1), self.change, self.remove)
        self.setLayout(row(self.number, *fields))

    @property
    def changes(self) -> list[str]:
        return list(filter(None, _NEXT_SETTING.split(self.settings.text().strip())))

    def set_number(self, number: int) -> None:
        self.number.setText(str(number))
        for widget, name in (
            (self.model, "Model of"),
            (self.settings, "Settings of"),
            (self.browse, "Browse for"),
            (self.change, "Change a setting of"),
            (self.remove, "Remove"),
        ):
            widget.setAccessibleName(f"{name} side {number}")

    def show_devices(self, ids: list[str]) -> None:
        if ids != [action.text() for action in self.devices.actions()]:
            self.devices.clear()
            self._add_choices(self.devices, "device", tuple(ids))

    def _add_choices(self, menu: QMenu, key: str, values: tuple[str, ...]) -> None:
        for value in values:
            menu.addAction(value, functools.partial(self._add_change, f"{key}={value}"))

    def _add_change(self, change: str) -> None:
        key = change.partition("=")[0]
        kept = [each for each in self.changes if key == "input" or not each.startswith(f"{key}=")]
        self.settings.setText(" ".join([*kept, change]))
        self.settings.setFocus()

    def _browse(self) -> None:
        def chosen(path: Path) -> None:
            # The user goes on to type the NAME of FILE.py:NAME.
            self.model.setText(f"{path}:" if path.suffix == ".py" else str(path))
            self.model.setFocus()

        ask_to_open(self, "Choose a model or a recording", MODEL_FILTERS, chosen)


class SideList(QWidget):
    submitted = Signal()

    def __init__(self) -> None:
        super().__init__()
        self._status = Status()
        self.rows: list[SideRow] = []
        self.first = ElidedLabel()
        self.add = button("Add a side", lambda: self.add_side().model.setFocus())
        self.open_side = QWidget()
        self._wants_typed = False
        self.replace_first = button("Replace", self._type_first)
        self.replace_first.setToolTip("Name another model, or a recording, as the first side.")
        self.open_side.setLayout(row(_number_label(1), (self.first, 1), self.replace_first))
        self.typed_side = self._new_row()  # the first, unless that is the open model
        self.typed_side.set_number(1)
        self.typed_side.model.setPlaceholderText("A file, a recording, or torchvision:NAME")
        self._column = column(row((self.open_side, 1), (self.typed_side, 1), self.add), spacing=3)
        self.setLayout(self._column)
        self.add_side()

    def add_side(self) -> SideRow:
        self.rows.append(side := self._new_row())
        self._column.addWidget(side)
        self.show_status(self._status)
        return side

    def show_status(self, status: Status) -> None:
        self._status = status
        if status.request:
            self.first.setText(f"{status.request.source}, with the settings of the Latency tab")
        self.open_side.setVisible(self._open_request is not None)
        self.typed_side.setVisible(self._open_request is None)
        self.typed_side.remove.setVisible(status.request is not None)
        ids = [device.id for device in status.devices]
        self.typed_side.show_devices(ids)
        self.add.setEnabled(len(self.rows) + 1 < MOST_SIDES)
        for number, side in enumerate(self.rows, 2):
            side.set_number(number)
            side.remove.setEnabled(len(self.rows) > 1)
            side.show_devices(ids)

    def specs(self) -> tuple[SideSpec, ...]:
        request, settings = self._open_request, self._status.settings
        changes: list[str] = []
        if request is None:
            if not (source := self.typed_side.model.text().strip()):
                raise Failure("usage", "There is no first side. Name one, or open a model.")
            request, changes = ModelRequest(source), self.typed_side.changes
        specs = [plan_side(1, request, settings, changes)]
        for number, side in enumerate(self.rows, 2):
            # Consent to run one file is no consent to run another.
            source = side.model.text().strip()
            own = ModelRequest(source) if source else request
            if names_line(source) and _is_same_file(source, request.source):
                own = replace(request, source=source)  # It is run in the same way.
            inherited = [] if source else [c for c in changes if c.startswith(MODEL_KEYS)]
            specs.append(plan_side(number, own, settings, [*inherited, *side.changes]))
        return tuple(map(_with_files_from_here, specs))

    @property
    def _open_request(self) -> ModelRequest | None:
        return None if self._wants_typed else self._status.request

    def _type_first(self) -> None:
        self._wants_typed = True
        self.show_status(self._status)
        self.typed_side.model.setFocus()

    def _new_row(self) -> SideRow:
        side = SideRow()
        side.removed.connect(self._remove)
        side.model.returnPressed.connect(self.submitted)
        side.settings.returnPressed.connect(self.submitted)
        return side

    def _remove(self, side: SideRow) -> None:
        if side is self.typed_side:
            self._wants_typed = False
        else:
            self.rows.remove(side)
            side.hide()
            side.deleteLater()
        self.show_status(self._status)
        self.add.setFocus()
