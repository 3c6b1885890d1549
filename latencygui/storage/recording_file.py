"""The .latency file: SQLite with JSON and raw arrays. docs/recordings.md describes it."""

import contextlib
import json
import os
import re
import shutil
import sqlite3
import tempfile
import zlib
from pathlib import Path
from typing import NamedTuple
from urllib.parse import quote

from latencygui.records.errors import Failure
from latencygui.records.plain import to_plain
from latencygui.records.recording import Recording, Run
from latencygui.storage.atomic import cannot_write, replacing, typed_path
from latencygui.storage.claims import Claim
from latencygui.storage.file_kinds import RECORDING
from latencygui.storage.privacy import shareable
from latencygui.storage.recording_tables import read_tables, row_crc

# Raise it for any change that an older reader would misread, and add a sample to tests/data.
FORMAT = 1
APPLICATION_ID = int.from_bytes(b"LTCY", "big")
SUFFIX = ".latency"
ROWS_PER_BATCH = 1 << 16
_TOO_LARGE = (OverflowError, RecursionError, MemoryError)

_SCHEMA = f"""
PRAGMA application_id = {APPLICATION_ID};
PRAGMA user_version = {FORMAT};
BEGIN;
CREATE TABLE facts (key TEXT PRIMARY KEY, json TEXT NOT NULL, crc32 INTEGER);
CREATE TABLE runs (
    number INTEGER PRIMARY KEY, conditions TEXT NOT NULL, outcome TEXT NOT NULL, wall_ms REAL,
    observations TEXT NOT NULL, crc32 INTEGER);
CREATE TABLE samples (
    run INTEGER, first INTEGER, crc32 INTEGER NOT NULL, data BLOB NOT NULL,
    PRIMARY KEY (run, first));
CREATE TABLE stretches (
    run INTEGER, first INTEGER, calls INTEGER, ms REAL, lag_ms REAL, crc32 INTEGER);
CREATE TABLE results (
    id INTEGER PRIMARY KEY, kind TEXT NOT NULL, json TEXT NOT NULL, crc32 INTEGER);
COMMIT;
"""


class _Written(NamedTuple):
    facts: dict[str, object]
    runs: dict[int, tuple[int, int, str]]  # Each has its samples, its stretches and its outcome.
    results: int


class RecordingWriter:
    """Keeps a file up to date with a growing recording. Use it from one thread."""

    def __init__(self, recording: Recording, path: Path) -> None:
        self.path = path
        self._recording = recording
        self._written = self._write_whole()
        self._connect()

    def rewrite(self) -> None:
        """Replace the file with a new one. If that fails, go on writing to the old one."""
        self.close()  # Windows cannot replace a file that is open.
        try:
            self._written = self._write_whole()
        finally:
            self._connect()

    def update(self) -> None:
        try:
            self._written = self._write(self._database, self._written)
        except sqlite3.Error as error:
            raise cannot_write(self.path, str(error)) from error

    def close(self) -> None:
        self._database.close()

    def _connect(self) -> None:
        try:
            # No write-ahead log: the one file is then complete whenever it is copied.
            self._database = sqlite3.connect(_uri(self.path, "rw"), timeout=1, uri=True)
        except (OSError, sqlite3.Error) as error:
            raise cannot_write(self.path, str(error)) from error

    def _write_whole(self) -> _Written:
        with (
            replacing(self.path, RECORDING) as draft,
            contextlib.closing(sqlite3.connect(draft)) as database,
        ):
            database.executescript(_SCHEMA)
            written = self._write(database, _Written({}, {}, 0))
        try:
            _journal(self.path).unlink(missing_ok=True)  # It would be played into the new file.
        except OSError as error:
            raise cannot_write(self.path, str(error)) from error
        return written

    def _write(self, database: sqlite3.Connection, before: _Written) -> _Written:
        recording, written = self._recording, {}
        facts: dict[str, object] = {
            "created": recording.created,
            "model": recording.model,
            "environment": recording.environment,
            "annotations": {
                run.number: {"name": run.name, "note": run.note}
                for run in recording.runs
                if run.name or run.note
            },
        }
        with database:
            if facts != before.facts:
                for key, value in facts.items():
                    _put(database, "facts", key, _to_json(value))
            for run in recording.runs:
                written[run.number] = (len(run.samples), len(run.stretches), run.outcome)
                if written[run.number] != before.runs.get(run.number):
                    self._write_run(database, run, before)
            for number, result in enumerate(recording.results, 1):
                if number > before.results:
                    _put(database, "results", number, result.kind, _to_json(result))
        return _Written(facts, written, len(recording.results))

    def _write_run(self, database: sqlite3.Connection, run: Run, before: _Written) -> None:
        conditions, observations = _to_json(run.conditions), _to_json(run.observations)
        samples, stretches, _ = before.runs.get(run.number, (0, 0, ""))
        _put(database, "runs", run.number, conditions, run.outcome, run.wall_ms, observations)
        rows = run.samples.view()
        for first in range(samples, len(rows), ROWS_PER_BATCH):
            data = rows[first : first + ROWS_PER_BATCH].tobytes()
            database.execute(
                "INSERT INTO samples VALUES (?, ?, ?, ?)",
                (run.number, first, zlib.crc32(data), data),
            )
        for each in run.stretches[stretches:]:
            _put(database, "stretches", run.number, each.first, each.calls, each.ms, each.lag_ms)


