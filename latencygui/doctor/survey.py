"""Asks an interpreter of this machine what it can do."""

import contextlib
import json
import threading
from typing import Any

from latencygui.doctor.facts import WorkerFacts
from latencygui.doctor.side_process import run_with_limit
from latencygui.records.folders import PACKAGE
from latencygui.records.plain import from_plain

SURVEY_LIMIT_S = 180.0  # torch on a network disk, and then several GPUs


def survey(
    interpreter: str, stop: threading.Event | None = None, brief: bool = False
) -> WorkerFacts:
    """Asks an interpreter what it can do. A `brief` survey ends once torch is imported."""
    script, flags = PACKAGE / "worker" / "survey.py", ["--brief"] if brief else []
    ended = run_with_limit([interpreter, str(script), *flags], SURVEY_LIMIT_S, stop)
    facts: dict[str, Any] = {"interpreter": interpreter, "ending": ended.fault}
    for line in ended.output.splitlines():
        with contextlib.suppress(ValueError, TypeError):  # A start-up hook may print too.
            facts.update(json.loads(line))
    if "python" not in facts:
        said = ended.errors.rpartition("\n")[2][:200] or ended.fault or "it printed nothing"
        facts["ending"] = f"does not work as a recent Python: {said.rstrip('.')}"
    return from_plain(WorkerFacts, facts)
