"""Takes a fresh clone to a running program, with nothing but Python.

    python packaging/bootstrap.py run [ARGS]     start latencygui
    python packaging/bootstrap.py test [ARGS]    run the tests; ARGS go to pytest

Both make .venv and install into it, unless that is already done. A torch that is there stays.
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
# pyproject.toml cannot name these, since each may make pip replace a user's torch.
LIBRARIES = {
    "run": ["torchvision>=0.21"],
    "test": [
        "torchvision>=0.21",
        "timm>=1.0.17",
        "transformers>=4.45",
        "accelerate",
        "onnx",
        "onnxruntime",
        "onnxscript",
    ],
}
CUDA_ON_WINDOWS = f"""pip's own torch for Windows cannot use an NVIDIA GPU. For one that can, run

    "{PYTHON}" -m pip uninstall torch torchvision

and then the command from pytorch.org/get-started, with that same `python -m pip` for `pip3`.
That torch is kept from then on. Or measure with another environment's: run --python PATH
"""


def say(text: str) -> None:
    print(f"bootstrap: {text}", file=sys.stderr, flush=True)


def step(*command: str | Path) -> bool:
    """Runs a command and tells whether it succeeded. It prints to stderr, to spare --json."""
    environment = {**os.environ, "DEBIAN_FRONTEND": "noninteractive"}
    return subprocess.run(command, stdout=sys.stderr, env=environment).returncode == 0


def provide_qt_libraries() -> None:
    """Installs Qt's system libraries if we are root, or warns: most commands need no Qt."""
    sys.path.insert(0, str(ROOT))
    from latencygui.doctor import system_libraries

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


def installed_torch() -> str:
    """Returns the version of .venv's torch, or nothing if it has none."""
    code = "import importlib.metadata as m; print(m.version('torch'))"
    return subprocess.run([PYTHON, "-c", code], capture_output=True, text=True).stdout.strip()


def install(purpose: str) -> None:
    stamp = VENV / "installed.stamp"
    recipe = f"{ROOT}{LIBRARIES}".encode(errors="replace") + (ROOT / "pyproject.toml").read_bytes()
    wanted = hashlib.sha256(recipe).hexdigest()
    done = stamp.read_text() if PYTHON.exists() and stamp.exists() else ""
    if done in (wanted + purpose, f"{wanted}test"):
        return
    has_pip = PYTHON.exists() and PYTHON.with_name(f"pip{PYTHON.suffix}").exists()
    if not has_pip and not step(sys.executable, "-m", "venv", VENV):
        sys.exit("bootstrap: could not make .venv. On Debian or Ubuntu, install python3-venv.")
    say("installing into .venv; the first time, torch is a download of several GB")
    pip, torch = (str(PYTHON), "-m", "pip", "install"), installed_torch()
    failed = "bootstrap: pip failed, for the reason above. Run this again once that is mended."
    if not step(*pip, "--editable", f"{ROOT}[dev]" if purpose == "test" else ROOT):
        sys.exit(failed)
    if not step(*pip, f"torch=={torch}" if torch else "torch>=2.6", *LIBRARIES[purpose]):
        if not torch:
            sys.exit(failed)
        say(f"torch {torch} stays, but pip could not add {', '.join(LIBRARIES[purpose])} to it")
        if purpose == "test":
            sys.exit(failed)
    if sys.platform == "win32" and not torch:
        say(CUDA_ON_WINDOWS)
    stamp.write_text(wanted + purpose)


def main(words: list[str]) -> int:
    if not words or words[0] not in ("run", "test"):
        print(__doc__, file=sys.stderr)
        return 2
    if sys.version_info < (3, 10):  # noqa: UP036 - this file is the first that any Python runs
        sys.exit("bootstrap: latencygui needs Python 3.10 or later.")
    if sys.platform == "linux":
        provide_qt_libraries()
    install(words[0])
    if words[0] == "test":
        os.chdir(ROOT)
        in_parallel = ["--numprocesses=auto", "--dist=worksteal"]
        command = [str(PYTHON), "-m", "pytest", *in_parallel, *words[1:]]
    else:
        command = [str(PYTHON.with_name(f"latencygui{PYTHON.suffix}")), *words[1:]]
    if sys.platform != "win32":
        os.execv(command[0], command)
    signal.signal(signal.SIGINT, lambda *_: None)  # Ctrl-C is the program's to handle.
    return subprocess.run(command).returncode


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
