"""Unpacks our source on another machine, and starts the relay in the chosen interpreter.

Its text is sent to whichever Python the prefix finds, so it suits Python 3.6 and imports nothing
of ours. It talks in plain lines until the relay takes the pipes over.
"""

import contextlib
import io
import os
import runpy
import signal
import subprocess
import sys
import tarfile
import tempfile
from pathlib import Path


def boot(digest: str, python: str, via: str, patience_s: int) -> int:
    signal.alarm(0)
    # The prefix may ignore Ctrl-C, which a watched script would inherit.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    for ending in (signal.SIGALRM, signal.SIGHUP, signal.SIGTERM):  # No folder is left behind.
        signal.signal(ending, lambda *_: sys.exit("The link was given up."))
    with contextlib.ExitStack() as stack:
        try:
            cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "latencygui")
            cache.mkdir(0o700, parents=True, exist_ok=True)
            tempfile.TemporaryFile(dir=str(cache)).close()
        except (OSError, KeyError, RuntimeError):  # A container's user may have no home.
            cache = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="latencygui-")))
        code = cache / "code" / digest
        if not code.is_dir():
            _unpack(_receive_archive(patience_s), code)
        package = code / "latencygui"
        search = runpy.run_path(str(package / "engine" / "hosts" / "interpreter_search.py"))
        try:
            python = search["search_interpreter"](python) if python else sys.executable
        except LookupError as error:
            sys.exit(str(error))
        start = package / "relay" / "start.py"
        with subprocess.Popen([python, str(start), str(cache), via]) as relay:
            return relay.wait()


def _receive_archive(patience_s: int) -> bytes:
    os.write(1, b"latencygui-boot wants-code\n")
    signal.alarm(patience_s)
    size, archive = int(sys.stdin.buffer.readline()), b""
    while len(archive) < size:
        piece = sys.stdin.buffer.read(min(1 << 13, size - len(archive)))
        if not piece:
            sys.exit("The link was cut.")
        archive += piece
        signal.alarm(patience_s)
        os.write(1, b"\n")  # a sign of life
    signal.alarm(0)
    os.write(1, b"latencygui-boot has-code\n")
    return archive


def _unpack(archive: bytes, code: Path) -> None:
    code.parent.mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory(dir=str(code.parent)) as folder:
        draft = Path(folder, "draft")
        with tarfile.open(fileobj=io.BytesIO(archive)) as files:
            files.extraction_filter = getattr(tarfile, "data_filter", None)
            files.extractall(str(draft))
        try:
            draft.rename(code)
        except OSError:
            if not code.is_dir():  # Otherwise another link was quicker.
                raise
