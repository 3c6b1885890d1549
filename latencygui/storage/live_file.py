"""Chooses the one file that a growing recording goes to: the user's, or else an unsaved one."""

import contextlib
import os
from pathlib import Path

from latencygui.records.errors import Failure
from latencygui.records.folders import resource
from latencygui.records.recording import Recording
from latencygui.storage.atomic import cannot_write
from latencygui.storage.claims import CLAIMED
from latencygui.storage.recording_file import RecordingWriter
from latencygui.storage.unsaved import new_unsaved_path

_BEING_READ = "database is locked"  # SQLite says so while a reader has the file, which passes.


def is_shipped(path: Path) -> bool:
    """Tells whether a path lies among the program's own resources."""
    return Path(os.path.realpath(path)).is_relative_to(os.path.realpath(resource("")))


class LiveFile:
    def __init__(self, recording: Recording, path: Path | None, keep_unsaved: bool) -> None:
        self.path = path  # the file that the user chose
        self.failure: Failure | None = None  # The samples stay in memory, and can be exported.
        self._recording = recording
        self._keep_unsaved = keep_unsaved
        self._writer: RecordingWriter | None = None
        self._given_up: Failure | None = None  # why the user's file is no longer written
        self._is_behind = False

    @property
    def is_written(self) -> bool:
        """Tells whether the last write succeeded, even if not in the user's file."""
        return self._writer is not None and not self._is_behind

    def store(self) -> None:
        try:
            if self._writer:
                self._writer.update()
            # We wait for the first sample, so that a model that fails replaces no older file.
            elif not self._recording.is_empty and (self.path or self._keep_unsaved):
                self._move_to(self.path or self._new_unsaved_path())
            self.failure, self._is_behind = self._given_up, False
        except Failure as failure:
            self.failure, self._is_behind = self.failure or failure, True
            if self.path and failure.facts.get("cause") != _BEING_READ:
                self._give_up_on_path(failure)

    def start_again(self, recording: Recording) -> None:
        self._recording = recording
        if self._writer:
            self._writer.start_again(recording)

    def save_as(self, path: Path) -> None:
        """Writes the recording to `path`, now and from now on."""
        if is_shipped(path):
            raise cannot_write(path, "that folder is part of latencygui")
        unsaved = self._writer.claim.path if self._writer and self.path is None else None
        self._move_to(path)
        if unsaved and unsaved != Path(os.path.realpath(path)):
            with contextlib.suppress(OSError):
                unsaved.unlink()
        self.path, self.failure, self._given_up = path, None, None

    def close(self) -> None:
        if self._writer:
            self._writer.close()
        self._writer = None

    def _give_up_on_path(self, failure: Failure) -> None:
        if self._keep_unsaved:
            with contextlib.suppress(Failure):
                self._move_to(self._new_unsaved_path())
                self.path = None
        if failure.facts.get("cause") == CLAIMED:  # A later try would replace the other's work.
            self.path = None
        if self.path is None:
            self.failure = self._given_up = failure

    def _move_to(self, path: Path) -> None:
        """Switches to another file. If that fails, the old one stays in use."""
        if self._writer and self._writer.claim.path == Path(os.path.realpath(path)):
            self._writer.rewrite()
        else:
            writer = RecordingWriter(self._recording, path)
            self.close()
            self._writer = writer
            if self._keep_unsaved:
                writer.claim.leave_note()
        self._is_behind = False

    def _new_unsaved_path(self) -> Path:
        model = self._recording.model
        return new_unsaved_path(model.name if model else "")
