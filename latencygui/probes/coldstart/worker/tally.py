"""Collects the trials of each loader, and works out the result so far."""

import math
from dataclasses import dataclass, field, replace
from statistics import fmean

from latencygui.probes.coldstart.result import (
    ColdStart,
    ImportTime,
    LoaderTimes,
    Phase,
    Remedy,
    Saving,
    SkippedRemedy,
)
from latencygui.probes.coldstart.spec import PHASES, VERDICTS
from latencygui.probes.coldstart.worker.savings import judge_saving
from latencygui.probes.coldstart.worker.trials import Trial
from latencygui.text.wording import count
from latencygui.worker.comparer import Expected, can_be_compared
from latencygui.worker.comparer.values import values_in
from latencygui.worker.runtimes.torch.loader_remedies import Baseline
from latencygui.worker.runtimes.torch.loader_script import Loader


@dataclass
class LoaderTrials:
    loader: Loader
    trials: list[Trial] = field(default_factory=list)
    output_error: float = 0.0  # the largest of any trial
    failure: str | None = None

    def add(self, trial: Trial, reference: Trial) -> None:
        error = Expected([values_in(reference.outputs)]).difference(values_in(trial.outputs)).error
        self.output_error = max(self.output_error, error)
        self.trials.append(replace(trial, outputs=[], log=""))  # Both may be large.

    def times(self) -> LoaderTimes:
        """Returns the means of the trials, since medians would not add up."""
        processes = tuple(trial.times for trial in self.trials)
        phases = []
        for name in PHASES:
            ms = [each.phases_ms[name] for each in processes]
            phases.append(Phase(name, fmean(ms), min(ms), max(ms)))
        totals = [each.total_ms for each in processes]
        seconds = [each.second_call_ms for each in self.trials if each.second_call_ms is not None]
        second = fmean(seconds) if seconds else None
        return LoaderTimes(
            tuple(phases), fmean(totals), min(totals), max(totals), second, processes
        )


@dataclass(frozen=True)
class Tally:
    baseline: Baseline
    usual: LoaderTrials
    remedies: dict[str, LoaderTrials]
    skipped: tuple[SkippedRemedy, ...]
    reference: Trial  # the untimed process, whose outputs the others must give
    imports: tuple[ImportTime, ...]
    notes: tuple[str, ...]

    def result(self) -> ColdStart:
        tried = [name for name, each in self.remedies.items() if each.trials or each.failure]
        remedies = sorted(map(self._judge_remedy, tried), key=_rank)
        is_good = remedies and remedies[0].saving.verdict == "saves" and remedies[0].outputs_match
        times, unchecked = self.usual.times(), self._why_outputs_are_unchecked()
        phases = tuple(replace(phase, note=self._phase_note(phase.id)) for phase in times.phases)
        return ColdStart(
            times=replace(times, phases=phases),
            snippet=self.usual.loader.snippet(),
            imports=self.imports,
            remedies=tuple(remedies),
            best=remedies[0].id if is_good else None,
            not_applicable=self.skipped,
            notes=(*self.notes, unchecked) if unchecked else self.notes,
        )

    def _judge_remedy(self, name: str) -> Remedy:
        tried = self.remedies[name]
        if tried.failure:
            return Remedy(name, tried.loader.snippet(), Saving("failed"), reason=tried.failure)
        saving = judge_saving(
            [trial.times.phases_ms for trial in self.usual.trials],
            [trial.times.phases_ms for trial in tried.trials],
            tried.loader.phases_after_change(self.usual.loader),
        )
        matches = error = reason = None
        if not self._why_outputs_are_unchecked():
            matches = tried.output_error <= self._tolerance()
            error = tried.output_error if math.isfinite(tried.output_error) else None
        usually_empty = self.reference.report.meta_tensors
        if empty := [x for x in tried.trials[0].report.meta_tensors if x not in usually_empty]:
            matches = False
            reason = f"It leaves {', '.join(empty[:3])} on the meta device, without values."
        if matches is False:
            saving = replace(saving, verdict="wrong")
        return Remedy(name, tried.loader.snippet(), saving, tried.times(), matches, error, reason)

    def _tolerance(self) -> float:
        # Another algorithm rounds differently, and a GPU may convolve float32 with 10 bits.
        conditions = self.baseline.conditions
        if conditions.workload.dtype in ("float16", "bfloat16"):
            return 2e-2
        return 2e-3 if conditions.device.queues_work else 1e-4

    def _why_outputs_are_unchecked(self) -> str | None:
        if not self.remedies:
            return None
        if not can_be_compared(values_in(self.reference.outputs)):
            return "Outputs are not checked: the model returns no tensor with a value to compare."
        if self.usual.output_error > self._tolerance():
            return "Outputs are not checked: the usual loader's own differ between processes."
        return None

    def _phase_note(self, phase: str) -> str | None:
        """Says why a phase is absent, or holds more than its name says."""
        steps = self.baseline.steps
        if phase == "construct" and steps.is_prebuilt:
            return "part of import-model"
        if phase == "read-weights" and steps.read and not steps.construct:
            return "builds the model too"
        settings = self.baseline.conditions.settings
        if phase == "to-device" and (settings.prompt or settings.prompt_file):
            return "encodes the prompt too"
        if phase == "first-call" and settings.generate:
            return count(settings.generate, "new token")
        if phase == "python" or self.usual.loader.code[phase]:
            return None
        if phase in ("construct", "apply-weights") and steps.read:
            return "part of construct" if steps.construct else "part of read-weights"
        if phase == "import-torch":
            return "not needed"
        if phase == "device-init" and self.baseline.conditions.device.kind == "cuda" and steps.read:
            return "part of read-weights"
        notes = {"import-model": "needs only torch", "device-init": "a CPU needs none"}
        return notes.get(phase, "no weights file")


def _rank(remedy: Remedy) -> tuple[int, float]:
    return list(VERDICTS).index(remedy.saving.verdict), -(remedy.saving.saved_ms or 0)
