"""Writes and reads the tables of a .latency file. A file may come from anyone, so faults raise."""

import functools
import json
import sqlite3
import zlib
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from latencygui.records.model import ModelInfo
from latencygui.records.observations import Observations
from latencygui.records.plain import from_plain, to_plain
from latencygui.records.recording import Conditions, Environment, Recording, Result, Run, Stretch
from latencygui.records.samples import SAMPLE, GrowingArray
from latencygui.storage.privacy import shareable

SCHEMA = """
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
_TABLES = ("facts", "runs", "samples", "stretches", "results")
_ROWS_PER_BATCH = 1 << 16
# Every file has these, and a default in their place could give a wrong figure. Any other key may
# be absent: a field that is added to a record must default to what held before it existed.
_REQUIRED = {
    "settings": (
        *("synchronize", "cuda_events", "cudnn_benchmark", "empty_cache", "read_output"),
        *("feedback", "idle_ms", "vary_shapes", "grad"),
    ),
    "device": ("queues_work", "emulated", "inert"),
}
_OUTCOMES = ("finished", "stopped", "failed", "interrupted")
_LONGEST_MS = 1e12  # This is 30 years. The bound also keeps out NaN and the infinities.


@dataclass(frozen=True)
class Written:
    """Notes how much of a recording its file holds."""

    facts: dict[str, object]
    runs: dict[int, tuple[int, int, str]]  # Each has its samples, its stretches and its outcome.
    results: int


def write_tables(database: sqlite3.Connection, recording: Recording, before: Written) -> Written:
    """Adds, in one commit, whatever the recording has gained since `before`."""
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
    runs = {}
    with database:
        if facts != before.facts:
            for key, value in facts.items():
                _put(database, "facts", key, _to_json(value))
        for run in recording.runs:
            runs[run.number] = (len(run.samples), len(run.stretches), run.outcome)
            if runs[run.number] != before.runs.get(run.number):
                _write_run(database, run, before)
        for number, result in enumerate(recording.results[before.results :], before.results + 1):
            _put(database, "results", number, result.kind, _to_json(result))
    return Written(facts, runs, len(recording.results))


def _write_run(database: sqlite3.Connection, run: Run, before: Written) -> None:
    conditions, observations = _to_json(run.conditions), _to_json(run.observations)
    samples, stretches, _ = before.runs.get(run.number, (0, 0, ""))
    _put(database, "runs", run.number, conditions, run.outcome, run.wall_ms, observations)
    rows = run.samples.view()
    for first in range(samples, len(rows), _ROWS_PER_BATCH):
        data = rows[first : first + _ROWS_PER_BATCH].tobytes()
        values = (run.number, first, zlib.crc32(data), data)
        database.execute("INSERT INTO samples VALUES (?, ?, ?, ?)", values)
    for each in run.stretches[stretches:]:
        _put(database, "stretches", run.number, each.first, each.calls, each.ms, each.lag_ms)


def _to_json(value: object) -> str:
    return json.dumps(shareable(value), default=to_plain)


def _put(database: sqlite3.Connection, table: str, *values: object) -> None:
    row = (*values, _row_crc(values))
    database.execute(f"INSERT OR REPLACE INTO {table} VALUES ({', '.join('?' * len(row))})", row)


def read_tables(database: sqlite3.Connection, path: Path) -> Recording:
    database.execute("PRAGMA trusted_schema = OFF")
    database.execute("PRAGMA cell_size_check = ON")
    database.execute("BEGIN")  # This gives one consistent view of a file that may be growing.
    _check_tables(database)
    facts = {key: json.loads(text) for key, text in _rows(database, "facts", "key, json", "key")}
    runs = _read_runs(database)
    _read_samples(database, runs, path.stat().st_size)
    _read_stretches(database, runs)
    for number, words in _expect(facts.get("annotations", {}), dict).items():
        run = runs[int(number)]
        run.name, run.note = _expect(words["name"], str), _expect(words["note"], str)
    model = None if facts["model"] is None else from_plain(ModelInfo, facts["model"])
    model = model or next((run.conditions.model for run in runs.values()), None)
    software = facts["environment"]
    environment = None if software is None else from_plain(Environment, software)
    created = _expect(facts["created"], str)
    stored = _rows(database, "results", "id, kind, json", "id")
    results = [from_plain(Result, json.loads(text)) for _, _, text in stored]
    return Recording(environment, model, list(runs.values()), created, results)


def _row_crc(values: Sequence[object]) -> int:
    """Checksums a row, since SQLite would hand over a flipped digit as a wrong figure."""
    # Numbers count as doubles, with one zero: a column may turn 2 into 2.0, or -0.0 into 0.
    plain = [value + 0.0 if isinstance(value, int | float) else value for value in values]
    return zlib.crc32(json.dumps(plain).encode())


def _rows(
    database: sqlite3.Connection, table: str, columns: str, order: str
) -> Iterator[list[Any]]:
    has_crc = any(row[1] == "crc32" for row in database.execute(f"PRAGMA table_info({table})"))
    query = f"SELECT {columns}, {'crc32' if has_crc else 'NULL'} FROM {table} ORDER BY {order}"
    for *values, crc32 in database.execute(query):
        if crc32 is not None and crc32 != _row_crc(values):
            raise ValueError(f"its {table} were altered")
        yield values


def _check_tables(database: sqlite3.Connection) -> None:
    """Refuses views, virtual tables and computed columns, whose SQL could run for ever."""
    made_by = dict(database.execute("SELECT name, sql FROM sqlite_master WHERE type = 'table'"))
    for table in _TABLES:
        is_plain = str(made_by.get(table)).startswith("CREATE TABLE ") and not any(
            is_computed for *_, is_computed in database.execute(f"PRAGMA table_xinfo({table})")
        )
        if not is_plain:
            raise ValueError(f"it has no plain table of {table}")


def _read_runs(database: sqlite3.Connection) -> dict[int, Run]:
    runs: dict[int, Run] = {}
    parse = functools.cache(_parse_conditions)  # Most runs repeat another's conditions.
    for number, conditions, outcome, wall_ms, observations in _rows(
        database, "runs", "number, conditions, outcome, wall_ms, observations", "number"
    ):
        if _expect(number, int) != len(runs) + 1:
            raise ValueError(f"run {len(runs) + 1} is missing")
        if wall_ms is not None and not 0 <= wall_ms < _LONGEST_MS:
            raise ValueError(f"run {number} has an impossible length")
        runs[number] = Run(
            number,
            parse(conditions),
            observations=from_plain(Observations, json.loads(observations)),
            outcome=outcome if outcome in _OUTCOMES else "interrupted",
            wall_ms=wall_ms,
        )
    return runs


def _parse_conditions(text: str) -> Conditions:
    values = json.loads(text)
    conditions = from_plain(Conditions, values)
    for part, keys in _REQUIRED.items():
        for key in keys:
            if key not in values[part]:
                raise KeyError(key)
    return conditions


def _read_stretches(database: sqlite3.Connection, runs: dict[int, Run]) -> None:
    names = ("first", "calls", "ms", "lag_ms")
    for number, *values in _rows(database, "stretches", f"run, {', '.join(names)}", "run, first"):
        stretch = from_plain(Stretch, dict(zip(names, values, strict=True)))
        if not all(0 <= each < _LONGEST_MS for each in (stretch.first, stretch.calls, stretch.ms)):
            raise ValueError(f"run {number} has impossible times")
        runs[number].stretches.append(stretch)


def _read_samples(database: sqlite3.Connection, runs: dict[int, Run], file_bytes: int) -> None:
    # Sizes come from the table and rows through its index, so each is a check on the other.
    sizes: Counter[int] = Counter()
    for number, size in database.execute("SELECT run, length(data) FROM samples NOT INDEXED"):
        sizes[number] += size
    if sum(sizes.values()) > file_bytes or not sizes.keys() <= runs.keys():
        raise ValueError("it lists samples that it cannot hold")
    for number, run in runs.items():
        count = sizes[number] // SAMPLE.itemsize
        run.samples = GrowingArray(SAMPLE, count)
        for first, crc32, data in database.execute(
            "SELECT first, crc32, data FROM samples WHERE run = ? ORDER BY first", (number,)
        ):
            if zlib.crc32(data) != crc32 or first != len(run.samples):
                raise ValueError(f"samples of run {number} are missing or altered")
            rows = np.frombuffer(data, SAMPLE)
            if not _are_possible(rows):
                raise ValueError(f"run {number} has impossible times")
            run.samples.extend(rows)
        if len(run.samples) != count:
            raise ValueError(f"samples of run {number} are missing or altered")


def _are_possible(rows: np.ndarray) -> bool:
    spans = (rows[name] for name in ("call_ms", "wait_ms", "after_ms"))
    return bool(
        all(((each >= 0) & (each < _LONGEST_MS)).all() for each in spans)
        and (np.abs(rows["start_ms"]) < _LONGEST_MS).all()
        and not (np.abs(rows["event_ms"]) >= _LONGEST_MS).any()
    )


def _expect(value: Any, kind: type) -> Any:
    if not isinstance(value, kind):
        raise TypeError(f"expected {kind.__name__}, found {type(value).__name__}")
    return value
