"""Holds the options of a watch."""

import math
import sys
from dataclasses import dataclass

from latencygui.records.errors import Failure
from latencygui.records.script import Script
from latencygui.records.settings import Limits


@dataclass(frozen=True)
class Toggles:
    """Holds the card's toggles that can work on a script. They are named as in `Settings`."""

    synchronize: bool = False  # after each statement
    cuda_events: bool = True
    empty_cache: bool = False  # after each pass


@dataclass(frozen=True)
class WatchOptions:
    """Says what to watch. `loop`, `fps` and `toggles` may change while the script runs."""

    script: Script
    loop: str | None = None  # FILE:LINE or LINE of a loop or a function; None finds the pass
    include: tuple[str, ...] = ()  # installed packages to mark too
    fps: float | None = None
    iterations: int | None = None
    seconds: float | None = None
    toggles: Toggles = Toggles()

    def check(self) -> "WatchOptions":
        Limits.for_command(self.iterations, self.seconds, Limits.timeout_s)
        if self.fps is not None and not 0 < self.fps < math.inf:
            raise Failure("usage", f"fps must be a number above 0, not {self.fps!r}.")
        if self.loop is not None:
            split_place(self.loop)
        for name in self.include:
            if not all(part.isidentifier() for part in name.split(".")):
                text = f"--include takes a package's name as it is imported, not {name!r}."
                raise Failure("usage", text)
            if name.partition(".")[0] in ("torch", "latencygui", *sys.stdlib_module_names):
                text = f"{name} cannot be marked, since the marks use it. Drop it from --include."
                raise Failure("usage", text)
        return self


def split_place(text: str) -> tuple[str, int]:
    """Splits FILE:LINE. A lone LINE gives an empty file, which stands for the script."""
    file, _, line = text.strip().rpartition(":")
    if not (line.strip().isdecimal() and int(line) > 0):
        raise Failure("usage", f"--loop takes FILE:LINE, such as train.py:40, not {text!r}.")
    return file, int(line)
