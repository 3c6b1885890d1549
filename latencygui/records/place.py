"""Says where workers run, and which of the paths that the user names are on this machine."""

import os
import re
import shlex
from dataclasses import dataclass
from pathlib import Path

from latencygui.records.errors import Failure

VIA_VARIABLE = "LATENCYGUI_VIA"  # tells a worker how it was reached
_SECRETS_NAME = r"(?:token|secret|pass(?:wo?r?d|phrase)?|_pwd|(?:api|access|secret|[_-])key)"
# The value follows a flag, the name of a variable, or the user in an address.
_SECRET = re.compile(
    rf"(?i)(sshpass\s+-p\s*|\s-pw\s+|--[\w-]*?{_SECRETS_NAME}\s+|{_SECRETS_NAME}(?:_\w+)?="
    r"""|://[^\s/:@]+:(?=\S*@))(?:"[^"]*"|'[^']*'|\\.|\S)+"""
)


@dataclass(frozen=True)
class Place:
    via: str = ""  # a command prefix, such as `ssh board`; empty for this machine
    python: str = ""  # the interpreter there, as the user named it
    sends: bool = False  # Every file that is named is on this machine, and is copied there.

    def __post_init__(self) -> None:
        if self.via and not self.words:
            raise Failure("usage", "--via takes a command, such as 'ssh board'.")

    @property
    def words(self) -> list[str]:
        return split_words(self.via, "--via")

    @property
    def label(self) -> str:
        """Returns the prefix without any password in it, for messages and recordings."""
        return without_secrets(" ".join(self.via.split()))

    @property
    def marks_own_paths(self) -> bool:
        """Tells whether ours start with `OWN_ROOT`. One of Windows cannot be taken for theirs."""
        return bool(self.via) and not self.sends and os.name != "nt"

    @property
    def has_secret(self) -> bool:
        return bool(_SECRET.search(self.via))


# These hold for the whole process. The command line and the window set them.
current = Place()
may_ask = False  # A prefix may use our terminal, as to ask for a password.
# A path is known by its text, since `net.py` there and `/home/me/net.py` here are two files.
_is_here: dict[str, bool] = {}
# One path may name a file on each machine. Ours then starts so, which opens the same file.
OWN_ROOT = "//"


def without_secrets(words: str) -> str:
    return _SECRET.sub(r"\1…", words)


def place_here(path: str | Path) -> None:
    """Notes that a file is on this machine, since it was chosen in a file dialog or the like."""
    _is_here[os.path.normpath(path)] = True


def place_there(path: str | Path) -> None:
    _is_here[os.path.normpath(path)] = False


def chosen_here(path: str) -> str:
    """Notes a file of this machine, and returns a name for it that cannot mean one on the other."""
    if current.marks_own_paths and path.startswith("/"):
        return OWN_ROOT + path.lstrip("/")
    place_here(path)
    return path


def unmarked(text: str) -> str:
    """Takes the mark of `chosen_here` off a path, or off a MODEL that begins with one."""
    return text[1:] if text.startswith(OWN_ROOT) and os.name != "nt" else text


def is_here(path: str | Path, place: Place | None = None) -> bool:
    """Tells whether a path that the user named is one of this machine's."""
    place, name = place or current, os.path.normpath(path)
    return not place.via or name.startswith(OWN_ROOT) or _is_here.get(name, place.sends)


def anchored(path: str, place: Place | None = None) -> str:
    """Makes a path of this machine absolute, since a model may change the working folder."""
    return absolute(path) if is_here(path, place) else path


def describe_place(via: str, machine: str) -> str:
    return f"{via} ({machine})" if machine and machine.partition(".")[0] not in via else via


def split_words(text: str, what: str) -> list[str]:
    try:
        # On Windows a backslash separates folders, and escapes nothing.
        return shlex.split(text.replace("\\", "\\\\") if os.name == "nt" else text)
    except ValueError as error:
        text = f"Could not read {what} ({error}). Write it as in a terminal."
        raise Failure("usage", text) from error


def joined(folder: str | Path | None, name: str) -> str:
    """Returns the path of a name that was given in a folder. It asks no machine about it."""
    return name if name.startswith("~") else os.path.join(folder or "", name)


def absolute(path: str | Path) -> str:
    return os.path.abspath(os.path.expanduser(path))
