"""Keeps a recording's reports and its file up to date, without spending long on either."""

from __future__ import annotations

import contextlib
import time
from pathlib import Path

from latencygui.analysis.report import RunReport, report_runs
from latencygui.analysis.summary import Summary, summarize
from latencygui.records.errors import Failure
from latencygui.records.recording import Recording
from latencygui.storage.recording_file import RecordingWriter
from latencygui.storage.unsaved import new_unsaved_path

ANALYSE_EVERY_S = 0.25
STORE_EVERY_S = 0.5


class Keeper:
    def __init__(self, recording: Recording, path: Path | None, keep_unsaved: bool) -> None:
        self.recording = recording
        self.path = path  # the file that the user chose
        self.was_opened = False
        self.reports: tuple[RunReport, ...] = ()
        self.failure: Failure | None = None
        self._keep_unsaved = keep_unsaved
        self._writer: RecordingWriter | None = None
        self._summaries: dict[int, Summary] = {}
        self._analyse_at = self._store_at = 0.0

    def refresh(self, now: bool = False) -> None:
        if now or time.monotonic() >= self._analyse_at:
            self.analyse()
        if now or time.monotonic() >= self._store_at:
            self._store()

    def analyse(self) -> None:
        began = time.monotonic()
        for run in self.recording.runs:
            known = self._summaries.get(run.number)
            if known is None or known.outcome == "measuring":
                self._summaries[run.number] = summarize(run)
        self.reports = tuple(report_runs(list(self._summaries.values())))
        # A long run takes longer to analyse, so it is analysed less often.
        self._analyse_at = began + max(ANALYSE_EVERY_S, 10 * (time.monotonic() - began))

    def annotate(self, number: int, name: str, note: str) -> None:
        for run in self.recording.runs:
            if run.number == number:
                run.name, run.note = name, note
                self._summaries.pop(number, None)
        self.refresh(now=True)

    def save_as(self, path: Path) -> None:
        """From now on the recording goes to `path`."""
        old = self._writer
        if old and not self.failure and path.exists() and old.path.resolve() == path.resolve():
            old.update()
        else:
            self._writer = RecordingWriter(self.recording, path)
            if old:
                old.close()
                if self.path is None and old.path.resolve() != path.resolve():
                    with contextlib.suppress(OSError):
                        old.path.unlink()
        self.path, self.failure = path, None

    def close(self) -> None:
        if self._writer:
            self._writer.close()

    def _store(self) -> None:
        self._store_at = time.monotonic() + STORE_EVERY_S
        try:
            if self._writer:
                self._writer.update()
            # Not before the first sample, so that a model that fails replaces no older file.
            elif not self.recording.is_empty and (self.path or self._keep_unsaved):
                self._writer = RecordingWriter(self.recording, self.path or new_unsaved_path())
            self.failure = None
        except Failure as failure:  # the samples stay in memory, and can still be exported
            self.failure = self.failure or failure
