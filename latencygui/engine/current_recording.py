"""Decides which recording a measurement goes into, and how much room that one has left."""

from collections.abc import Callable
from pathlib import Path

from latencygui.engine.autosave import Autosave
from latencygui.records.errors import Failure
from latencygui.records.model import ModelInfo
from latencygui.records.observations import Observations
from latencygui.records.recording import Conditions, Environment, Recording, Result, Run
from latencygui.records.settings import Settings

MOST_SAMPLES = 20_000_000


class CurrentRecording:
    def __init__(
        self, save_path: Path | None, keep_unsaved: bool, collect: Callable[[], None]
    ) -> None:
        self.autosave = Autosave(Recording(), save_path, keep_unsaved, collect)
        self.is_foreign = False  # it was measured in another environment than the workers'
        self._keep_unsaved, self._collect = keep_unsaved, collect

    @property
    def recording(self) -> Recording:
        return self.autosave.recording

    @property
    def samples_left(self) -> int:
        return max(0, MOST_SAMPLES - self.recording.sample_count)

    def explain_fullness(self) -> Failure:
        cure = (
            "Save or export it, then press Clear to measure again."
            if self._keep_unsaved  # which only the window does
            else "Ask for fewer iterations or seconds."
        )
        text = f"Measuring has stopped: a recording holds at most {MOST_SAMPLES:,} samples. {cure}"
        return Failure("usage", text, facts={"most_samples": MOST_SAMPLES})

    def show(self, recording: Recording, path: Path) -> None:
        """Shows a recording that was opened from a file. New runs go into a new one."""
        self._replace(recording, path)
        self.autosave.was_opened = True
        self.autosave.analyse()

    def clear(self) -> None:
        shown = self.recording
        self._replace(Recording(None if self.is_foreign else shown.environment, shown.model))

    def close(self) -> None:
        self._replace(Recording())

    def add_model(self, model: ModelInfo, environment: Environment | None, is_same: bool) -> None:
        """Begins a recording for this model, unless it is the same one loaded again."""
        # A cluster may give another node to each connection.
        machines = {each.machine for each in (environment, self.recording.environment) if each}
        fits = is_same and not self.is_foreign and len(machines) < 2
        if self.autosave.was_opened or (
            not fits and (self.recording.runs or self.recording.results)
        ):
            self._replace(Recording())
        self.recording.model, self.recording.environment = model, environment
        self.is_foreign = False

    def begin_script(self) -> None:
        """Begins a recording for a script's passes, unless this one is still unused."""
        if self.autosave.was_opened or self.recording.runs or self.recording.results:
            self._replace(Recording())
        self.recording.model = self.recording.environment = None
        self.is_foreign = False

    def add_run(self, conditions: Conditions) -> Run:
        runs = self.recording.runs
        # The profiler's figure takes another load to get, so a toggle does not lose it.
        profiled = (each for each in runs if each.observations.profiled_busy_ms)
        same = next((each for each in profiled if each.conditions.work == conditions.work), None)
        known = Observations(profiled_busy_ms=same.observations.profiled_busy_ms if same else None)
        runs.append(Run(len(runs) + 1, conditions, observations=known))
        self.autosave.analyse()
        return runs[-1]

    def add_result(self, result: Result) -> None:
        if self.is_foreign or self.autosave.was_opened:
            self._replace(Recording())
        recording = self.recording
        recording.environment = recording.environment or result.environment
        if result.conditions:
            recording.model = recording.model or result.conditions.model
        recording.results.append(result)
        self.autosave.refresh(now=True)

    def known_cost_ms(self, settings: Settings, load: int) -> float | None:
        """Returns the last run's cost, if the next run does the same work on the same device."""
        for report in reversed(self.autosave.reports[-2:]):
            before, latency = report.summary.conditions, report.summary.latency
            same = all(
                getattr(settings, key) in (None, getattr(before.settings, key))
                for key in ("device", "inputs", "dtype", "vary_shapes", "speedups")
            )
            if latency and same and before.load == load:
                return latency.median
        return None

    def _replace(self, recording: Recording, path: Path | None = None) -> None:
        self.autosave.close()
        self.autosave = Autosave(recording, path, self._keep_unsaved, self._collect)
        self.is_foreign = False
