"""Turns the interactive Python behind a prefix into a relay.

1. We send one line. Python answers `hello`, and reads relay/boot.py from its stdin.
2. If that lacks our source, it answers `wants-code`, and `has-code` once it has been sent.
3. It starts the relay, which answers `linked`. From then on the pipes carry frames.
"""

import contextlib
import re
import threading
from collections.abc import Iterable, Iterator
from io import BufferedIOBase

from latencygui.engine.hosts.remote.bundle import source_archive, source_digest
from latencygui.protocol.channel import LOST_AFTER_S
from latencygui.records.folders import PACKAGE
from latencygui.records.place import Place

_ANSWER = re.compile(rb"latencygui-boot (\S+)")  # A banner may come before it.
# The interactive prompt reads ahead, so nothing may follow this line until it has answered.
# The alarm ends a Python that is left waiting.
_FIRST_LINE = (
    "import os, signal, sys; _ = signal.alarm({patience_s}); "
    "_ = os.write(1, b'\\nlatencygui-' + (b'boot terminal\\n' if os.isatty(0) "
    "else b'boot hello\\n')); exec(sys.stdin.buffer.read({size}))\n"
)
# It must not fall back to the prompt, even in a Python that cannot read boot.py.
_BOOT = """
try:
    exec({source!a})
    os._exit(boot(*{arguments!a}))
except BaseException as error:
    os.write(2, ("\\n%s\\n" % error).encode())
    os._exit(1)
"""


def shake_hands(place: Place, stdin: BufferedIOBase, lines: Iterable[bytes]) -> Iterator[str]:
    """Yields each answer, having replied to it. `terminal` means that the prefix will not do."""

    def write(data: bytes) -> None:
        with contextlib.suppress(OSError, ValueError):  # Its answers end too.
            stdin.write(data)
            stdin.flush()

    source, patience_s = (PACKAGE / "relay" / "boot.py").read_text("utf-8"), round(LOST_AFTER_S)
    arguments = (source_digest(), place.python, place.label, patience_s)
    boot = _BOOT.format(source=source, arguments=arguments).encode()
    write(_FIRST_LINE.format(size=len(boot), patience_s=patience_s).encode())
    for found in filter(None, map(_ANSWER.search, lines)):
        answer = found[1].decode()
        if answer == "hello":
            write(boot)
        elif answer == "wants-code":
            archive = source_archive()
            data = b"%d\n%s" % (len(archive), archive)
            # Meanwhile we go on listening for signs of life.
            threading.Thread(target=write, args=(data,), name="link-code", daemon=True).start()
        yield answer
