"""Runs a script as `python SCRIPT ARGS` or `python -m MODULE ARGS` would."""

import atexit
import builtins
import contextlib
import ctypes
import gc
import io
import itertools
import os
import runpy
import sys
import threading
import traceback
import types
from collections.abc import Sequence
from importlib.machinery import PathFinder, SourceFileLoader
from pathlib import Path, PurePath

from latencygui.records.errors import Failure, one_line
from latencygui.records.folders import PACKAGE
from latencygui.records.script import Script
from latencygui.worker.script.own_files import Rewrite, own_path, rewrite_on_import

# A finalizer may still need such globals, and they have no finalizer of their own.
_INERT = (types.ModuleType, types.FunctionType, type, str, bytes, int, float, PurePath)


def run_script(
    script: Script, code: types.CodeType | None, rewrite: Rewrite, packages: Sequence[str] = ()
) -> tuple[int, str | None]:
    """Runs the script and its own modules as `rewrite` gives them. `code` is from `prepare_script`.

    Returns its exit status, and the exception that ended it, in words.
    """
    module = _become_main(script, code.co_filename if code else None)
    rewrite_on_import(rewrite, packages)
    status, error_text = 0, None
    try:
        if code:
            exec(rewrite(code.co_filename) or code, vars(module))
        else:
            runpy._run_module_as_main(script.script)  # type: ignore[attr-defined]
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


def prepare_script(script: Script) -> types.CodeType | None:
    """Enters the script's folder and compiles it. A module is found only when it is run."""
    if script.folder:
        try:
            os.chdir(script.folder)
        except OSError as error:
            text = f"Could not work in {script.folder}: {error.strerror}. Choose another folder."
            raise Failure("usage", text) from error
    if script.is_module:
        return None
    path = Path(script.script).absolute()
    try:
        return compile(path.read_bytes(), str(path), "exec", dont_inherit=True)
    except OSError as error:
        text = f"Could not read {path}: {error.strerror}. Name a Python script."
    except (SyntaxError, ValueError) as error:
        message = "".join(traceback.format_exception_only(error))
        text = f"{path} is not valid Python. Name a script that `python` can run.\n{message}"
    raise Failure("unreadable", text.rstrip())


def _become_main(script: Script, path: str | None) -> types.ModuleType:
    module = sys.modules["__main__"] = types.ModuleType("__main__")
    if sys.version_info < (3, 14):  # Later ones work annotations out when they are asked for.
        vars(module)["__annotations__"] = {}
    vars(module)["__builtins__"] = builtins
    if path:
        loader = SourceFileLoader("__main__", path)
        vars(module).update(__file__=path, __loader__=loader, __cached__=None)
    named = [script.script] if path else ["-m", script.script]
    sys.argv = [named[0], *script.arguments]
    sys.orig_argv = [sys.orig_argv[0], *named, *script.arguments]
    if not getattr(sys.flags, "safe_path", False):
        sys.path.insert(0, str(Path(path).resolve().parent if path else Path.cwd()))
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