def _to_json(value: object) -> str:
    return json.dumps(shareable(value), default=to_plain)


def _put(database: sqlite3.Connection, table: str, *values: object) -> None:
    places = ", ".join("?" * (len(values) + 1))
    database.execute(
        f"INSERT OR REPLACE INTO {table} VALUES ({places})", (*values, row_crc(values))
    )


def save_recording(recording: Recording, path: Path) -> None:
    path = typed_path(path)
    with Claim(path):
        RecordingWriter(recording, path).close()


def is_recording(path: Path) -> bool:
    """By content, or by name so that a damaged one is reported as such."""
    if path.suffix.lower() == SUFFIX:
        return True
    with contextlib.suppress(OSError, ValueError):
        if path.is_file():
            return _format_of(path) is not None
    return False


def load_recording(path: Path) -> Recording:
    try:
        version = _format_of(path)
        if version is None:
            raise Failure(
                "unreadable",
                f"{path} is not a latencygui recording. Recordings come from Save or from --save.",
            )
        if version > FORMAT:
            raise Failure(
                "unreadable",
                f"{path} has format {version}, and this version reads up to {FORMAT}. "
                "Upgrade latencygui to open it.",
            )
        if version < 1:
            raise damaged(path, f"there is no format {version}")
        try:
            return _read(path, "ro")
        except sqlite3.OperationalError as error:
            if "locked" in str(error):
                text = f"Another program has locked {path}. Try again when it has finished."
                raise Failure("unreadable", text) from error
            if not _journal(path).is_file():
                raise
            return _read_interrupted(path)
    except OSError as error:
        text = f"Could not read {path}: {error.strerror}. Check its path and permissions."
        raise Failure("unreadable", text) from error
    except (sqlite3.Error, ValueError, TypeError, LookupError, *_TOO_LARGE) as error:
        cause = f"{error} is missing" if isinstance(error, KeyError) else str(error)
        raise damaged(path, cause) from error


def damaged(path: Path | str, cause: str) -> Failure:
    text = (
        f"{path} is damaged ({cause[:200]}). It was left as it is; copy it again from its source."
    )
    return Failure("unreadable", text)


def _format_of(path: Path) -> int | None:
    """From the header, so that SQLite never touches a file that is not ours to read."""
    if path.exists() and not path.is_file():  # opening a pipe would wait for ever
        return None
    with path.open("rb") as file:
        header = file.read(72)
    if not re.match(RECORDING.start, header, re.DOTALL):
        return None
    return int.from_bytes(header[60:64], "big", signed=True)


def _journal(path: Path) -> Path:
    return Path(f"{path.resolve()}-journal")


def _uri(path: Path, mode: str) -> str:
    """Escape the slashes too, or SQLite would refuse a network share's server as a host."""
    return f"file:{quote(os.fsencode(path.resolve().as_posix()), safe='')}?mode={mode}"


def _read(path: Path, mode: str) -> Recording:
    with contextlib.closing(sqlite3.connect(_uri(path, mode), uri=True)) as database:
        return read_tables(database, path)


def _read_interrupted(path: Path) -> Recording:
    """A writer that was killed in a commit leaves a journal, and rolling it back is a write."""
    with tempfile.TemporaryDirectory() as folder:
        copy = Path(folder) / f"copy{SUFFIX}"
        shutil.copyfile(path, copy)
        shutil.copyfile(_journal(path), _journal(copy))
        recording = _read(copy, "rw")
    with contextlib.suppress(sqlite3.Error):  # it is sound: mend it, so that it can travel alone
        _read(path, "rw")
    return recording
