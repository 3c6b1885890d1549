"""From a fresh clone to a running program, with nothing but Python.

    python packaging/bootstrap.py run [ARGS]     start latencygui
    python packaging/bootstrap.py test [ARGS]    run the tests; ARGS go to pytest

Both make .venv and install into it, unless that is already done.
"""

from __future__ import annotations

import ctypes
import hashlib
import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
VENV = ROOT / ".venv"
PYTHON = VENV / ("Scripts/python.exe" if sys.platform == "win32" else "bin/python")

# What Qt's wheels leave to the system: each library with its Debian, Fedora and Arch package.
QT_LIBRARIES = {
    "libEGL.so.1": ("libegl1", "libglvnd-egl", "libglvnd"),
    "libGL.so.1": ("libgl1", "libglvnd-glx", "libglvnd"),
    "libglib-2.0.so.0": ("libglib2.0-0", "glib2", "glib2"),
    "libdbus-1.so.3": ("libdbus-1-3", "dbus-libs", "dbus"),
    "libfontconfig.so.1": ("libfontconfig1", "fontconfig", "fontconfig"),
    "libxkbcommon.so.0": ("libxkbcommon0", "libxkbcommon", "libxkbcommon"),
    "libxkbcommon-x11.so.0": ("libxkbcommon-x11-0", "libxkbcommon-x11", "libxkbcommon-x11"),
    "libxcb-cursor.so.0": ("libxcb-cursor0", "xcb-util-cursor", "xcb-util-cursor"),
    "libxcb-icccm.so.4": ("libxcb-icccm4", "xcb-util-wm", "xcb-util-wm"),
    "libxcb-keysyms.so.1": ("libxcb-keysyms1", "xcb-util-keysyms", "xcb-util-keysyms"),
    "libxcb-shape.so.0": ("libxcb-shape0", "libxcb", "libxcb"),
}
INSTALLERS = (
    ("apt-get", "install", "-y"),
    ("dnf", "install", "-y"),
    ("pacman", "-S", "--noconfirm", "--needed"),
)


def say(text: str) -> None:
    print(f"bootstrap: {text}", file=sys.stderr, flush=True)


def step(*command: str | Path) -> bool:
    """Its output goes to stderr, since stdout may be wanted for --json."""
    environment = {**os.environ, "DEBIAN_FRONTEND": "noninteractive"}
    return subprocess.run(command, stdout=sys.stderr, env=environment).returncode == 0


def can_load(library: str) -> bool:
    try:
        ctypes.CDLL(library)
    except OSError:
        return False
    return True


def provide_qt_libraries() -> None:
    """Only warns, since the commands that print need no Qt."""
    missing = [library for library in QT_LIBRARIES if not can_load(library)]
    if not missing:
        return
    for index, installer in enumerate(INSTALLERS):
        if shutil.which(installer[0]):
            command = [*installer, *dict.fromkeys(QT_LIBRARIES[name][index] for name in missing)]
            if os.geteuid() == 0:
                if installer[0] == "apt-get":
                    step("apt-get", "update", "-qq")
                if step(*command):
                    return
            say(f"the window needs system libraries. Run:\n\n    sudo {' '.join(command)}\n")
            return
    say(f"the window needs these system libraries: {', '.join(missing)}")


def install(extras: str) -> None:
    stamp = VENV / "installed.stamp"
    wanted = hashlib.sha256(bytes(ROOT) + (ROOT / "pyproject.toml").read_bytes()).hexdigest()
    if (
        PYTHON.exists()
        and stamp.exists()
        and stamp.read_text() in (wanted + extras, f"{wanted}[dev]")
    ):
        return
    has_pip = PYTHON.exists() and PYTHON.with_name(f"pip{PYTHON.suffix}").exists()
    if not has_pip and not step(sys.executable, "-m", "venv", VENV):
        sys.exit("bootstrap: could not make .venv. On Debian or Ubuntu, install python3-venv.")
    say("installing into .venv; the first time, torch is a download of several GB")
    if not step(PYTHON, "-m", "pip", "install", "--editable", f"{ROOT}{extras}"):
        sys.exit("bootstrap: pip failed, for the reason above. Run this again once that is mended.")
    stamp.write_text(wanted + extras)


def main(words: list[str]) -> int:
    if not words or words[0] not in ("run", "test"):
        print(__doc__, file=sys.stderr)
        return 2
    if sys.version_info < (3, 10):  # noqa: UP036 - this file is the first that any Python runs
        sys.exit("bootstrap: latencygui needs Python 3.10 or later.")
    if sys.platform == "linux":
        provide_qt_libraries()
    install("[dev]" if words[0] == "test" else "[torchvision]")
    if words[0] == "test":
        os.chdir(ROOT)
        command = [str(PYTHON), "-m", "pytest", *words[1:]]
    else:
        command = [str(PYTHON.with_name(f"latencygui{PYTHON.suffix}")), *words[1:]]
    if sys.platform != "win32":
        os.execv(command[0], command)
    signal.signal(signal.SIGINT, lambda *_: None)  # Ctrl-C is the program's to handle
    return subprocess.run(command).returncode


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
