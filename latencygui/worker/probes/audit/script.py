"""Runs a script as `python SCRIPT ARGS` would, and keeps the end of what it prints."""

from __future__ import annotations

import atexit
import builtins
import contextlib
import faulthandler
import gc
import io
import os
import sys
import tempfile
import threading
import types
from collections.abc import Sequence
from importlib.machinery import SourceFileLoader
from pathlib import Path

from latencygui.records.errors import Failure, one_line
from latencygui.worker.probes.audit.sources import Source

OUTPUT_BYTES = 20_000


class Output:
    """A file, since a pipe would block a script that prints faster than we read."""

    def __init__(self) -> None:
        self._file = tempfile.TemporaryFile("a+b", buffering=0)  # noqa: SIM115 - kept until exit
        faulthandler.enable(os.dup(2))  # a crash must still reach the worker's log
        for number, stream in ((1, sys.stdout), (2, sys.stderr)):
            os.dup2(self._file.fileno(), number)
            if isinstance(stream, io.TextIOWrapper):
                stream.reconfigure(encoding="utf-8", errors=stream.errors, line_buffering=True)

    @property
    def size(self) -> int:
        return os.fstat(self._file.fileno()).st_size

    def tail(self) -> str:
        skipped = self._file.seek(max(0, self.size - OUTPUT_BYTES))
        lines = self._file.read(OUTPUT_BYTES).decode(errors="replace").split("\n")
        # As a terminal would show a progress bar.
        text = "\n".join(line.rstrip("\r").rpartition("\r")[2] for line in lines)
        return f"[{skipped:,} earlier bytes left out]\n{text}" if skipped else text


def read_script(path: Path) -> tuple[Source, types.CodeType]:
    try:
        source = Source(path)
        return source, compile(source.content, str(path), "exec", dont_inherit=True)
    except OSError as error:
        text = f"Could not read {path}: {error.strerror}. Name a Python script."
    except (SyntaxError, ValueError) as error:
        text = f"{path} is not valid Python: {error}. Name a script that `python` can run."
    raise Failure("unreadable", text)


def run_script(code: types.CodeType, argv: Sequence[str]) -> tuple[int, str | None]:
    """Returns its exit status, and the exception that ended it, in words."""
    path, module = code.co_filename, types.ModuleType("__main__")
    module.__file__, module.__loader__ = path, SourceFileLoader("__main__", path)
    vars(module).update(__builtins__=builtins, __cached__=None)
    sys.modules["__latencygui_main__"], sys.modules["__main__"] = sys.modules["__main__"], module
    sys.argv = list(argv)
    sys.path.insert(0, str(Path(path).resolve().parent))
    status, said = 0, None
    try:
        exec(code, vars(module))
    except SystemExit as leaving:
        if isinstance(leaving.code, int | None):
            status = int(leaving.code or 0)
        else:
            status = 1
            print(leaving.code, file=sys.stderr)
    except BaseException as error:
        status, said = 1, one_line(error)
        trace = error.__traceback__ and error.__traceback__.tb_next  # without our frame
        sys.excepthook(type(error), error.with_traceback(trace), trace)
    _shut_down(module)
    return status, said


def _shut_down(module: types.ModuleType) -> None:
    """What the interpreter would do on its way out, which a worker never takes."""
    threading._shutdown()  # type: ignore[attr-defined]
    atexit._run_exitfuncs()
    for each in gc.get_objects():
        if type(each) in (io.TextIOWrapper, io.BufferedWriter, io.BufferedRandom):
            with contextlib.suppress(OSError, ValueError):
                each.flush()
    # Archives write their last bytes only when they are closed.
    for name, value in list(vars(module).items()):
        if issubclass(type(value), io.IOBase) or type(value).__module__ == "zipfile":
            del vars(module)[name], value
