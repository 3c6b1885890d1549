"""Holds the fields that say how a script is run: its name, its arguments and its folder."""

# Path raises for an unknown ~user, and for a name that is too long.
# ruff: noqa: PTH109, PTH111, PTH112, PTH118, PTH120

import os
import shlex
from collections.abc import Sequence

from PySide6.QtWidgets import QLineEdit

from latencygui.records import place
from latencygui.records.errors import Failure
from latencygui.records.script import Script, checked_script
from latencygui.records.source import unquoted
from latencygui.storage.privacy import LEFT_OUT

MODULE_FLAG = "-m "


def split_arguments(text: str) -> list[str]:
    return place.split_words(text, "the arguments")


def _join_arguments(arguments: Sequence[str]) -> str:
    if os.name != "nt":
        return shlex.join(arguments)
    # Only double quotes undo the doubling of backslashes in `split_arguments`.
    quoted = ('"' + each.replace('"', '"\'"\'"') + '"' for each in arguments)
    pairs = zip(arguments, quoted, strict=True)
    return " ".join(bare if shlex.quote(bare) == bare else safe for bare, safe in pairs)


def text_field(hint: str) -> QLineEdit:
    field = QLineEdit()
    field.setPlaceholderText(hint)
    field.setMinimumWidth(field.fontMetrics().horizontalAdvance("0") * 6)
    return field


class ScriptFields:
    """Has three fields, which its owner lays out."""

    def __init__(self) -> None:
        self.script = text_field("infer.py, or -m MODULE")
        self.arguments = text_field("such as --batch 8")
        self.folder = text_field("the script's own")
        self.folder.setToolTip("The working folder")

    def show_script(self, script: Script) -> None:
        self.script.setText(f"{MODULE_FLAG}{script.script}" if script.is_module else script.script)
        is_left_out = script.arguments == (LEFT_OUT,)
        self.arguments.setText("" if is_left_out else _join_arguments(script.arguments))
        self.arguments.setPlaceholderText("not recorded" if is_left_out else "such as --batch 8")
        self.arguments.setCursorPosition(0)
        is_own = not script.is_module and script.folder == os.path.dirname(script.script)
        self.folder.setText("" if is_own else script.folder or "")

    def read(self) -> Script:
        """Returns the script with its paths made absolute, or raises Failure."""
        name = self.script.text().strip()
        if not name:
            raise Failure("usage", "There is no script to run. Choose one first.")
        arguments = split_arguments(self.arguments.text())
        typed_folder = unquoted(self.folder.text().strip())
        path = "." if name.startswith(MODULE_FLAG) else unquoted(name)
        is_there = not place.is_here(place.joined(typed_folder, path))
        folder = typed_folder if is_there else _checked_folder(typed_folder)
        if name.startswith(MODULE_FLAG):
            module = name.removeprefix(MODULE_FLAG).strip()
            if not all(part.isidentifier() for part in module.split(".")):
                text = f"-m takes one module's name, such as app.main, not {module[:80]!r}."
                raise Failure("usage", text)
            usual_folder = "." if is_there else os.getcwd()
            return Script(module, tuple(arguments), folder or usual_folder, is_module=True)
        if is_there and folder:
            return Script(unquoted(name), tuple(arguments), folder)
        if is_there:
            return checked_script(name, arguments, in_its_folder=True)
        path = os.path.join(folder or "", os.path.expanduser(unquoted(name)))
        script = checked_script(path, arguments, in_its_folder=True)
        return Script(script.script, script.arguments, folder or script.folder)


def _checked_folder(text: str) -> str | None:
    if not text:
        return None
    folder = place.absolute(text)
    if not os.path.isdir(folder):
        text = f"{folder} is not a folder. Name the one that the script runs in, or none."
        raise Failure("usage", text)
    return folder
