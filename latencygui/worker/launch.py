"""Starts the worker process: `python launch.py RING_FILE`, with messages on stdin and stdout.

It is run by its path so that it works in an interpreter that does not have latencygui
installed, without putting our environment's other packages on that interpreter's path.
"""

from __future__ import annotations

import faulthandler
import functools
import importlib.util
import io
import itertools
import mmap
import os
import sys
import threading
import traceback
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any


def import_own_package() -> None:
    folder = Path(__file__).resolve().parent
    sys.path[:] = [entry for entry in sys.path if Path(entry).resolve() != folder]
    spec = importlib.util.spec_from_file_location("latencygui", folder.parent / "__init__.py")
    assert spec is not None and spec.loader is not None
    sys.modules["latencygui"] = module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)


def end_children_with_us() -> None:
    """Joins a job on Windows, which has no process group but ends a job with its last handle."""
    if sys.platform == "win32":
        import ctypes

        kernel = ctypes.WinDLL("kernel32")
        kernel.CreateJobObjectW.restype = ctypes.c_void_p
        job = ctypes.c_void_p(kernel.CreateJobObjectW(None, None))
        limits = (ctypes.c_uint32 * 36)()  # JOBOBJECT_EXTENDED_LIMIT_INFORMATION, which is class 9
        limits[4] = 0x2000  # LimitFlags: JOB_OBJECT_LIMIT_KILL_ON_JOB_CLOSE
        if kernel.SetInformationJobObject(job, 9, limits, ctypes.sizeof(limits)):
            kernel.AssignProcessToJobObject(job, ctypes.c_void_p(-1))  # -1 is this process


class TorchRefusal:
    """Says why torch will not do, from `sys.meta_path`, to whatever first imports it."""

    def __init__(self, failure: Exception) -> None:
        self._failure = failure

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> None:
        if name == "torch":
            raise self._failure


def main() -> None:
    end_children_with_us()
    # Keep the channel for ourselves: the model reads from nothing and prints to the log.
    commands, replies = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    for stream in (sys.stdout, sys.stderr):  # what a terminal would show must not fail in the log
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding="utf-8", errors="backslashreplace")
    if os.environ.get("PYQTGRAPH_QT_LIB") == "PySide6":  # the window's choice, not the model's
        del os.environ["PYQTGRAPH_QT_LIB"]
    faulthandler.enable()
    ring_path = Path(sys.argv.pop())  # a model's argparse must not see it
    with ring_path.open("r+b") as file:
        memory = mmap.mmap(file.fileno(), 0)

    import_own_package()
    from latencygui.doctor.requirements import require_torch
    from latencygui.probes import PROBES
    from latencygui.protocol.ring import Ring
    from latencygui.protocol.watchdog import Pulse
    from latencygui.protocol.wire import read_messages, write_message
    from latencygui.records.errors import Failure
    from latencygui.records.model import ModelRequest
    from latencygui.records.plain import from_plain
    from latencygui.records.source import names_line

    sending = threading.Lock()

    def send(message: dict[str, Any]) -> None:
        with sending:
            write_message(replies, message)

    messages = read_messages(commands)
    first = next(messages)
    runs_script = first["type"] == "probe" and PROBES[first["kind"]].runs_script
    is_line = first.get("request") and names_line(first["request"]["source"])
    try:
        require_torch(may_be_missing=runs_script)
        if not (runs_script or (is_line and importlib.util.find_spec("numpy"))):
            import numpy  # noqa: F401 - here, so that its lack is not blamed on the model
    except Failure as failure:
        if first["type"] != "probe" or runs_script or not importlib.util.find_spec("numpy"):
            send({"type": "died", "failure": failure.to_plain()})
            return
        sys.meta_path.insert(0, TorchRefusal(failure))  # to compare recordings needs no torch
    if first["type"] == "probe":
        from latencygui.worker.probing.run_probe import run_probe

        run_probe(first, messages, Ring(memory, ring_path), send)
        os._exit(0)
    serve = functools.partial(serve_session, itertools.chain([first], messages), Ring(memory), send)
    if first["type"] == "load" and is_line:
        from latencygui.worker.line.search import run_to_line

        request, pulse = from_plain(ModelRequest, first["request"]), Pulse(Ring(memory).counters)
        run_to_line(request, first["timeout_s"], pulse, send, serve)
    serve()


def serve_session(commands: Iterator[Any], ring: Any, send: Callable[[Any], None]) -> None:
    from latencygui.protocol.threads import start_plain_thread
    from latencygui.worker.session import Session

    session = Session(ring, send)

    def listen() -> None:
        for command in commands:
            session.deliver(command)
        os._exit(0)

    threading.Thread(target=listen, name="commands", daemon=True).start()
    session.serve(start_plain_thread)


if __name__ == "__main__":
    try:
        if sys.argv[1] == "--run":  # A probe starts a process that is no worker.
            import_own_package()
            importlib.import_module(sys.argv[2]).main(*sys.argv[3:])
        else:
            main()
    except KeyboardInterrupt:  # The Python program that started us has got it too.
        pass
    except BaseException:
        traceback.print_exc()
    os._exit(1)  # without waiting for threads that the model has started
