"""From a fresh clone to a running program, with nothing but Python.

    python packaging/bootstrap.py run [ARGS]     start latencygui
    python packaging/bootstrap.py test [ARGS]    run the tests; ARGS go to pytest

Both make .venv and install into it, unless that is already done.
"""

from __future__ import annotations

import hashlib
import os
import signal
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
VENV = ROOT / ".venv"
PYTHON = VENV / ("Scripts/python.exe" if sys.platform == "win32" else "bin/python")


def say(text: str) -> None:
    print(f"bootstrap: {text}", file=sys.stderr, flush=True)


def step(*command: str | Path) -> bool:
    """Its output goes to stderr, since stdout may be wanted for --json."""
    environment = {**os.environ, "DEBIAN_FRONTEND": "noninteractive"}
    return subprocess.run(command, stdout=sys.stderr, env=environment).returncode == 0


def provide_qt_libraries() -> None:
    """Only warns, since the commands that print need no Qt."""
    sys.path.insert(0, str(ROOT))
    from latencygui.records import system_libraries

    missing, installer = system_libraries.missing_libraries(), system_libraries.find_installer()
    if not missing:
        return
    if not installer:
        say(f"the window needs these system libraries: {', '.join(missing)}")
        return
    command = system_libraries.install_command(installer, missing)
    if os.geteuid() == 0:
        if installer == "apt-get":
            step("apt-get", "update", "-qq")
        if step(*command):
            return
    say(f"the window needs system libraries. Run:\n\n    sudo {' '.join(command)}\n")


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
        command = [
            str(PYTHON),
            "-m",
            "pytest",
            "--numprocesses=auto",
            "--dist=worksteal",
            *words[1:],
        ]
    else:
        command = [str(PYTHON.with_name(f"latencygui{PYTHON.suffix}")), *words[1:]]
    if sys.platform != "win32":
        os.execv(command[0], command)
    signal.signal(signal.SIGINT, lambda *_: None)  # Ctrl-C is the program's to handle
    return subprocess.run(command).returncode


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
