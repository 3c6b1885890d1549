"""Runs a short program that may crash or hang."""

import contextlib
import subprocess
import tempfile
import threading
import time
from collections.abc import Sequence
from dataclasses import dataclass

from latencygui.protocol.exits import describe_exit, has_crashed

POLL_S = 0.05


@dataclass(frozen=True)
class Ended:
    output: str
    errors: str
    fault: str  # empty, or words that follow the program's name


def run_aside(words: Sequence[str], limit_s: float, stop: threading.Event | None = None) -> Ended:
    # Files, since a child of the program could keep a pipe open.
    with tempfile.TemporaryFile() as output, tempfile.TemporaryFile() as errors:
        try:
            process = subprocess.Popen(
                words,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=errors,
                creationflags=getattr(subprocess, "CREATE_NO_WINDOW", 0),
            )
        except OSError as error:
            return Ended("", "", f"could not be started ({error.strerror})")
        code, deadline = None, time.monotonic() + limit_s
        try:
            while code is None and time.monotonic() < deadline and not (stop and stop.is_set()):
                with contextlib.suppress(subprocess.TimeoutExpired):
                    code = process.wait(POLL_S)
        finally:
            process.kill()
            process.wait()
        output.seek(0)
        errors.seek(0)
        printed, said = (file.read(1 << 20).decode(errors="replace") for file in (output, errors))
    return Ended(printed, said.strip(), _fault(code, limit_s))


def _fault(code: int | None, limit_s: float) -> str:
    if code is None:
        return f"hung for {limit_s:g} s"
    if has_crashed(code):
        return f"crashed ({describe_exit(code)})"
    return f"ended with {describe_exit(code)}" if code else ""
