"""Starts Python behind the user's prefix, and explains why that failed.

ssh hands its words to a shell, and docker does not. So no word of ours has a character that a
shell would read, and everything else goes through stdin.
"""

import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

from latencygui.engine.hosts.process import APART
from latencygui.records import place as places
from latencygui.records.errors import Failure
from latencygui.records.place import Place

_PLAIN_INTERPRETER = re.compile(r"(?:[\w./+-]*/)?python[\d.]*", re.ASCII)
_NEVER_ASK = ("docker", "podman", "nerdctl", "kubectl", "srun")
# In this order, the first that the prefix's own words match gives the cure.
_CURES = {
    "Host key verification failed": (
        "Run `{via}` in a terminal, where you can check the host's key."
    ),
    "Permission denied \\(|a terminal is required|no tty present": (
        "Nothing can ask for a password here. Log in with a key or an agent, or share a "
        "connection that is open (ssh's ControlMaster)."
    ),
    "not a TTY|not a terminal": "Drop -t from the prefix, and keep -i.",
    "python[\\d.]*\\W.*(not found|No such file)|Unknown command": (
        "Name its interpreter with --python, by a full path that has no spaces."
    ),
    "--python|Name a Python": "",
}
NO_TERMINAL_WANTED = "It gives Python a terminal, which garbles our data. Drop its -t or --pty."


def start_python(place: Place) -> subprocess.Popen[bytes]:
    """Starts an interpreter that obeys its stdin."""
    program, *words = place.words
    if not (found := shutil.which(os.path.expanduser(program))):
        cure = "Give a whole command, such as 'ssh board' or 'docker exec -i box'."
        cause = f"no {program} here"
        if "=" in program:  # Its value may be a secret.
            cause, cure = (
                "it begins with a variable",
                "Set that with env, as in 'ssh board env A=1'.",
            )
        raise Failure("usage", f"Cannot measure through {place.label}: {cause}. {cure}")
    name, options = Path(program).stem, dict(APART)
    may_ask = places.may_ask and name not in _NEVER_ASK and _has_terminal()
    if name == "ssh":
        # Otherwise ssh would try empty passwords, which a server may count as an attack.
        is_mute = not (may_ask or os.environ.get("SSH_ASKPASS"))
        words = ["-T", *(["-o", "BatchMode=yes"] if is_mute else []), *words]
    python = place.python if _PLAIN_INTERPRETER.fullmatch(place.python) else "python3"
    words = [found, *words, python, "-I", "-S", "-q", "-i"]
    if may_ask and sys.platform == "win32":
        options = {"creationflags": subprocess.CREATE_NEW_PROCESS_GROUP}
    elif may_ask:  # It must outlive Ctrl-C, to bring the last samples.
        words, options = ["/bin/sh", "-c", 'trap "" INT; exec "$@"', "sh", *words], {}
    pipe = subprocess.PIPE
    try:
        return subprocess.Popen(words, stdin=pipe, stdout=pipe, stderr=pipe, **options)
    except OSError as error:
        raise Failure("usage", f"Could not start {program}: {error.strerror}.") from error


def explain_failed_start(place: Place, said: list[str], status: int | None) -> str:
    """Words the cause and the cure, from the last lines of the prefix's stderr."""
    if status == 0:
        return "Python got no input there. The prefix must pass stdin on, as docker exec -i does."
    cause = said[-1].rstrip(".")[:300] if said else f"It ended with status {status}"
    cures = (cure for pattern, cure in _CURES.items() if re.search(pattern, "\n".join(said[-3:])))
    cure = next(cures, "Check that `{via} {python} --version` works in a terminal.")
    python = shlex.quote(place.python or "python3")
    return f"{cause}. {cure.format(via=place.label, python=python)}".strip()


def _has_terminal() -> bool:
    return any(map(os.isatty, (0, 1, 2)))
