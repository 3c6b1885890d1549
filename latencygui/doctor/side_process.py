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
class Outcome:
    output: str
    errors: str
    fault: str  # words such as "hung for 60 s"; empty if it succeeded


def run_with_limit(
    command: Sequence[str], limit_s: float, stop: threading.Event | None = None
) -> Outcome:
    # Its output goes to files, since a child of the program could keep a pipe open.
    with tempfile.TemporaryFile() as output, tempfile.TemporaryFile() as errors:
        try:
            process = subprocess.Popen(
                command,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=errors,
                creationflags=getattr(subprocess, "CREATE_NO_WINDOW", 0),
            )
        except OSError as error:
            return Outcome("", "", f"could not be started ({error.strerror})")
        status, deadline = None, time.monotonic() + limit_s
        try:
            while status is None and time.monotonic() < deadline and not (stop and stop.is_set()):
                with contextlib.suppress(subprocess.TimeoutExpired):
                    status = process.wait(POLL_S)
        finally:
            process.kill()
            process.wait()
        output.seek(0)
        errors.seek(0)
        printed, said = (file.read(1 << 20).decode(errors="replace") for file in (output, errors))
    return Outcome(printed, said.strip(), _fault(status, limit_s))


def _fault(status: int | None, limit_s: float) -> str:
    if status is None:
        return f"hung for {limit_s:g} s"
    if has_crashed(status):
        return f"crashed ({describe_exit(status)})"
    return f"ended with {describe_exit(status)}" if status else ""
