"""Runs a script as `python SCRIPT ARGS` would, and keeps the end of what it prints."""

import atexit
import builtins
import contextlib
import ctypes
import faulthandler
import gc
import io
import itertools
import os
import sys
import tempfile
import threading
import traceback
import types
from collections.abc import Sequence
from importlib.machinery import PathFinder, SourceFileLoader
from pathlib import Path, PurePath

from latencygui.probes.audit.worker.call_sites import SourceFile
from latencygui.probes.audit.worker.own_files import Rewrite, own_path, rewrite_on_import
from latencygui.records.errors import Failure, one_line
from latencygui.records.folders import PACKAGE

OUTPUT_BYTES = 20_000
# A finalizer may still need such globals, and they have no finalizer of their own.
_INERT = (types.ModuleType, types.FunctionType, type, str, bytes, int, float, PurePath)


class CapturedOutput:
    """Sends stdout and stderr to a file, since a pipe would block a script that prints fast."""

    def __init__(self) -> None:
        self._file = tempfile.TemporaryFile("a+b", buffering=0)  # noqa: SIM115 - kept until exit
        tempfile.tempdir = None  # It is remembered, and the script may yet set TMPDIR.
        faulthandler.enable(os.dup(2))  # A crash must still reach the worker's log.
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
        # A progress bar keeps only its last state, as on a terminal.
        text = "\n".join(line.rstrip("\r").rpartition("\r")[2] for line in lines)
        return f"[{skipped:,} earlier bytes left out]\n{text}" if skipped else text


def read_script(path: Path) -> tuple[SourceFile, types.CodeType]:
    try:
        source = SourceFile(path)
        return source, compile(source.content, str(path), "exec", dont_inherit=True)
    except OSError as error:
        text = f"Could not read {path}: {error.strerror}. Name a Python script."
    except (SyntaxError, ValueError) as error:
        text = f"{path} is not valid Python: {error}. Name a script that `python` can run."
    raise Failure("unreadable", text)


def run_script(
    code: types.CodeType, argv: Sequence[str], rewrite: Rewrite
) -> tuple[int, str | None]:
    """Runs the script and its own modules as `rewrite` gives them.

    Returns its exit status, and the exception that ended it, in words.
    """
    module = _become_main(code.co_filename, argv)
    rewrite_on_import(rewrite)
    code = rewrite(code.co_filename) or code
    status, error_text = 0, None
    try:
        exec(code, vars(module))
    except SystemExit as leaving:
        if isinstance(leaving.code, int | None):
            status = int(leaving.code or 0)
        else:
            status = 1
            print(leaving.code, file=sys.stderr)
    except BaseException as error:
        status, error_text = 1, one_line(error)
        if isinstance(error, ModuleNotFoundError):
            error_text += ". If it runs in another environment, name that with --python"
        trace = _without_our_frames(error.__traceback__)
        sys.excepthook(type(error), error.with_traceback(trace), trace)
        del trace  # Its frames hold what the script has left open.
    _shut_down(module)
    return status, error_text


def _become_main(path: str, argv: Sequence[str]) -> types.ModuleType:
    module = sys.modules["__main__"] = types.ModuleType("__main__")
    module.__file__, module.__loader__ = path, SourceFileLoader("__main__", path)
    vars(module).update(__annotations__={}, __builtins__=builtins, __cached__=None)
    sys.argv, sys.orig_argv = list(argv), [sys.orig_argv[0], *argv]
    if not getattr(sys.flags, "safe_path", False):
        sys.path.insert(0, str(Path(path).resolve().parent))
        _forget_shadowed_modules(sys.path[0])
    return module


def _forget_shadowed_modules(folder: str) -> None:
    """Lets a statistics.py beside the script win over the library's, which we have imported."""
    # What follows `site` was imported after Python's own start.
    ours = list(itertools.dropwhile("site".__ne__, sys.modules))[1:]
    for name in ours:
        top = name.partition(".")[0]
        found = PathFinder.find_spec(top, [folder])
        if found and found.loader and top not in ("__main__", "latencygui"):
            del sys.modules[name]


def _without_our_frames(trace: types.TracebackType | None) -> types.TracebackType | None:
    kept = []
    while trace:
        if not Path(trace.tb_frame.f_code.co_filename).is_relative_to(PACKAGE):
            kept.append(trace)
        trace = trace.tb_next
    for each in reversed(kept):
        each.tb_next, trace = trace, each
    return trace


def _shut_down(main: types.ModuleType) -> None:
    """Does what the interpreter would on its way out, which a worker never takes."""
    threading._shutdown()  # type: ignore[attr-defined]
    atexit._run_exitfuncs()
    _flush_files()
    _release_globals(main)
    _flush_files()
    ctypes.CDLL("ucrtbase" if sys.platform == "win32" else None).fflush(None)


def _flush_files() -> None:
    for each in gc.get_objects():
        if type(each) in (io.TextIOWrapper, io.BufferedWriter, io.BufferedRandom):
            with contextlib.suppress(OSError, ValueError):
                each.flush()


def _release_globals(main: types.ModuleType) -> None:
    """Frees the script's globals, since an archive or a video writer may save only then."""
    own = [main, *filter(_is_own, reversed(sys.modules.copy().values()))]
    # Python never frees what a daemon thread is using, and that thread is still running here.
    running = set()
    for frame in sys._current_frames().values():
        running |= {id(each.f_globals) for each, _ in traceback.walk_stack(frame)}
    if any(id(vars(module)) in running for module in own):
        return
    for module in own:
        for name in reversed(list(vars(module))):
            if not name.startswith("__") and not issubclass(type(vars(module).get(name)), _INERT):
                vars(module).pop(name, None)
    gc.collect()


def _is_own(module: object) -> bool:
    """Tells whether a module is the user's. torch never is, since our result still needs it."""
    names = vars(module) if type(module) is types.ModuleType else {}
    file, package = names.get("__file__"), str(names.get("__name__")).partition(".")[0]
    return isinstance(file, str) and package != "torch" and own_path(file) is not None
