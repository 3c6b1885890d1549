"""Reads and writes the messages between engine and worker, as one line of JSON each."""

import json
from collections.abc import Iterator
from typing import IO, Any

PROTOCOL = 1
Message = dict[str, Any]  # {"type": ..., ...}; docs/architecture.md lists the types

# Tells our lines from whatever an interpreter prints before we own its output.
_PREFIX = b"latencygui/%d " % PROTOCOL


def write_message(stream: IO[bytes], message: Message) -> None:
    stream.write(_PREFIX + json.dumps(message).encode() + b"\n")
    stream.flush()


def read_messages(stream: IO[bytes]) -> Iterator[Message]:
    for line in stream:
        _, found, body = line.partition(_PREFIX)
        if found and body.endswith(b"\n"):
            yield json.loads(body)
