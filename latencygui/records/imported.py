"""Tells whether the user's files that a process has imported are still as they were then."""

import contextlib
import hashlib
import sys
import sysconfig
from collections.abc import Collection, Iterable
from pathlib import Path

Versions = dict[str, str]  # the digest of each file's content, by its path


def users_files(except_modules: Collection[str]) -> list[str]:
    """Lists the files of the imported modules that are neither installed nor ours."""
    installed = (sysconfig.get_path("stdlib"), str(Path(__file__).parents[1]))
    modules = (module for name, module in list(sys.modules.items()) if name not in except_modules)
    # A lazy module would import something to answer `getattr`.
    files = (getattr(module, "__dict__", {}).get("__file__") for module in modules)
    return [
        file
        for file in files
        if isinstance(file, str) and Path(file).is_absolute() and not file.startswith(installed)
        if not {"site-packages", "dist-packages"} & set(Path(file).parts)
    ]


def versions_of(files: Iterable[str]) -> Versions:
    versions = dict.fromkeys(files, "")
    for file in versions:
        with contextlib.suppress(OSError):
            versions[file] = hashlib.sha256(Path(file).read_bytes()).hexdigest()
    return versions
