"""Keeps a recording's reports and its file up to date, without spending long on either."""

import dataclasses
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor, wait
from pathlib import Path

from latencygui.findings.run_report import RunReport, report_runs
from latencygui.records.errors import Failure
from latencygui.records.recording import Recording
from latencygui.stats.summary import Summary, summarize
from latencygui.storage.live_file import LiveFile
from latencygui.storage.recording_file import checked_reports

ANALYSE_EVERY_S = 0.25
STORE_EVERY_S = 0.3  # with the half second that the engine may sleep, still under a second
RETRY_AFTER_S = 3.0  # a try on a full disk may write the whole recording in vain


class Autosave:
    def __init__(
        self,
        recording: Recording,
        path: Path | None,
        keep_unsaved: bool,
        collect: Callable[[], None] = lambda: None,
    ) -> None:
        """Takes `collect`, which adds the latest samples to the recording."""
        self.recording = recording
        self.was_opened = False
        self.reports: tuple[RunReport, ...] = ()
        self._file = LiveFile(recording, path, keep_unsaved)
        self._collect = collect
        self._has_changed = False
        self._summaries: dict[int, Summary] = {}
        self._analyse_at = self._store_at = 0.0

    @property
    def path(self) -> Path | None:
        """Returns the user's file that holds this recording."""
        return self._file.path

    @property
    def failure(self) -> Failure | None:
        return self._file.failure

    def refresh(self, now: bool = False) -> None:
        if now or time.monotonic() >= self._store_at:
            self._store()
        if now or time.monotonic() >= self._analyse_at:
            self.analyse()

    def analyse(self) -> None:
        began = time.monotonic()
        if self.was_opened:
            self.reports = self._report_on_opened()
        else:
            # This thread waits, so that a parked loop stays parked, but it goes on storing.
            with ThreadPoolExecutor(1, "analysis") as pool:
                reports = pool.submit(self._report)
                while wait([reports], STORE_EVERY_S / 3).not_done:
                    self._collect()
                    if time.monotonic() >= self._store_at:
                        self._store()
            self.reports = reports.result()
        # A long run takes longer to analyse, so it is analysed less often.
        self._analyse_at = began + max(ANALYSE_EVERY_S, 10 * (time.monotonic() - began))

    def annotate(self, number: int, name: str, note: str) -> None:
        for run in self.recording.runs:
            if run.number == number and (run.name, run.note) != (name, note):
                run.name, run.note = name, note
                if known := self._summaries.get(number):
                    self._summaries[number] = dataclasses.replace(known, name=name, note=note)
                if self.was_opened and not self._has_changed:
                    self._file.path = None  # an opened file changes only when it is saved over
                self._has_changed = True
                self.refresh(now=True)

    def revise(self, number: int) -> None:
        """Takes in what has been learned of a run since it ended."""
        self._summaries = {key: each for key, each in self._summaries.items() if key < number}
        self.refresh(now=True)

    def withdraw_runs(self) -> None:
        """Goes on in the same file with no runs. Whoever is reading the old recording keeps it."""
        self.recording = dataclasses.replace(self.recording, runs=[], results=[])
        self.reports, self._summaries = (), {}
        self._file.start_again(self.recording)

    def save_as(self, path: Path) -> None:
        self._file.save_as(path)
        self._has_changed = True

    def close(self) -> None:
        if self.failure:
            self._store()
        self._file.close()

    def _report(self) -> tuple[RunReport, ...]:
        for run in self.recording.runs:
            known = self._summaries.get(run.number)
            if known is None or known.outcome == "measuring":
                self._summaries[run.number] = summarize(run)
        return tuple(report_runs(list(self._summaries.values()), self.reports))

    def _report_on_opened(self) -> tuple[RunReport, ...]:
        try:
            return checked_reports(self._report, self.path or "The recording")
        except Failure:
            self.recording, self._file.path, self._summaries = Recording(), None, {}
            raise

    def _store(self) -> None:
        if self._has_changed or not self.was_opened:
            self._file.store()
        is_stuck = self.failure is not None and not self._file.is_written
        self._store_at = time.monotonic() + (RETRY_AFTER_S if is_stuck else STORE_EVERY_S)
