"""The recording file and the CSV exports."""

import sqlite3

import numpy as np
import pytest
from made_runs import make_run, trace
from window_driver import read_csv

from latencygui.export import csv_files as csv_export
from latencygui.findings.run_report import report_recording
from latencygui.records.errors import Failure
from latencygui.records.recording import Environment, Recording, Stretch
from latencygui.storage.recording_file import RecordingWriter, load_recording, save_recording


def recording_of(name="net"):
    runs = [
        make_run(trace("rollout_sync"), name=name),
        make_run(
            trace("rollout_naive_noevents"), 2, name=name, synchronize=False, cuda_events=False
        ),
    ]
    runs[1].stretches.append(Stretch(1, 99, 1257.3, 140.0))
    return Recording(Environment(torch="2.11.0"), runs[0].conditions.model, runs)


def test_a_recording_comes_back_whole_as_it_grows(tmp_path):
    recording, path = recording_of("naïve ?#%"), tmp_path / "a b ?#%.latency"
    recording.runs[1].outcome = "measuring"
    writer = RecordingWriter(recording, path)
    recording.runs[1].samples.extend(recording.runs[1].samples.view()[-7:])
    writer.update()
    loaded = load_recording(path)
    writer.close()
    assert [entry.name for entry in tmp_path.iterdir()] == [path.name]
    assert (loaded.model, loaded.environment) == (recording.model, recording.environment)
    assert [run.outcome for run in loaded.runs] == ["finished", "interrupted"]
    for before, after in zip(recording.runs, loaded.runs, strict=True):
        assert (before.conditions, before.stretches) == (after.conditions, after.stretches)
        assert before.samples.view().tobytes() == after.samples.view().tobytes()


@pytest.mark.parametrize(
    ("harm", "said"),
    [
        ("PRAGMA user_version = 2", "Upgrade"),
        ("UPDATE samples SET data = zeroblob(length(data))", "altered"),
        ("UPDATE runs SET conditions = '{\"settings\": 3}'", "damaged"),
        ("UPDATE runs SET conditions = replace(conditions, 'true', 'false')", "runs were altered"),
        ("UPDATE facts SET json = replace(json, '20', '21')", "facts were altered"),
        ("DROP TABLE facts", "damaged"),
    ],
)
def test_a_damaged_or_newer_file_is_refused_and_left_alone(tmp_path, harm, said):
    path = tmp_path / "r.latency"
    save_recording(recording_of(), path)
    database = sqlite3.connect(path, isolation_level=None)
    database.execute(harm)
    database.close()
    before = path.read_bytes()
    with pytest.raises(Failure, match=said):
        load_recording(path)
    assert path.read_bytes() == before


def test_a_cut_file_never_opens_as_a_shorter_recording(tmp_path):
    path = tmp_path / "r.latency"
    save_recording(recording_of(), path)
    whole = path.read_bytes()
    for length in range(0, len(whole) - 4096, 1500):
        path.write_bytes(whole[:length])
        with pytest.raises(Failure):
            load_recording(path)


@pytest.mark.parametrize("decimal_comma", [False, True])
@pytest.mark.parametrize(
    ("name", "cell"),
    [('a,"b";\nnan,-1,é.5%d', 'a,"b";\nnan,-1,é.5%d'), ("=1+1", "'=1+1"), ("@x", "'@x")],
)
def test_csv_keeps_numbers_numbers_and_text_text(tmp_path, decimal_comma, name, cell):
    recording, path = recording_of(name), tmp_path / "a.csv"
    csv_export.write_iterations(path, recording, report_recording(recording), decimal_comma)
    rows = read_csv(path, delimiter=";" if decimal_comma else ",")
    assert {(row["model"], row["torch"]) for row in rows} == {(cell, "2.11.0")}
    assert {row["event_ms"] for row in rows[100:]} == {""}
    assert ("," in rows[0]["timer_ms"]) == decimal_comma
    synchronized, naive = trace("rollout_sync"), trace("rollout_naive_noevents")
    expected = [*(synchronized["call_ms"] + synchronized["wait_ms"]), *naive["call_ms"]]
    written = [float(row["timer_ms"].replace(",", ".")) for row in rows]
    np.testing.assert_allclose(written, expected, atol=1e-5)


def test_a_failed_write_leaves_the_older_file_whole(tmp_path):
    resource = pytest.importorskip("resource")
    recording, path = recording_of(), tmp_path / "a.csv"
    reports = report_recording(recording)
    path.write_text("older")
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (5000, limits[1]))
    try:
        with pytest.raises(Failure, match="Could not write"):
            csv_export.write_iterations(path, recording, reports)
        with pytest.raises(Failure, match="Could not write"):
            save_recording(recording, path)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert path.read_text() == "older" and list(tmp_path.iterdir()) == [path]
