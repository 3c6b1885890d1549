"""Lists the hosts that the user's ssh configuration names."""

import contextlib
import glob
import os
import re
import shlex
from collections.abc import Iterator
from pathlib import Path

_ENTRY = re.compile(r"^[ \t]*(host|include)[ \t=]+(.*)$", re.IGNORECASE | re.MULTILINE)


def ssh_hosts() -> list[str]:
    """Returns their names, without patterns, in the order of the file and those it includes."""
    return list(dict.fromkeys(_hosts_in(Path.home() / ".ssh" / "config", set())))


def _hosts_in(file: Path, seen: set[Path]) -> Iterator[str]:
    text = ""
    if file not in seen:
        seen.add(file)
        with contextlib.suppress(OSError):
            text = file.read_text("utf-8-sig", errors="replace")
    for keyword, line in _ENTRY.findall(text):
        with contextlib.suppress(ValueError):  # ssh itself will complain of this line.
            for word in shlex.split(line, comments=True):
                if keyword.lower() == "include":
                    pattern = Path.home() / ".ssh" / os.path.expanduser(word)  # noqa: PTH111
                    for included in sorted(glob.glob(str(pattern))):  # noqa: PTH207
                        yield from _hosts_in(Path(included).resolve(), seen)
                elif not re.search(r"[*?!]|^-", word):
                    yield word
