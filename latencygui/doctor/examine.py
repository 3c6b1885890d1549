"""Examines this machine. Whatever may crash is looked at in another process."""

import contextlib
import tempfile
import threading
from dataclasses import dataclass, replace

from latencygui.doctor.desktop_checks import check_desktop
from latencygui.doctor.desktop_facts import try_qt
from latencygui.doctor.facts import Check, DesktopFacts, WorkerFacts
from latencygui.doctor.survey import survey
from latencygui.doctor.worker_checks import check_worker, usable_devices
from latencygui.engine.hosts.interpreter import find_interpreter
from latencygui.engine.hosts.remote.hosts import RemoteHosts
from latencygui.records.errors import Failure
from latencygui.records.folders import state_folder
from latencygui.records.place import Place
from latencygui.records.plain import from_plain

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
        measuring += f" through {self.worker.via}" if self.worker.via else ""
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


def examine(place: Place, stop: threading.Event | None = None) -> Examination:
    """Examines the place that measures, and this machine's window."""
    if place.via:
        with contextlib.closing(RemoteHosts(place)) as remote:
            worker = survey_of(remote, stop)
    else:
        worker = survey(find_interpreter(place.python), stop)
    desktop = try_qt(stop)
    checks = (*check_worker(worker), *check_desktop(desktop), _check_state_folder())
    return Examination(worker, desktop, checks)


def survey_of(
    where: str | RemoteHosts, stop: threading.Event | None = None, brief: bool = False
) -> WorkerFacts:
    """Surveys an interpreter of this machine, or the one behind a prefix."""
    if isinstance(where, str):
        return survey(where, stop, brief)
    via, python = where.place.label, where.place.python or "python3"
    try:
        return replace(from_plain(WorkerFacts, where.survey(stop, brief)), via=via)
    except (Failure, TypeError) as failure:
        return WorkerFacts(python, via=via, link_fault=str(failure))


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
