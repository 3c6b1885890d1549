"""Examines this machine. Whatever may crash is looked at in another process."""

import contextlib
import json
import tempfile
import threading
from dataclasses import dataclass
from typing import Any

from latencygui.doctor.desktop_checks import check_desktop
from latencygui.doctor.desktop_facts import try_qt
from latencygui.doctor.facts import Check, DesktopFacts, WorkerFacts
from latencygui.doctor.side_process import run_with_limit
from latencygui.doctor.worker_checks import check_worker, usable_devices
from latencygui.records.folders import PACKAGE, state_folder
from latencygui.records.plain import from_plain

SURVEY_LIMIT_S = 180.0  # torch on a network disk, and then several GPUs
_MARKS = {"ok": "ok", "note": "note", "problem": "PROBLEM"}


@dataclass(frozen=True)
class Examination:
    worker: WorkerFacts
    desktop: DesktopFacts
    checks: tuple[Check, ...]

    @property
    def devices(self) -> list[str]:
        return usable_devices(self.worker)

    @property
    def opens_window(self) -> bool:
        return any(check.id == "window" for check in self.checks)

    @property
    def verdict(self) -> str:
        measuring = (
            f"can measure on {', '.join(self.devices)}" if self.devices else "cannot measure"
        )
        window = "can" if self.opens_window else "cannot"
        return f"latencygui {measuring}, and {window} open its window."

    def as_text(self) -> str:
        """Returns the whole report. It is not wrapped, so that a command can be copied."""
        lines = []
        for check in self.checks:
            lines.append(f"{_MARKS[check.state]:9}{check.text}")
            if check.cure:
                lines.append(f"{'':9}{check.cure}")
        return "\n".join([*lines, "", self.verdict])


def examine(interpreter: str, stop: threading.Event | None = None) -> Examination:
    worker, desktop = survey(interpreter, stop), try_qt(stop)
    checks = (*check_worker(worker), *check_desktop(desktop), _check_state_folder())
    return Examination(worker, desktop, checks)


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


def _check_state_folder() -> Check:
    folder = state_folder()
    try:
        folder.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryFile(dir=folder, buffering=0) as file:
            file.write(bytes(4096))
    except OSError as error:
        text = (
            f"{folder} cannot be written ({error.strerror}), so the window keeps no settings "
            "and no unsaved recordings."
        )
        cure = "Make it writable, or name another folder in LATENCYGUI_HOME."
        return Check("state-unwritable", "problem", text, cure)
    return Check("state", "ok", f"Settings and unsaved recordings go in {folder}")
