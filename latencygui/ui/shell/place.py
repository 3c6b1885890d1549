"""Shows in the status bar where the window measures, and lets the user choose."""

import contextlib
import dataclasses
import os
from collections.abc import Mapping
from pathlib import Path

from PySide6.QtGui import QAction
from PySide6.QtWidgets import QDialog, QInputDialog, QToolButton, QWidget

from latencygui.engine.engine import Engine
from latencygui.engine.hosts.base import Deliver, Host, HostFactory
from latencygui.engine.hosts.interpreter import own_interpreter
from latencygui.engine.hosts.places import hosts_at
from latencygui.engine.hosts.process import ProcessHost
from latencygui.engine.status import Status
from latencygui.records import place as places
from latencygui.records.errors import Failure
from latencygui.records.inputs import parse_input
from latencygui.records.place import Place
from latencygui.records.source import parse_source
from latencygui.ui.preferences import INTERPRETER
from latencygui.ui.shell.opening import MODEL_SPECIFIC_DEFAULTS, Opener
from latencygui.ui.widgets.basic import plain_tooltip, row

LONGEST_NAME = 36


def window_hosts(place: Place) -> HostFactory:
    """Returns hosts that fail if the interpreter has gone. A fallback would time another torch."""
    if place.via:
        return hosts_at(place)
    interpreter = place.python or own_interpreter()

    def make_host(deliver: Deliver) -> Host:
        if not os.access(interpreter, os.X_OK):
            raise Failure(
                "usage",
                f"The chosen interpreter, {interpreter}, is no longer there. Choose another, or "
                "go back to the default, under “Measure on”.",
            )
        return ProcessHost(deliver, interpreter)

    return make_host


def short_name(place: Place, machine: str = "") -> str:
    """Names a machine by its prefix, and an interpreter here by its environment's folder."""
    if place.via:
        name = places.describe_place(place.label, machine)
        return name if len(name) <= LONGEST_NAME else f"…{name[1 - LONGEST_NAME :]}"
    if place.python in ("", own_interpreter()):
        return "this machine"
    folder = Path(place.python).parent
    folder = folder.parent if folder.name in ("bin", "Scripts") else folder
    is_common = folder.name.lstrip(".") in ("venv", "env")
    name = f"{folder.parent.name}/{folder.name}" if is_common else folder.name or place.python
    name = f"this machine, {name}"
    return name if len(name) <= LONGEST_NAME else f"{name[: LONGEST_NAME - 1]}…"


class PlaceSign(QWidget):
    """Names the place, and carries out the commands that choose it, check it and open from it."""

    def __init__(self, engine: Engine, opener: Opener, commands: Mapping[str, QAction]) -> None:
        super().__init__()
        self._engine, self._opener, self._open_there = engine, opener, commands["open_there"]
        self.choose, self.open_there = QToolButton(), QToolButton()
        self.open_there.setText("Open there…")
        commands["place"].enabledChanged.connect(self.choose.setEnabled)
        self.choose.clicked.connect(commands["place"].trigger)
        self.open_there.clicked.connect(self._open_there.trigger)
        commands["place"].triggered.connect(self._choose)
        commands["doctor"].triggered.connect(self._check)
        self._open_there.triggered.connect(self._ask_for_path)
        self.setLayout(row(self.open_there, self.choose))
        self._shown: tuple[Place, str] | None = None
        self.show_status(engine.status)

    def show_status(self, status: Status) -> None:
        place = places.current
        if self._shown != (place, status.machine):
            self._shown = place, status.machine
            self.choose.setText(f"Measure on: {short_name(*self._shown)}".replace("&", "&&"))
            where = f"through {place.label}" if place.via else "on this machine"
            python = place.python or ("python3" if place.via else own_interpreter())
            self.choose.setToolTip(plain_tooltip(f"Models are measured {where}, in {python}"))
            self.open_there.setVisible(bool(place.via))
            self._open_there.setEnabled(bool(place.via))

    def _choose(self) -> None:
        # The dialogs are imported late, for a quick start.
        from latencygui.ui.dialogs.place import PlaceDialog

        dialog = PlaceDialog(self.window(), places.current)
        dialog.chosen.connect(self._use)
        self._open(dialog)

    def _check(self) -> None:
        from latencygui.ui.dialogs.doctor import DoctorDialog

        self._open(DoctorDialog(self.window(), places.current))

    def _ask_for_path(self) -> None:
        dialog = QInputDialog(self.window())
        dialog.setWindowTitle(f"Open through {places.current.label}")
        dialog.setLabelText("A checkpoint, FILE.py:NAME, or a script to watch, on that machine:")
        dialog.setOkButtonText("Open")
        dialog.finished.connect(dialog.deleteLater)
        dialog.textValueSelected.connect(self._open_path_there)
        dialog.open()

    def _open_path_there(self, text: str) -> None:
        if text := text.strip():
            places.place_there(parse_source(text).path)
            self._opener.open(text)

    def _open(self, dialog: QDialog) -> None:
        """Opens a dialog and holds the running model, which its import of torch would slow."""
        engine = self._engine
        engine.hold()
        dialog.finished.connect(lambda: engine.release())
        dialog.open()

    def _use(self, place: Place, connected: HostFactory | None) -> None:
        before = places.current
        if not place.via:
            place = Place(python="" if place.python == own_interpreter() else place.python)
            INTERPRETER.write(place.python)
        if connected or place != before:
            status = self._engine.status
            model_files = _model_files(status)
            for path in filter(places.is_here, [*model_files, *_input_files(status)]):
                places.place_here(path)
            if place.via != before.via and not all(map(places.is_here, model_files)):
                # Its path may be that of another file on the next machine.
                self._engine.start_over(
                    dataclasses.replace(status.settings, **MODEL_SPECIFIC_DEFAULTS)
                )
            places.current = place
            self._engine.use_hosts(connected or window_hosts(place))
            self.show_status(Status())


def _model_files(status: Status) -> list[str]:
    if not (request := status.request):
        return []
    source, arch = parse_source(request.source), parse_source(request.arch or "")
    paths = [places.joined(request.folder, source.path)] if source.path else []
    return [*paths, arch.path] if arch.kind == "code" else paths


def _input_files(status: Status) -> list[str]:
    paths = [status.settings.prompt_file]
    with contextlib.suppress(Failure):
        paths += [parse_input(text).path for text in status.settings.inputs]
    return list(filter(None, paths))
