"""Recordings that release 0.1.0 wrote, read once with sqlite3 alone and once by `report`.

Never write these files again. Between them they hold every kind of result, and every outcome that
a command can leave.
"""

import contextlib
import csv
import json
import sqlite3
import struct

import pytest
from conftest import ROOT

DATA = ROOT / "tests" / "data"
# The true cost of each run in ms, and the kinds of result.
RELEASED = {
    "format-1.latency": ([15.43, 15.38], "coldstart"),
    "format-1-results.latency": ([1.086], "layers coldstart compare sweep tune audit"),
    "format-1-outcomes.latency": (
        [0.1651, 0.2002, 2.111],
        "layers coldstart compare compare sweep sweep tune audit",
    ),
    "format-1-watch.latency": ([17.82], "watch"),
}


def stored(path, query):
    with contextlib.closing(sqlite3.connect(f"{path.as_uri()}?immutable=1", uri=True)) as database:
        return [row[0] for row in database.execute(query)]


def lost(old, new, place=""):
    """The places of the values in `old` that `new` lacks or has changed."""
    if isinstance(old, dict) and isinstance(new, dict):
        return [at for key in old for at in lost(old[key], new.get(key, ...), f"{place}.{key}")]
    if isinstance(old, list) and isinstance(new, list) and len(old) == len(new):
        return [at for pair in zip(old, new, strict=True) for at in lost(*pair, place)]
    return [] if old == new else [place]


@pytest.mark.parametrize("name", RELEASED)
def test_it_opens_whole(name, command, tmp_path):
    path, table, (costs, kinds) = DATA / name, tmp_path / "calls.csv", RELEASED[name]
    before = path.read_bytes()
    done = command("report", path, "--json", "--csv", table, "--html", tmp_path / "a.html")
    assert done.returncode == 0, done.stderr
    runs, results = done.document["runs"], done.document["results"]
    assert [run["latency_ms"]["median"] for run in runs] == pytest.approx(costs, rel=0.01)
    assert [run["outcome"] for run in runs] == stored(path, "SELECT outcome FROM runs")
    assert [result["kind"] for result in results] == kinds.split()
    documents = map(json.loads, stored(path, "SELECT json FROM results"))
    assert lost([each["data"] for each in documents], results) == []

    rows = b"".join(stored(path, "SELECT data FROM samples ORDER BY run, first"))
    with table.open(newline="", encoding="utf-8") as file:
        exported = [float(row["call_ms"]) for row in csv.DictReader(file)]
    calls_ms = [row[1] for row in struct.iter_unpack("<dffffiI", rows)]
    assert exported == pytest.approx(calls_ms, abs=1e-4)
    assert "is damaged" not in command("report", path).stdout and path.read_bytes() == before


def test_a_watch_keeps_each_statement_of_each_pass(command, tmp_path):
    path, table = DATA / "format-1-watch.latency", tmp_path / "spans.csv"
    printed = command("report", path, "--spans-csv", table).stdout
    assert "takes 19.3 ms, and camera.py:14 itself costs 70%" in printed and "train-mode" in printed
    spans = list(struct.iter_unpack("<IIff", b"".join(stored(path, "SELECT data FROM spans"))))
    with table.open(newline="", encoding="utf-8") as file:
        exported = list(csv.DictReader(file))
    assert [int(row["iteration"]) for row in exported] == [each[0] for each in spans]
    costs_ms = [float(row["cost_ms"]) for row in exported]
    assert costs_ms == pytest.approx([each[3] for each in spans], abs=1e-4)
    assert "camera.py:14 > camera.py:7" in {row["span"] for row in exported}
