"""Opens a model, a script or a recording, from a dialog, a drop, the command line or a list."""

import dataclasses
from collections.abc import Callable
from pathlib import Path
from typing import Any

from PySide6.QtCore import QObject, QTimer, Signal
from PySide6.QtWidgets import QDialog, QWidget

from latencygui.engine.each_fit import EachFit
from latencygui.engine.engine import Engine
from latencygui.records.errors import Failure
from latencygui.records.model import ModelRequest
from latencygui.records.place import is_here
from latencygui.records.script import Script
from latencygui.records.settings import NO_REQUEST
from latencygui.records.source import parse_source
from latencygui.storage.recording_file import is_recording
from latencygui.ui.dialogs.architecture import ArchitectureDialog
from latencygui.ui.dialogs.files import MODEL_FILTERS, SCRIPT_FILTERS, ask_to_open
from latencygui.ui.dialogs.script import PythonFileDialog, ScriptDialog
from latencygui.ui.lessons.detour import Detour
from latencygui.ui.shell.recent import Recent
from latencygui.ui.shell.start_page import torchvision_models

# These describe one model, so another starts without them.
MODEL_SPECIFIC_DEFAULTS: dict[str, Any] = {
    "inputs": (),
    "feedback": None,
    "dtype": None,
    "vary_shapes": 0,
    "speedups": (),
    **NO_REQUEST,
}


class Opener(QObject):
    script_chosen = Signal(Script)

    def __init__(self, window: QWidget, engine: Engine) -> None:
        super().__init__(window)
        self._window, self._engine = window, engine
        self._open_dialogs = 0
        self.detour = Detour(self, engine)
        self._each_fit: EachFit | None = None
        self._fit_timer = QTimer(self, interval=250)
        self._fit_timer.timeout.connect(self._advance_fits)

    def browse(self) -> None:
        title = "Open a model, a script or a recording"
        dialog = ask_to_open(self._window, title, MODEL_FILTERS, lambda path: self.open(str(path)))
        self._prepare_worker_during(dialog)

    def browse_scripts(self) -> None:
        def ask(path: Path) -> None:
            self._ask_about_file(Script(str(path), ()), MODEL_SPECIFIC_DEFAULTS).show_watching()

        ask_to_open(self._window, "Choose a script", SCRIPT_FILTERS, ask)

    def open(self, source: str) -> None:
        self.open_request(ModelRequest(source), MODEL_SPECIFIC_DEFAULTS)

    def open_recent(self, entry: Recent) -> None:
        self.open_request(entry.to_request(), MODEL_SPECIFIC_DEFAULTS)

    def adopt(self, request: ModelRequest) -> None:
        self.detour.end()
        self._engine.adopt(request, **MODEL_SPECIFIC_DEFAULTS)

    def open_request(self, request: ModelRequest, changes: dict[str, Any]) -> None:
        source = parse_source(request.source)
        path = source.file
        if path and source.is_checkpoint and is_recording(path):
            self.detour.end()
            self._engine.view(path)
        elif source.kind == "code" and not source.name and not is_here(source.path):
            dialog = ScriptDialog(self._window, Script(source.path, ()))
            dialog.panel.chosen.connect(self.script_chosen)
            dialog.open()
        elif path and source.kind == "code" and not source.name and path.is_file():
            script = Script(str(path.absolute()), request.script_arguments, request.folder)
            self._ask_about_file(script, changes)
        else:
            self._load_another(dataclasses.replace(request, source=str(source)), changes)

    def _ask_about_file(self, script: Script, changes: dict[str, Any]) -> PythonFileDialog:
        dialog = PythonFileDialog(self._window, script)
        dialog.panel.chosen.connect(self.script_chosen)
        dialog.chosen.connect(lambda text: self._load_another(ModelRequest(text), changes))
        self._prepare_worker_during(dialog)
        dialog.open()
        return dialog

    def _load_another(self, request: ModelRequest, changes: dict[str, Any]) -> None:
        self.detour.end()
        self._load(request, changes)

    def _load(self, request: ModelRequest, changes: dict[str, Any]) -> None:
        self._each_fit = EachFit(self._engine, request, is_live=True, **changes)
        self._fit_timer.start()

    def _advance_fits(self) -> None:
        assert self._each_fit is not None
        self._each_fit.advance()
        if self._each_fit.is_done:
            self._fit_timer.stop()

    def reload(self, **answers: Any) -> None:
        """Loads the open model again. `answers` may name another architecture or weights."""
        if request := self._engine.status.request:
            self._load(dataclasses.replace(request, **answers), {})

    def change_architecture(self) -> None:
        if request := self._engine.status.request:
            self.choose_architecture(request)

    def choose_architecture(self, request: ModelRequest, failure: Failure | None = None) -> None:
        facts = failure.facts if failure else {}
        library = [f"torchvision:{model.name}" for model in torchvision_models()]
        offered = [*facts.get("candidates", ()), *library]
        dialog = ArchitectureDialog(self._window, facts.get("class_name"), offered)
        dialog.show_stored(facts.get("stored_arguments", {}), facts.get("stored_settings", ()))
        earlier = parse_source(request.arch or "")
        if earlier.kind == "code" and earlier.file:
            name, _, arguments = earlier.name.partition("(")
            dialog.set_file(earlier.file, name, arguments.removesuffix(")"))
        dialog.chosen.connect(lambda arch: self._retry(request, arch=arch))
        self._prepare_worker_during(dialog, for_answer=failure is not None)
        dialog.open()

    def remedies(self, failure: Failure, request: ModelRequest) -> dict[str, Callable[[], None]]:
        """Returns the buttons to offer for a load that failed, by their text."""
        if failure.id == "needs-trust":
            return {"Trust this file and run it": lambda: self._retry(request, trust=True)}
        if failure.facts.get("link"):
            return {"Reconnect": lambda: self._retry(request)}
        if failure.id == "needs-architecture" or request.arch:
            return {"Choose its code…": lambda: self.choose_architecture(request, failure)}
        return {"Try again": lambda: self._retry(request)}

    def _retry(self, request: ModelRequest, **answers: Any) -> None:
        current = self._engine.status.request
        changes = MODEL_SPECIFIC_DEFAULTS if current and current.source != request.source else {}
        self._load(dataclasses.replace(request, remember=True, **answers), changes)

    def _prepare_worker_during(self, dialog: QDialog, for_answer: bool = False) -> None:
        """Has the next worker import torch now, and holds the running model that it would slow."""
        self._open_dialogs += 1
        self._engine.hold()
        self._engine.warm_up(for_answer)
        # This waits a turn, because a dialog says that it has finished before what was chosen.
        dialog.finished.connect(lambda: QTimer.singleShot(0, self, self._dialog_closed))

    def _dialog_closed(self) -> None:
        self._open_dialogs -= 1
        if not self._open_dialogs:
            self._engine.cool_down()
        self._engine.release()
