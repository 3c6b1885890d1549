"""Keeps a reader that leaves early, or a narrow encoding, from changing a command's result."""

import codecs
import contextlib
import errno
import io
import os
import sys
from collections.abc import Callable, Iterator
from typing import Any, TextIO

from latencygui.records.errors import Failure

_IN_ASCII = str.maketrans(
    {"−": "-", "–": "-", "µ": "u", "→": "->", "±": "+/-", "×": "x", "…": "...", "“": '"', "”": '"'}
)
_READER_LEFT = (errno.EPIPE, errno.EINVAL)  # Windows reports a closed pipe as EINVAL.


@contextlib.contextmanager
def safe_streams() -> Iterator[None]:
    """Lets the command run to its own exit status after `| head` has closed a stream."""
    codecs.register_error("latencygui", _spell_in_ascii)
    with (
        contextlib.redirect_stdout(_TolerantStream(sys.stdout, is_result=True)),
        contextlib.redirect_stderr(_TolerantStream(sys.stderr, is_result=False)),
    ):
        try:
            yield
        finally:
            with contextlib.suppress(Failure):
                sys.stdout.flush()  # Python would do it on its way out, and then exit with 120.


class _TolerantStream:
    def __init__(self, stream: TextIO, is_result: bool) -> None:
        self._stream, self._is_result = stream, is_result
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="latencygui")

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)

    def write(self, text: str) -> int:
        self._try(self._stream.write, text)
        return len(text)

    def flush(self) -> None:
        self._try(self._stream.flush)

    def _try(self, step: Callable[..., object], *text: str) -> None:
        try:
            step(*text)
        except OSError as error:
            os.dup2(os.open(os.devnull, os.O_WRONLY), self._stream.fileno())
            if self._is_result and error.errno not in _READER_LEFT:
                cause = f"Could not print the result: {error.strerror}. Send it somewhere else."
                raise Failure("usage", cause) from error


def _spell_in_ascii(error: UnicodeError) -> tuple[str, int]:
    assert isinstance(error, UnicodeEncodeError)
    text = error.object[error.start : error.end].translate(_IN_ASCII)
    return text.encode("ascii", "backslashreplace").decode(), error.end
