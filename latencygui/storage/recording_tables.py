"""Reads the tables of a .latency file, which may come from anyone. Faults raise."""

import functools
import json
import sqlite3
import zlib
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from latencygui.records.model import ModelInfo
from latencygui.records.observations import Observations
from latencygui.records.plain import from_plain
from latencygui.records.recording import Conditions, Environment, Recording, Result, Run, Stretch
from latencygui.records.samples import SAMPLE, GrowingArray

TABLES = ("facts", "runs", "samples", "stretches", "results")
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
_LONGEST_MS = 1e12  # 30 years; it also keeps out NaN and the infinities


def read_tables(database: sqlite3.Connection, path: Path) -> Recording:
    database.execute("PRAGMA trusted_schema = OFF")
    database.execute("PRAGMA cell_size_check = ON")
    database.execute("BEGIN")  # one consistent view of a file that may be growing
    _check_tables(database)
    facts = {key: json.loads(text) for key, text in _rows(database, "facts", "key, json", "key")}
    runs = _read_runs(database)
    _read_samples(database, runs, path.stat().st_size)
    for number, *values in _rows(
        database, "stretches", "run, first, calls, ms, lag_ms", "run, first"
    ):
        names = ("first", "calls", "ms", "lag_ms")
        stretch = from_plain(Stretch, dict(zip(names, values, strict=True)))
        if not all(
            0 <= value < _LONGEST_MS for value in (stretch.first, stretch.calls, stretch.ms)
        ):
            raise ValueError(f"run {number} has impossible times")
        runs[number].stretches.append(stretch)
    for number, words in _typed(facts.get("annotations", {}), dict).items():
        run = runs[int(number)]
        run.name, run.note = _typed(words["name"], str), _typed(words["note"], str)
    model = None if facts["model"] is None else from_plain(ModelInfo, facts["model"])
    return Recording(
        None if facts["environment"] is None else from_plain(Environment, facts["environment"]),
        model or next((run.conditions.model for run in runs.values()), None),
        list(runs.values()),
        _typed(facts["created"], str),
        [
            from_plain(Result, json.loads(text))
            for _, _, text in _rows(database, "results", "id, kind, json", "id")
        ],
    )


def row_crc(values: Sequence[object]) -> int:
    """SQLite keeps no checksums, and would hand over a flipped digit as a wrong figure."""
    # Numbers as doubles, with one zero: a column may turn 2 into 2.0, or -0.0 into 0.
    plain = [value + 0.0 if isinstance(value, int | float) else value for value in values]
    return zlib.crc32(json.dumps(plain).encode())


def _rows(
    database: sqlite3.Connection, table: str, columns: str, order: str
) -> Iterator[list[Any]]:
    has_crc = any(row[1] == "crc32" for row in database.execute(f"PRAGMA table_info({table})"))
    query = f"SELECT {columns}, {'crc32' if has_crc else 'NULL'} FROM {table} ORDER BY {order}"
    for *values, crc32 in database.execute(query):
        if crc32 is not None and crc32 != row_crc(values):
            raise ValueError(f"its {table} were altered")
        yield values


def _check_tables(database: sqlite3.Connection) -> None:
    """A view, a virtual table or a computed column would run the file's SQL, perhaps for ever."""
    made_by = dict(database.execute("SELECT name, sql FROM sqlite_master WHERE type = 'table'"))
    for table in TABLES:
        is_plain = str(made_by.get(table)).startswith("CREATE TABLE ") and not any(
            is_computed for *_, is_computed in database.execute(f"PRAGMA table_xinfo({table})")
        )
        if not is_plain:
            raise ValueError(f"it has no plain table of {table}")


def _read_runs(database: sqlite3.Connection) -> dict[int, Run]:
    runs: dict[int, Run] = {}
    parse = functools.cache(_conditions)  # most runs repeat another's
    for number, conditions, outcome, wall_ms, observations in _rows(
        database, "runs", "number, conditions, outcome, wall_ms, observations", "number"
    ):
        if _typed(number, int) != len(runs) + 1:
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


def _conditions(text: str) -> Conditions:
    values = json.loads(text)
    conditions = from_plain(Conditions, values)
    for part, keys in _REQUIRED.items():
        for key in keys:
            if key not in values[part]:
                raise KeyError(key)
    for reason in conditions.device.inert.values():
        _typed(reason, str)
    return conditions


def _read_samples(database: sqlite3.Connection, runs: dict[int, Run], file_bytes: int) -> None:
    # Sizes from the table and rows through its index, so that each is a check on the other.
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


def _typed(value: Any, kind: type) -> Any:
    if not isinstance(value, kind):
        raise TypeError(f"expected {kind.__name__}, found {type(value).__name__}")
    return value
