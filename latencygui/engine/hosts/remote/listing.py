"""Lists the files under a folder, and refuses more than are fit to copy."""

import itertools
import os
import re
from collections.abc import Iterable, Iterator
from pathlib import Path

from latencygui.records.errors import Failure

MOST_FILES = 2000
# These are hidden, or left by Python or by training.
NEVER_LISTED = re.compile(r"\..*|__pycache__|checkpoint-\d+|(optimizer|rng_state\w*)\.pth?")


def files_under(folder: Path) -> Iterator[Path]:
    for parent, folders, names in os.walk(folder, followlinks=True):
        folders[:] = sorted(name for name in folders if not NEVER_LISTED.fullmatch(name))
        paths = (Path(parent, name) for name in names if not NEVER_LISTED.fullmatch(name))
        yield from filter(Path.is_file, paths)


def at_most(files: Iterable[Path], folder: Path) -> list[Path]:
    listed = list(itertools.islice(files, MOST_FILES + 1))
    if len(listed) > MOST_FILES:
        text = f"{folder} has over {MOST_FILES:,} files to copy. Copy it there yourself."
        raise Failure("usage", text)
    return listed
