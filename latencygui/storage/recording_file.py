"""The .latency file: SQLite with JSON and raw arrays. docs/formats.md describes it."""

from __future__ import annotations

import contextlib
import json
import sqlite3
import zlib
from pathlib import Path
from typing import Any

import numpy as np

from latencygui.records.errors import Failure
from latencygui.records.model import ModelInfo
from latencygui.records.observations import Observations
from latencygui.records.plain import from_plain, to_plain
from latencygui.records.recording import Conditions, Environment, Recording, Result, Run, Stretch
from latencygui.records.samples import SAMPLE
from latencygui.storage.atomic import cannot_write, replacing

FORMAT = 1
APPLICATION_ID = int.from_bytes(b"LTCY", "big")
SUFFIX = ".latency"
ROWS_PER_BATCH = 1 << 16

_SCHEMA = f"""
PRAGMA application_id = {APPLICATION_ID};
PRAGMA user_version = {FORMAT};
BEGIN;
CREATE TABLE facts (key TEXT PRIMARY KEY, json TEXT NOT NULL);
CREATE TABLE runs (
    number INTEGER PRIMARY KEY, conditions TEXT NOT NULL, outcome TEXT NOT NULL, wall_ms REAL,
    observations TEXT NOT NULL);
CREATE TABLE samples (
    run INTEGER, first INTEGER, crc32 INTEGER NOT NULL, data BLOB NOT NULL,
    PRIMARY KEY (run, first));
CREATE TABLE stretches (run INTEGER, first INTEGER, calls INTEGER, ms REAL, lag_ms REAL);
CREATE TABLE results (id INTEGER PRIMARY KEY, kind TEXT NOT NULL, json TEXT NOT NULL);
COMMIT;
"""


class RecordingWriter:
    """Keeps a file up to date with a growing recording. Use it from one thread."""

    def __init__(self, recording: Recording, path: Path) -> None:
        self.path = path
        self._recording = recording
        self._written: dict[int, tuple[int, int, str]] = {}  # samples, stretches, outcome
        self._results_written = 0
        with replacing(path) as draft, contextlib.closing(sqlite3.connect(draft)) as database:
            database.executescript(_SCHEMA)
            self._write(database)
        # No write-ahead log: the one file is then complete whenever it is copied.
        self._database = sqlite3.connect(path, timeout=1)

    def update(self) -> None:
        try:
            self._write(self._database)
        except sqlite3.Error as error:
            raise cannot_write(self.path, str(error)) from error

    def close(self) -> None:
        self._database.close()

    def _write(self, database: sqlite3.Connection) -> None:
        recording, written = self._recording, {}
        facts = {
            "created": recording.created,
            "model": recording.model and to_plain(recording.model),
            "environment": recording.environment and to_plain(recording.environment),
        }
        with database:
            database.executemany(
                "INSERT OR REPLACE INTO facts VALUES (?, ?)",
                [(key, json.dumps(value)) for key, value in facts.items()],
            )
            for run in recording.runs:
                written[run.number] = (len(run.samples), len(run.stretches), run.outcome)
                if written[run.number] != self._written.get(run.number):
                    self._write_run(database, run)
            database.executemany(
                "INSERT INTO results (kind, json) VALUES (?, ?)",
                [
                    (result.kind, json.dumps(to_plain(result)))
                    for result in recording.results[self._results_written :]
                ],
            )
        self._written, self._results_written = written, len(recording.results)

    def _write_run(self, database: sqlite3.Connection, run: Run) -> None:
        conditions, observations = (
            json.dumps(to_plain(p)) for p in (run.conditions, run.observations)
        )
        samples, stretches, _ = self._written.get(run.number, (0, 0, ""))
        database.execute(
            "INSERT OR REPLACE INTO runs VALUES (?, ?, ?, ?, ?)",
            (run.number, conditions, run.outcome, run.wall_ms, observations),
        )
        rows = run.samples.view()
        for first in range(samples, len(rows), ROWS_PER_BATCH):
            data = rows[first : first + ROWS_PER_BATCH].tobytes()
            database.execute(
                "INSERT INTO samples VALUES (?, ?, ?, ?)",
                (run.number, first, zlib.crc32(data), data),
            )
        database.executemany(
            "INSERT INTO stretches VALUES (?, ?, ?, ?, ?)",
            [(run.number, s.first, s.calls, s.ms, s.lag_ms) for s in run.stretches[stretches:]],
        )


