"""Defines the engine's status: an immutable snapshot that any thread may read."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from latencygui.engine.received_files import ReceivedFiles
from latencygui.findings.run_report import RunReport
from latencygui.records.errors import Failure
from latencygui.records.model import LIVE_SOURCE, ModelRequest
from latencygui.records.recording import Conditions, DeviceInfo, Recording, Result
from latencygui.records.settings import Settings

Phase = Literal["idle", "loading", "starting", "measuring", "paused", "stopping", "probing"]


@dataclass(frozen=True)
class Status:
    phase: Phase = "idle"
    stage: str = ""  # of a load or a probe
    request: ModelRequest | None = None  # what Start would measure
    settings: Settings = field(default_factory=Settings)
    chosen: Conditions | None = None  # those of the latest run of this model, even if cleared
    devices: tuple[DeviceInfo, ...] = ()
    machine: str = ""  # another machine's name for itself, once a worker has started there
    recording: Recording = field(default_factory=Recording)
    reports: tuple[RunReport, ...] = ()
    probe: Result | None = None  # the one that is running, with what it has found so far
    files: ReceivedFiles | None = None  # of the latest probe that sent any
    is_opened: bool = False  # the recording was read from a file, not measured now
    path: Path | None = None
    failure: Failure | None = None
    failed_request: ModelRequest | None = None  # set when it was a load that failed
    storage_failure: Failure | None = None
    silent_s: float = 0.0  # how long the current call or load has been going
    link_silent_s: float = 0.0  # set once nothing has come from another machine for a while
    is_inspecting: bool = False  # the loop stands still for the separate pass
    was_probe_stopped: bool = False  # the last one, before it had finished
    has_no_worker: bool = False  # so `devices` will stay unknown
    parks: bool = False  # the loop stands still now and then, and only then should we paint

    @property
    def is_occupied(self) -> bool:
        """Tells whether a load or a probe has the device, so that no probe can begin."""
        return self.phase in ("loading", "probing")

    @property
    def can_profile_busy_time(self) -> bool:
        """Tells whether the latest run lacks that figure, and another worker can load its model."""
        if not (self.request and self.reports) or self.request.source == LIVE_SOURCE:
            return False
        latest = self.reports[-1].summary
        return latest.needs_profiler and latest.conditions == self.chosen and not self.is_occupied
