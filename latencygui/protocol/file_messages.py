"""Sends a probe's files as messages, since its worker may be on another machine."""

import base64
import re
from collections.abc import Iterator
from pathlib import Path

from latencygui.protocol.wire import Message

CHUNK_BYTES = 2**19
# It has no folder, and is none of the devices that Windows finds in every folder.
PLAIN_NAME = re.compile(
    r"(?!(con|prn|aux|nul|com\d|lpt\d)(\.|$))\w([\w.-]{0,98}\w)?", re.ASCII | re.IGNORECASE
)


def file_messages(name: str, path: Path) -> Iterator[Message]:
    """Yields a file's chunks in order. An empty one ends it, and None says that it broke off."""
    message: Message = {"type": "file", "name": name}
    try:
        with path.open("rb") as file:
            while chunk := file.read(CHUNK_BYTES):
                yield message | {"data": base64.b64encode(chunk).decode()}
        yield message | {"data": ""}
    except OSError:
        yield message | {"data": None}
