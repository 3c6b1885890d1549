"""Writes and reads the tables of a .latency file. A file may come from anyone, so faults raise."""

import functools
import json
import sqlite3
import zlib
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from latencygui.records.model import ModelInfo
from latencygui.records.observations import Observations
from latencygui.records.plain import from_plain, to_plain
from latencygui.records.recording import (
    Conditions,
    Environment,
    Recording,
    Result,
    Run,
    SpanName,
    Stretch,
)
from latencygui.records.samples import (
    LONGEST_MS,
    SAMPLE,
    SPAN,
    GrowingArray,
    are_possible,
    are_possible_spans,
)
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
CREATE TABLE spans (
    run INTEGER, first INTEGER, crc32 INTEGER NOT NULL, data BLOB NOT NULL,
    PRIMARY KEY (run, first));
CREATE TABLE span_names (run INTEGER, number INTEGER, name TEXT, parent INTEGER, crc32 INTEGER);
COMMIT;
"""
_TABLES = ("facts", "runs", "samples", "stretches", "results")
_SPAN_TABLES = ("spans", "span_names")  # A file has both or neither.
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


class _RunSize(NamedTuple):
    samples: int = 0
    stretches: int = 0
    spans: int = 0
    span_names: int = 0
    outcome: str = ""
    profiled_busy_ms: float | None = None  # It arrives after the run has ended.


@dataclass(frozen=True)
class Written:
    """Notes how much of a recording its file holds."""

    facts: dict[str, object]
    runs: dict[int, _RunSize]
    results: list[Result]  # The last may be replaced while its probe runs.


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
            runs[run.number] = _RunSize(
                len(run.samples),
                len(run.stretches),
                len(run.spans),
                len(run.span_names),
                run.outcome,
                run.observations.profiled_busy_ms,
            )
            if runs[run.number] != before.runs.get(run.number):
                _write_run(database, run, before.runs.get(run.number, _RunSize()))
        for index, result in enumerate(recording.results):
            if result not in before.results[index : index + 1]:
                _put(database, "results", index + 1, result.kind, _to_json(result))
    return Written(facts, runs, list(recording.results))


def _write_run(database: sqlite3.Connection, run: Run, before: _RunSize) -> None:
    conditions, observations = _to_json(run.conditions), _to_json(run.observations)
    _put(database, "runs", run.number, conditions, run.outcome, run.wall_ms, observations)
    for table, rows, written in (
        ("samples", run.samples.view(), before.samples),
        ("spans", run.spans.view(), before.spans),
    ):
        for first in range(written, len(rows), _ROWS_PER_BATCH):
            data = rows[first : first + _ROWS_PER_BATCH].tobytes()
            values = (run.number, first, zlib.crc32(data), data)
            database.execute(f"INSERT INTO {table} VALUES (?, ?, ?, ?)", values)
    for number, span in enumerate(run.span_names[before.span_names :], before.span_names):
        _put(database, "span_names", run.number, number, shareable(span.name), span.parent)
    for each in run.stretches[before.stretches :]:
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
    tables = _check_tables(database)
    facts = {key: json.loads(text) for key, text in _rows(database, "facts", "key, json", "key")}
    runs = _read_runs(database)
    for run, rows in _read_rows(database, "samples", SAMPLE, runs, path.stat().st_size):
        if not are_possible(rows.view()):
            raise ValueError(f"run {run.number} has impossible times")
        run.samples = rows
    if "spans" in tables:
        _read_spans(database, runs, path.stat().st_size)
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
    results = [
        replace(each, outcome="interrupted") if each.outcome == "measuring" else each
        for each in results
    ]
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


def _check_tables(database: sqlite3.Connection) -> tuple[str, ...]:
    """Refuses views, virtual tables and computed columns, whose SQL could run for ever."""
    made_by = dict(database.execute("SELECT name, sql FROM sqlite_master WHERE type = 'table'"))
    tables = _TABLES + (_SPAN_TABLES if made_by.keys() & _SPAN_TABLES else ())
    for table in tables:
        is_plain = str(made_by.get(table)).startswith("CREATE TABLE ") and not any(
            is_computed for *_, is_computed in database.execute(f"PRAGMA table_xinfo({table})")
        )
        if not is_plain:
            raise ValueError(f"it has no plain table of {table}")
    return tables


def _read_runs(database: sqlite3.Connection) -> dict[int, Run]:
    runs: dict[int, Run] = {}
    parse = functools.cache(_parse_conditions)  # Most runs repeat another's conditions.
    for number, conditions, outcome, wall_ms, observations in _rows(
        database, "runs", "number, conditions, outcome, wall_ms, observations", "number"
    ):
        if _expect(number, int) != len(runs) + 1:
            raise ValueError(f"run {len(runs) + 1} is missing")
        if wall_ms is not None and not 0 <= wall_ms < LONGEST_MS:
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
        if not all(0 <= each < LONGEST_MS for each in (stretch.first, stretch.calls, stretch.ms)):
            raise ValueError(f"run {number} has impossible times")
        runs[number].stretches.append(stretch)


def _read_rows(
    database: sqlite3.Connection, table: str, layout: Any, runs: dict[int, Run], file_bytes: int
) -> Iterator[tuple[Run, GrowingArray]]:
    """Gives each run with its samples, or with its spans."""
    # Sizes come from the table and rows through its index, so each is a check on the other.
    sizes: Counter[int] = Counter()
    for number, size in database.execute(f"SELECT run, length(data) FROM {table} NOT INDEXED"):
        sizes[number] += size
    if sum(sizes.values()) > file_bytes or not sizes.keys() <= runs.keys():
        raise ValueError(f"it lists {table} that it cannot hold")
    for number, run in runs.items():
        count = sizes[number] // layout.itemsize
        rows = GrowingArray(layout, count)
        for first, crc32, data in database.execute(
            f"SELECT first, crc32, data FROM {table} WHERE run = ? ORDER BY first", (number,)
        ):
            if zlib.crc32(data) != crc32 or first != len(rows):
                raise ValueError(f"{table} of run {number} are missing or altered")
            rows.extend(np.frombuffer(data, layout))
        if len(rows) != count:
            raise ValueError(f"{table} of run {number} are missing or altered")
        yield run, rows


def _read_spans(database: sqlite3.Connection, runs: dict[int, Run], file_bytes: int) -> None:
    columns = "run, number, name, parent"
    for owner, number, name, parent in _rows(database, "span_names", columns, "run, number"):
        names = runs[owner].span_names
        if number != len(names) or not (parent is None or 0 <= _expect(parent, int) < number):
            raise ValueError(f"the spans of run {owner} are out of order")
        names.append(SpanName(_expect(name, str), parent))
    for run, spans in _read_rows(database, "spans", SPAN, runs, file_bytes):
        run.spans = spans
        names_and_samples = len(run.span_names), len(run.samples)
        if len(spans) and not are_possible_spans(spans.view(), *names_and_samples):
            raise ValueError(f"run {run.number} has impossible spans")


def _expect(value: Any, kind: type) -> Any:
    if not isinstance(value, kind):
        raise TypeError(f"expected {kind.__name__}, found {type(value).__name__}")
    return value
