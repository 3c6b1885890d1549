"""Finds the worker's interpreter from what the user named."""

import os
import sys

from latencygui.engine.hosts.interpreter_search import search_interpreter
from latencygui.records.errors import Failure


def find_interpreter(named: str | None) -> str:
    try:
        return search_interpreter(named) if named else own_interpreter()
    except LookupError as error:
        raise Failure("usage", str(error)) from None


def own_interpreter() -> str:
    """Returns our interpreter, but never pythonw.exe, under which a child would flash a console."""
    folder, name = os.path.split(sys.executable)
    plain = os.path.join(folder, "python.exe")
    return plain if name.lower() == "pythonw.exe" and os.path.exists(plain) else sys.executable
