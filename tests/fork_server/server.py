"""Imports modules once, and forks for each caller: `python server.py ADDRESS OWNER MODULE...`.

The caller was started as a worker or a command: see fork_caller.py. The fork runs the real program
on the caller's streams, and ends with the caller. We end with the process OWNER.
"""

import contextlib
import gc
import importlib
import io
import json
import os
import runpy
import select
import signal
import socket
import sys
import tempfile
import threading
from pathlib import Path

HERE = Path(__file__).resolve().parent
LAUNCH = HERE.parent.parent / "latencygui" / "worker" / "launch.py"
# These are read as a process starts or imports torch, so a fork cannot take other values.
EARLY_VARIABLES = ("PYTHON", "LD_", "LC_", "LANG", "MALLOC", "GLIBC", "OMP", "MKL", "TORCH")


def start_conditions(python, variables):
    early = {name: value for name, value in variables.items() if name.startswith(EARLY_VARIABLES)}
    early.pop("TORCHINDUCTOR_CACHE_DIR", None)  # torch sets it in any process that compiles
    folders = set(early.pop("PYTHONPATH", "").split(os.pathsep)) - {"", str(HERE)}
    return python, folders, early


OUR_CONDITIONS = start_conditions(sys.executable, os.environ)


def serve(address, owner):
    """Returns only in a fork, with the words of the program that it is to run."""
    with socket.socket(socket.AF_UNIX) as server:
        server.bind(address)
        server.listen()
        if os.fork():  # Tests count their child processes, so we must not be one.
            os._exit(0)
        signal.signal(signal.SIGCHLD, signal.SIG_IGN)
        while Path("/proc", owner).exists():
            if not select.select([server], [], [], 1)[0]:
                continue
            with server.accept()[0] as caller:
                if not os.fork():
                    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
                    server.close()
                    return answer(caller)
    os._exit(0)


def answer(caller):
    _, streams, _, _ = socket.recv_fds(caller, 1, 3)
    with caller.makefile() as orders:
        python, words, folder, variables = json.loads(orders.readline())
    status = None
    if start_conditions(python, variables) == OUR_CONDITIONS:
        if not (program := os.fork()):
            take_over(streams, folder, variables)
            return words
        threading.Thread(target=end_with, args=[caller, program], daemon=True).start()
        status = os.waitstatus_to_exitcode(os.waitpid(program, 0)[1])
        with contextlib.suppress(ProcessLookupError):
            os.killpg(program, signal.SIGKILL)
    with contextlib.suppress(BrokenPipeError):  # the caller was killed
        caller.sendall(json.dumps(status).encode() + b"\n")
    os._exit(0)


def end_with(caller, program):
    with contextlib.suppress(OSError):  # it may have ended by itself
        caller.recv(1)
        os.kill(program, signal.SIGKILL)


def take_over(streams, folder, variables):
    os.setsid()
    for number, stream in enumerate(streams):
        os.dup2(stream, number)
        os.close(stream)
    sys.stdout = sys.__stdout__ = reopened(sys.stdout)
    sys.stderr = sys.__stderr__ = reopened(sys.stderr)
    os.chdir(folder)
    os.environ.clear()
    os.environ.update(variables)
    tempfile.tempdir = None
    if "torch" in sys.modules:
        sys.modules["torch"].seed()  # or every worker would draw the same random weights


def reopened(stream):
    """Returns its like, since a stream remembers whether its first file could seek."""
    binary = os.fdopen(stream.fileno(), "wb", 0 if stream.write_through else -1, closefd=False)
    names = ("encoding", "errors", "line_buffering", "write_through")
    return io.TextIOWrapper(binary, **{name: getattr(stream, name) for name in names})


def main(address, owner, *modules):
    gc.disable()
    if any(module.startswith("latencygui") for module in modules):
        runpy.run_path(str(LAUNCH))["import_own_package"]()  # This checkout may not be installed.
    for module in modules:
        importlib.import_module(module)
    sys.modules.pop("latencygui.__main__", None)  # Only its imports are wanted.
    gc.freeze()  # A collection in a fork would copy every page that it looked at.
    gc.enable()
    words = serve(address, owner)
    if words[0] == "-m":
        sys.argv[:], sys.path[0] = words[1:], str(Path.cwd())
        runpy.run_module(words[1], run_name="__main__", alter_sys=True)
    else:
        sys.argv[:] = words
        runpy.run_path(words[0], run_name="__main__")


if __name__ == "__main__":
    main(*sys.argv[1:])
