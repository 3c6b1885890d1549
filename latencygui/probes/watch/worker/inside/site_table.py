"""Keeps the sites of the marked files, and finds those that a thread is running in."""

import sys
import traceback
from collections.abc import Iterator, Sequence
from types import FrameType

from latencygui.probes.watch.worker.notes import Site


def frames() -> Iterator[FrameType]:
    return (frame for frame, _ in traceback.walk_stack(sys._getframe(1)))


class SiteTable:
    def __init__(self) -> None:
        self.sites: list[Site] = []
        self.entries: list[int] = []  # how often each function was called, or each loop turned
        self._repeatable: dict[str, list[int]] = {}  # the loops and functions of each file

    def add(self, file: str, sites: Sequence[Site]) -> list[int]:
        """Returns the numbers of the file's loops and functions."""
        numbered = enumerate(sites, len(self.sites))
        found = [number for number, site in numbered if site.kind not in ("statement", "module")]
        self._repeatable[file] = found
        self.sites += sites
        self.entries += [0] * len(sites)
        return found

    def repeats_around(self, inner: int, fewest_entries: int) -> bool:
        """Tells whether this thread is in another loop that has turned so often.

        A function counts too, from its second call.
        """
        for frame in frames():
            line = frame.f_lineno or 0
            for number in self._repeatable.get(frame.f_code.co_filename, ()):
                site = self.sites[number]
                fewest = fewest_entries if site.kind == "loop" else 2
                is_around = number != inner and site.line <= line <= site.end_line
                if is_around and self.entries[number] >= fewest:
                    return True
        return False

    def with_enclosing(self, site: int) -> Iterator[int]:
        """Gives a site, the loops around it, and its function."""
        function = self.sites[site].function
        while site >= 0:
            yield site
            site = self.sites[site].loop
        yield function

    def is_outside(self, site: int, loop: int) -> bool:
        """Tells whether a site of the loop's own function lies outside the loop."""
        if self.sites[site].function != self.sites[loop].function:
            return False
        return site == loop or loop not in self.with_enclosing(site)
