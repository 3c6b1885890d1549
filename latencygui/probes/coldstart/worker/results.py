"""The trials so far, as the JSON that docs/coldstart.md describes."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from statistics import fmean
from typing import Any

from latencygui.probes.coldstart.spec import PHASES
from latencygui.probes.coldstart.worker import savings
from latencygui.probes.coldstart.worker.loader import Loader
from latencygui.probes.coldstart.worker.remedies import Subject
from latencygui.probes.coldstart.worker.trials import Trial
from latencygui.worker.comparer import Expected, can_be_compared
from latencygui.worker.comparer.values import values_in

_SAVING_KEYS = ("saved_ms", "saved_low_ms", "saved_high_ms", "moved_ms", "moved_from", "moved_to")
_CACHE_NOTE = (
    "The file cache is warm, since an untimed process ran first. After a reboot, or in a new "
    "container, imports and reading take longer."
)


@dataclass
class Arm:
    """One loader, and what its processes gave."""

    loader: Loader
    trials: list[Trial] = field(default_factory=list)
    output_error: float = 0.0
    failure: str | None = None

    def add(self, trial: Trial, reference: Trial) -> None:
        error = Expected([values_in(reference.outputs)]).difference(values_in(trial.outputs)).error
        self.output_error = max(self.output_error, error)
        trial.outputs, trial.log = [], ""
        self.trials.append(trial)


@dataclass
class Results:
    subject: Subject
    usual: Arm
    remedies: dict[str, Arm]
    skipped: dict[str, str]  # why each does not apply
    reference: Trial
    imports: list[dict[str, Any]]
    notes: list[str]

    def to_plain(self) -> dict[str, Any]:
        remedies = [self._remedy(name, arm) for name, arm in self.remedies.items()]
        remedies = [each for each in remedies if each["trials"] or each["verdict"] == "failed"]
        remedies.sort(key=_rank)
        is_good = remedies and remedies[0]["verdict"] == "saves" and remedies[0]["outputs_match"]
        times = _times(self.usual.trials)
        for phase in times["phases"]:
            phase["note"] = self._phase_note(phase["id"])
        return {
            **times,
            "snippet": self.usual.loader.snippet(),
            "imports": self.imports,
            "remedies": remedies,
            "best": remedies[0]["id"] if is_good else None,
            "not_applicable": [{"id": name, "reason": why} for name, why in self.skipped.items()],
            "notes": [_CACHE_NOTE, *self.notes, *filter(None, [self._why_unchecked()])],
        }

    def _remedy(self, name: str, arm: Arm) -> dict[str, Any]:
        entry: dict[str, Any] = {"id": name, "verdict": "failed", **dict.fromkeys(_SAVING_KEYS)}
        entry |= {"outputs_match": None, "output_error": None, "reason": arm.failure}
        entry |= {"phases": [], "total_ms": None, "second_call_ms": None, "trials": []}
        entry["snippet"] = arm.loader.snippet()
        if arm.failure or not arm.trials:
            return entry if arm.failure else {**entry, "verdict": "unknown"}
        entry |= _times(arm.trials)
        entry |= savings.compare(
            [trial.phases_ms for trial in self.usual.trials],
            [trial.phases_ms for trial in arm.trials],
            arm.loader.phases_after_change(self.usual.loader),
        )
        if not self._why_unchecked():
            entry["outputs_match"] = arm.output_error <= self._tolerance()
            entry["output_error"] = arm.output_error if math.isfinite(arm.output_error) else None
        if hollow := [x for x in arm.trials[0].hollow if x not in self.reference.hollow]:
            entry["outputs_match"] = False
            entry["reason"] = (
                f"It leaves {', '.join(hollow[:3])} on the meta device, without values."
            )
        if entry["outputs_match"] is False:
            entry["verdict"] = "wrong"
        return entry

    def _tolerance(self) -> float:
        """Another algorithm rounds differently, and a GPU may convolve float32 with 10 bits."""
        conditions = self.subject.conditions
        if conditions.workload.dtype in ("float16", "bfloat16"):
            return 2e-2
        return 2e-3 if conditions.device.queues_work else 1e-4

    def _why_unchecked(self) -> str | None:
        if not self.remedies:
            return None
        if not can_be_compared(values_in(self.reference.outputs)):
            return "Outputs are not checked: the model returns no tensor with a value to compare."
        if self.usual.output_error > self._tolerance():
            return "Outputs are not checked: the usual loader's own differ between processes."
        return None

    def _phase_note(self, phase: str) -> str | None:
        """Why a phase is absent, or holds more than its name says."""
        steps = self.subject.steps
        if phase == "construct" and steps.is_prebuilt:
            return "part of import-model"
        if phase == "read-weights" and steps.read and not steps.construct:
            return "builds the model too"
        if phase == "python" or self.usual.loader.code[phase]:
            return None
        if phase in ("construct", "apply-weights") and steps.read:
            return "part of construct" if steps.construct else "part of read-weights"
        notes = {"import-model": "needs only torch", "device-init": "a CPU needs none"}
        return notes.get(phase, "no weights file")


def _times(trials: Sequence[Trial]) -> dict[str, Any]:
    """Means, since medians would not add up."""
    totals = [trial.total_ms for trial in trials]
    seconds = [trial.second_call_ms for trial in trials if trial.second_call_ms is not None]
    phases = {phase: [trial.phases_ms[phase] for trial in trials] for phase in PHASES}
    return {
        "phases": [
            {"id": phase, "ms": fmean(times), "min_ms": min(times), "max_ms": max(times)}
            for phase, times in phases.items()
        ],
        "total_ms": fmean(totals),
        "total_min_ms": min(totals),
        "total_max_ms": max(totals),
        "second_call_ms": fmean(seconds) if seconds else None,
        "trials": [{"total_ms": each.total_ms, "phases_ms": each.phases_ms} for each in trials],
    }


def _rank(remedy: dict[str, Any]) -> tuple[int, float]:
    order = ("saves", "moves", "noise", "unknown", "costs", "wrong", "failed")
    return order.index(remedy["verdict"]), -(remedy["saved_ms"] or 0)
