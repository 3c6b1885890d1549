"""Takes the model that a line calls to the other tabs."""

import functools
from collections.abc import Callable

from PySide6.QtWidgets import QMenu, QWidget

from latencygui.probes import PROBES
from latencygui.probes.watch.result import Statement
from latencygui.records.errors import Failure
from latencygui.records.model import ModelRequest
from latencygui.records.script import Script
from latencygui.records.source import Source, parse_source


def line_menu(
    parent: QWidget, statement: Statement, is_running: bool, choose: Callable[[str], object]
) -> QMenu:
    """Makes a menu whose entries call `choose` with the kind of a tab."""
    menu = QMenu(parent)
    menu.aboutToHide.connect(menu.deleteLater)
    menu.setToolTipsVisible(True)
    again = "Stops the script, and runs it" if is_running else "Runs the script"
    menu.addAction(f"{again} again as far as line {statement.line}").setEnabled(False)
    menu.addSeparator()
    tools = {"latency": ("Measure", "Time this line's model alone, on its real inputs.")}
    for kind, probe in PROBES.items():
        if not probe.runs_script:
            tools[kind] = (probe.title, probe.summary)
    for kind, (title, summary) in tools.items():
        menu.addAction(title, functools.partial(choose, kind)).setToolTip(summary)
    return menu


def line_request(script: Script, file: str, line: int) -> ModelRequest:
    """Returns the request that runs this script, and no other, as far as that line."""
    source = Source("code", file, str(line)).absolute(script.folder)
    if parse_source(str(source)) != source:
        text = f"Only a line of a .py file can be a model, and {file[-200:]} is none."
        raise Failure("usage", text)
    is_in_script = not script.is_module and source.path == script.script
    return ModelRequest(
        str(source),
        script_arguments=script.arguments,
        folder=script.folder,
        script=None if is_in_script else script.script,
        script_is_module=script.is_module,
    )
