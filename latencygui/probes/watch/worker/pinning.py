"""Finds the loop or the function that --loop names."""

import os
from collections.abc import Sequence
from pathlib import PurePath

from latencygui.probes.watch.spec import WatchOptions, split_place
from latencygui.probes.watch.worker.notes import Site

CAN_BE_PASS = ("loop", "function")


def names_file(options: WatchOptions, path: str) -> bool:
    """Tells whether --loop means this file: by its path, or by the end of that."""
    named, script = split_place(options.loop or "")[0], options.script
    if not named and script.is_module:
        parts = (*PurePath(path).parts[:-1], PurePath(path).stem)
        return ".".join(parts).removesuffix(".__main__").endswith(f".{script.script}")
    named = os.path.expanduser(named or script.script)  # noqa: PTH111 - it leaves an odd ~ alone
    ending = PurePath(named.lstrip("/")).parts  # The path of a copy ends with its original's.
    whole = os.path.realpath(PurePath(script.folder or "", named))
    return PurePath(path).parts[-len(ending) :] == ending or whole == os.path.realpath(path)


def find_site(options: WatchOptions, path: str, sites: Sequence[Site]) -> int | None:
    """Returns the index of the loop or function whose header has the line."""
    line = split_place(options.loop or "")[1]
    if not names_file(options, path):
        return None
    found = (
        index
        for index, site in enumerate(sites)
        if site.kind in CAN_BE_PASS and site.line <= line <= site.last_line
    )
    return next(found, None)
