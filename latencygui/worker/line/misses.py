"""Words why a script gave no call at the line."""

import re
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path

from latencygui.records.errors import Failure
from latencygui.worker.line.statement import Statement

MOST_LISTED, MOST_KINDS = 12, 4
ARGPARSE_STATUS = 2

Callers = Mapping[
    tuple[Path, int], Collection[str]
]  # the kinds of module that each line was seen to call


def no_call(statement: Statement, was_reached: bool, callers: Callers, until: str) -> Failure:
    """Words a line that has called no module. `until` says how long the script ran."""
    did = "calls no module" if was_reached or not statement.call_count else "was never reached"
    text = f"Line {statement.line} of {statement.path.name} {did}: {until}."
    return Failure("usage", f"{text} {_list(callers)}")


def script_failed(
    statement: Statement,
    callers: Callers,
    status: int,
    error: str | None,
    output: str,
    arguments: Sequence[str],
) -> Failure:
    """Words a script that raised or exited with an error. The text has none of its arguments."""
    said = error or next(reversed(output.strip().splitlines()), "")[:400]
    values = {word.rpartition("=")[2] for word in arguments if word[:1] != "-" or "=" in word}
    for value in sorted(filter(None, values), key=len, reverse=True):
        said = re.sub(rf"(?<!\w){re.escape(value)}(?!\w)", "…", said)
    said, line = said.rstrip("."), f"line {statement.line} of {statement.path.name}"
    if status == ARGPARSE_STATUS and not error:
        cure = f"Give them after --, as in {statement.path.name}:{statement.line} -- --size 3."
        return Failure("usage", f"The script refused its arguments ({said}). {cure}", output)
    how = f"failed with {said}" if error else f"ended with exit status {status}"
    how += f" ({said})" if said and not error else ""
    cure = "See whether `python` runs it with these arguments, in this folder."
    text = f"Before {line} called a module, the script {how}. {cure}"
    return Failure("model-failed", f"{text} {_list(callers)}" if callers else text, output)


def _list(callers: Callers) -> str:
    if not callers:
        return "No line has called a module. A function can be timed as FILE.py:NAME."
    named = [
        f"{path.name}:{line} ({', '.join(list(kinds)[:MOST_KINDS])})"
        for (path, line), kinds in list(callers.items())
    ]
    rest = f" and {len(named) - MOST_LISTED} more" if len(named) > MOST_LISTED else ""
    return f"These lines call a module: {', '.join(named[:MOST_LISTED])}{rest}."
