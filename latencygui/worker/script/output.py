"""Keeps the end of what a script prints."""

import faulthandler
import io
import os
import sys
import tempfile

OUTPUT_BYTES = 20_000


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
