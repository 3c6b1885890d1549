"""Runs `latencygui launcher`, which adds a menu entry, icon and file type to a Linux desktop."""

import argparse
import contextlib
import os
import re
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

from latencygui.cli.no_terminal import WINDOW_PROGRAM
from latencygui.records.errors import Failure
from latencygui.records.folders import APPLICATION_ID, resource, shipped_folder, xdg_folder
from latencygui.storage.atomic import replacing
from latencygui.text.terminal import printable

_SOURCES = shipped_folder("packaging") / "linux"
ENTRY = f"applications/{APPLICATION_ID}.desktop"
# The keys are paths under XDG_DATA_HOME. The entry is last, so that it never appears alone.
FILES = {
    f"icons/hicolor/scalable/apps/{APPLICATION_ID}.svg": resource("icon.svg"),
    f"mime/packages/{APPLICATION_ID}.xml": _SOURCES / f"{APPLICATION_ID}.xml",
    f"metainfo/{APPLICATION_ID}.metainfo.xml": _SOURCES / f"{APPLICATION_ID}.metainfo.xml",
    ENTRY: _SOURCES / f"{APPLICATION_ID}.desktop",
}
_INDEXERS = {
    "mime": ("update-mime-database", "shared-mime-info"),
    "applications": ("update-desktop-database", "desktop-file-utils"),
}


def launcher(arguments: argparse.Namespace) -> int:
    if sys.platform in ("win32", "darwin"):
        text = f"The launcher is for Linux desktops. Here, make a shortcut to {window_program()}."
        raise Failure("usage", text)
    home = xdg_folder("XDG_DATA_HOME", "share")
    lines = _remove(home) if arguments.remove else _install(home, window_program())
    lines = [*lines, *_reindex(home)] if lines else [f"There is no launcher in {home}."]
    print(printable("\n".join(lines)))
    return 0


def window_program() -> Path:
    """Finds our installed program. `python -m` would import from the opened file's folder."""
    name = f"{WINDOW_PROGRAM}.exe" if sys.platform == "win32" else WINDOW_PROGRAM
    folders = (
        Path(sys.argv[0]).absolute().parent,
        sysconfig.get_path("scripts"),
        sysconfig.get_path("scripts", sysconfig.get_preferred_scheme("user")),
    )
    for folder in folders:
        if (program := Path(folder, name)).is_file():
            return program
    text = f"latencygui is not installed in {sys.prefix}. Run `pip install .` in its clone first."
    raise Failure("usage", text)


def desktop_entry(program: Path) -> str:
    """Writes the entry, quoted as its specification says: as an argument, then as a string."""
    path = str(program)
    if not path.isprintable():
        raise Failure("usage", f"A launcher cannot name {path!r}. Install in a plainer folder.")
    argument = '"' + re.sub(r'(["`$\\])', r"\\\1", path).replace("%", "%%") + '"'
    if "%" in path:  # GLib looks for the program before it has turned %% back into %.
        argument = f'/bin/sh -c "exec \\"\\$0\\" \\"\\$@\\"" {argument}'
    # TryExec hides the entry once its environment has been deleted.
    lines = f"TryExec={path}\nExec={argument}".replace("\\", "\\\\")
    return FILES[ENTRY].read_text("utf-8").replace(f"Exec={WINDOW_PROGRAM}", lines)


def _install(home: Path, program: Path) -> list[str]:
    entry = desktop_entry(program).encode()
    for name, source in FILES.items():
        try:
            (home / name).parent.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise _cannot_change(home / name, error) from error
        with replacing(home / name) as draft:
            draft.write_bytes(entry if name == ENTRY else source.read_bytes())
    return [*(f"Wrote {home / name}" for name in FILES), f"The launcher starts {program}"]


def _remove(home: Path) -> list[str]:
    paths = [home / name for name in reversed(FILES) if os.path.lexists(home / name)]
    for path in paths:
        try:
            path.unlink()
        except OSError as error:
            raise _cannot_change(path, error) from error
    return [f"Removed {path}" for path in paths]


def _cannot_change(path: Path, error: OSError) -> Failure:
    return Failure("usage", f"Could not change {path}: {error.strerror}. Check XDG_DATA_HOME.")


def _reindex(home: Path) -> list[str]:
    with contextlib.suppress(OSError):
        os.utime(home / "icons" / "hicolor")  # This is how icon caches learn of a change.
    return [
        f"{tool} did not run, so the desktop may not know .latency files. It comes with {package}."
        for folder, (tool, package) in _INDEXERS.items()
        if not shutil.which(tool)
        or subprocess.run([tool, home / folder], capture_output=True).returncode
    ]