def save_recording(recording: Recording, path: Path) -> None:
    RecordingWriter(recording, path).close()


def is_recording(path: Path) -> bool:
    """By content, or by name so that a damaged one is reported as such."""
    if path.suffix.lower() == SUFFIX:
        return True
    with contextlib.suppress(OSError, ValueError):
        if path.is_file():
            return _has_our_header(path)
    return False


def _has_our_header(path: Path) -> bool:
    with path.open("rb") as file:
        header = file.read(72)
    return header[:16] == b"SQLite format 3\0" and header[68:] == b"LTCY"


def load_recording(path: Path) -> Recording:
    try:
        if not _has_our_header(path):
            raise Failure(
                "unreadable",
                f"{path} is not a latencygui recording. Recordings come from Save or from --save.",
            )
        # A writer killed in a commit leaves a journal, which only a writer can roll back.
        mode = "rw" if Path(f"{path.resolve()}-journal").exists() else "ro"
        uri = f"{path.resolve().as_uri()}?mode={mode}"
        with contextlib.closing(sqlite3.connect(uri, uri=True)) as database:
            database.execute("BEGIN")  # one consistent view of a file that may be growing
            version = database.execute("PRAGMA user_version").fetchone()[0]
            if version > FORMAT:
                raise Failure(
                    "unreadable",
                    f"{path} has format {version}, and this version reads up to {FORMAT}. "
                    "Upgrade latencygui to open it.",
                )
            return _read(database)
    except OSError as error:
        text = f"Could not read {path}: {error.strerror}. Check its path and permissions."
        raise Failure("unreadable", text) from error
    except (sqlite3.Error, ValueError, TypeError, KeyError) as error:
        text = f"{path} is damaged ({error}). It was left as it is; copy it again from its source."
        raise Failure("unreadable", text) from error


def _read(database: sqlite3.Connection) -> Recording:
    facts: dict[str, Any] = {
        key: json.loads(text) for key, text in database.execute("SELECT key, json FROM facts")
    }
    runs = {}
    for number, conditions, outcome, wall_ms, observations in database.execute(
        "SELECT number, conditions, outcome, wall_ms, observations FROM runs ORDER BY number"
    ):
        run = runs[number] = Run(number, from_plain(Conditions, json.loads(conditions)))
        run.outcome = "interrupted" if outcome == "measuring" else str(outcome)
        run.observations = from_plain(Observations, json.loads(observations))
        run.wall_ms = None if wall_ms is None else float(wall_ms)
    for number, first, crc32, data in database.execute(
        "SELECT run, first, crc32, data FROM samples ORDER BY run, first"
    ):
        if zlib.crc32(data) != crc32 or first != len(runs[number].samples):
            raise ValueError(f"samples of run {number} are missing or altered")
        runs[number].samples.extend(np.frombuffer(data, SAMPLE))
    for number, first, calls, ms, lag_ms in database.execute(
        "SELECT run, first, calls, ms, lag_ms FROM stretches ORDER BY run, first"
    ):
        runs[number].stretches.append(Stretch(int(first), int(calls), float(ms), float(lag_ms)))
    return Recording(
        facts["environment"] and from_plain(Environment, facts["environment"]),
        facts["model"] and from_plain(ModelInfo, facts["model"]),
        list(runs.values()),
        str(facts["created"]),
        [
            from_plain(Result, json.loads(text))
            for (text,) in database.execute("SELECT json FROM results ORDER BY id")
        ],
    )
