"""Recordings that travel: older ones, hostile ones, and ones whose writer was cut off."""

import dataclasses
import shutil
import sqlite3
import subprocess
import sys
import time
import zlib
from pathlib import Path

import numpy as np
import pytest
from conftest import ROOT

from latencygui.engine import autosave as autosave_module
from latencygui.engine.autosave import Autosave
from latencygui.findings.run_report import report_recording
from latencygui.probes.presenter import result_table
from latencygui.records.errors import Failure
from latencygui.records.folders import resource
from latencygui.records.model import InputInfo
from latencygui.records.recording import DeviceInfo, Stretch
from latencygui.storage import atomic
from latencygui.storage.claims import Claim
from latencygui.storage.live_file import LiveFile
from latencygui.storage.recording_file import FORMAT, load_recording, save_recording
from latencygui.storage.unsaved import unsaved_recordings

DATA = ROOT / "tests" / "data"
SAMPLE = DATA / "format-1.latency"  # measured on an NVIDIA H100; never write it again
RESULTS = DATA / "format-1-results.latency"  # measured on an AMD EPYC; the same


def test_format_1_opens_whole():
    recording = load_recording(SAMPLE)
    first, second = recording.runs
    assert [(run.number, run.name, run.note, run.outcome) for run in recording.runs] == [
        (1, "synchronized", "", "finished"),
        (2, "naïve <b>loop</b>", "=1+1\nA second line.", "finished"),
    ]
    assert (recording.created, recording.environment.torch) == (
        "2026-12-25T06:42:55+00:00",
        "2.11.0+cu130",
    )
    assert (recording.model.source, recording.model.parameters) == ("demo:rollout", 447812)
    assert second.conditions.device == DeviceInfo("cuda:0", "NVIDIA H100 80GB HBM3", True)
    assert second.conditions.workload.inputs == (InputInfo((1, 4, 1024, 1024), "float32"),)
    settings = dataclasses.asdict(first.conditions.settings)
    assert {key: value for key, value in settings.items() if value} == {
        **{"device": "cuda:0", "dtype": "float32", "threads": 16},
        **dict.fromkeys(("synchronize", "cuda_events", "feedback"), True),
    }
    assert not second.conditions.settings.synchronize
    assert [len(run.samples) for run in recording.runs] == [175, 184]
    assert [zlib.crc32(run.samples.view().tobytes()) for run in recording.runs] == [
        342295327,
        2773291504,
    ]
    names = ("start_ms", "call_ms", "wait_ms", "after_ms", "event_ms", "queued", "flags")
    assert [first.samples.view()[name][3] for name in names] == pytest.approx(
        [47.852612, 0.89601898, 14.568542, 0.00061, 15.451744, 0, 0]
    )
    assert second.wall_ms == pytest.approx(2830.063345)
    assert second.stretches[1] == Stretch(1, 76, 1168.7816162109375, 170.616556)
    assert first.observations.machine.clock_mhz == 1980
    assert [report.cost for report in report_recording(recording)] == ["15.4 ms", "15.4 ms"]
    (result,) = recording.results
    assert (result.kind, result.conditions.model.name) == ("coldstart", "vgg16")
    assert result.data["total_ms"] == 9445.564298


def test_format_1_keeps_a_result_of_each_kind(command, open_window):
    figures = {
        "layers": "Layers 1.15 ms + unattributed 20.5 µs = 1.17 ms.",
        "coldstart": "From launch to first result: 2.36 s",
        "compare": "it takes 4.65 times as long",
        "sweep": "batch 1: 1.25 ms a call, 797 items/s",
        "tune": "0.648 ms against 0.999 ms",
        "audit": "reads 0.985 ms, true cost 0.985 ms (20 readings)",
    }
    printed = command("report", RESULTS, encoding="utf-8").stdout
    assert [text for text in figures.values() if text not in printed] == []
    user = open_window(RESULTS)
    user.until(lambda: user.status.reports)
    assert user.report.cost == "1.09 ms"
    for kind in figures:
        tab = user.window.tabs.show_tab(kind)
        assert tab.result.kind == kind and len(result_table(tab.result)) > 1


def test_every_format_has_a_sample_and_opening_needs_no_torch():
    paths = [DATA / f"format-{number}.latency" for number in range(1, FORMAT + 1)]
    paths += resource("").glob("*.latency")
    script = (
        "import sys; sys.modules.update(torch=None, pynvml=None)\n"
        "from latencygui.__main__ import main\n"
        "assert all(main(['report', path]) == 0 for path in sys.argv[1:])\n"
        "import os; os.environ['PYQTGRAPH_QT_LIB'] = 'PyQt5'\n"  # as for the user's own programs
        "from PySide6.QtWidgets import QApplication\n"
        "from latencygui.ui.shell.application import *\n"
        "window = create_window(None, Settings(), Limits())\n"
        "window.opener.open(sys.argv[1])\n"
        "while not (window.status.reports or window.status.failure): QApplication.processEvents()\n"
        "print('shown:', window.explorer.side.headline.cost.value.text())\n"
        "window.close()"
    )
    words = [sys.executable, "-c", script, *paths]
    done = subprocess.run(words, capture_output=True, text=True, cwd=DATA.parent.parent)
    assert len(paths) == FORMAT + 5 and "shown: 15." in done.stdout, done.stderr


def altered(folder, harm):
    path = Path(shutil.copy(SAMPLE, folder / "r.latency"))
    database = sqlite3.connect(path, isolation_level=None)
    database.create_function("crc32", 1, zlib.crc32)
    database.executescript(harm)
    database.close()
    return path


ENDLESS = "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n)"
NANS = f"x'{'ff' * 32}'"


@pytest.mark.parametrize(
    "harm",
    [
        "PRAGMA user_version = 0",
        "PRAGMA user_version = -1",
        f"DROP TABLE facts; CREATE VIEW facts AS {ENDLESS} SELECT i key, '1' json FROM n",
        "ALTER TABLE results DROP json; ALTER TABLE results ADD json AS (zeroblob(999999999))",
        "UPDATE samples SET data = 'text'",
        "UPDATE samples SET data = 7",
        "UPDATE samples SET run = 9 WHERE run = 2",
        "UPDATE samples SET first = 1e18",
        f"UPDATE samples SET data = {NANS}, crc32 = crc32({NANS})",
        "UPDATE runs SET wall_ms = 'long'",
        "UPDATE runs SET wall_ms = 9e999",
        "DELETE FROM runs WHERE number = 1",
        "UPDATE runs SET conditions = json_remove(conditions, '$.settings.synchronize')",
        f"UPDATE runs SET conditions = replace(conditions, '0.0', '{'9' * 400}')",
        "UPDATE stretches SET calls = 'many'",
        "UPDATE stretches SET ms = -5",
        "UPDATE facts SET json = '[]' WHERE key = 'annotations'",
        """UPDATE facts SET json = '{"1": {"name": 3, "note": ""}}' WHERE key = 'annotations'""",
        "UPDATE facts SET json = printf('%.100000c', '[') WHERE key = 'model'",
        "UPDATE results SET json = '{}'",
    ],
    ids=lambda harm: harm[:60],
)
def test_odd_content_is_refused_and_left_alone(tmp_path, harm):
    path = altered(tmp_path, harm)
    before = path.read_bytes()
    with pytest.raises(Failure, match="is damaged") as refused:
        load_recording(path)
    assert len(refused.value.text) < 500
    assert path.read_bytes() == before and list(tmp_path.iterdir()) == [path]


def test_what_a_later_version_may_add_is_passed_over(tmp_path):
    harm = """CREATE TABLE later (x); ALTER TABLE runs ADD later;
        INSERT INTO facts VALUES ('later', '1');
        UPDATE runs SET conditions = json_set(conditions, '$.later', 1)"""
    assert load_recording(altered(tmp_path, harm)).sample_count == 359


@pytest.mark.parametrize(
    "harm",
    [
        """UPDATE runs SET observations = '{"inspection": {"synchronized_ms": []}}'""",
        "UPDATE stretches SET ms = 0",
    ],
)
def test_values_that_break_the_analysis_are_called_damage(tmp_path, harm, command):
    path = altered(tmp_path, harm)
    autosave = Autosave(load_recording(path), path, keep_unsaved=True)
    autosave.was_opened = True
    with pytest.raises(Failure, match="is damaged"):
        autosave.analyse()
    assert autosave.recording.is_empty and autosave.path is None
    done = command("report", path)
    assert done.returncode == 2 and "is damaged" in done.stderr


def test_a_writer_killed_in_a_commit_loses_only_that_commit(tmp_path):
    path, journal = tmp_path / "r.latency", tmp_path / "r.latency-journal"
    script = (
        "import os, sqlite3, sys\n"
        "database = sqlite3.connect(sys.argv[1]); database.execute('PRAGMA cache_size = 1')\n"
        "database.execute('UPDATE samples SET data = zeroblob(500000)'); os._exit(0)"
    )

    def cut_off():
        shutil.copy(SAMPLE, path)
        subprocess.run([sys.executable, "-c", script, path], check=True)
        assert journal.exists() and path.read_bytes() != SAMPLE.read_bytes()

    cut_off()
    recording = load_recording(path)
    assert recording.sample_count == 359 and not journal.exists()
    cut_off()
    del recording.runs[1]
    save_recording(recording, path)
    assert load_recording(path).sample_count == 175


def test_storing_goes_on_during_a_slow_analysis(tmp_path, monkeypatch):
    recording, path = load_recording(SAMPLE), tmp_path / "r.latency"
    samples, summarize = recording.runs[1].samples, autosave_module.summarize

    def slow(run):
        deadline = time.monotonic() + 20
        while load_recording(path).sample_count == 359:
            assert time.monotonic() < deadline
            time.sleep(0.02)
        return summarize(run)

    monkeypatch.setattr(autosave_module, "summarize", slow)
    autosave = Autosave(recording, path, False, lambda: samples.extend(samples.view()[-1:]))
    autosave.refresh(now=True)
    autosave.close()
    assert len(autosave.reports) == 2


def test_a_long_run_comes_back_whole(tmp_path):
    recording = load_recording(SAMPLE)
    samples = recording.runs[0].samples
    samples.extend(np.resize(samples.view(), 200_000))
    save_recording(recording, tmp_path / "r.latency")
    loaded = load_recording(tmp_path / "r.latency").runs[0].samples
    assert loaded.view().tobytes() == samples.view().tobytes()


def test_a_file_that_cannot_be_ours_gives_way_to_an_unsaved_one(tmp_path, monkeypatch):
    recording, taken = load_recording(SAMPLE), tmp_path / "taken.latency"
    taken.write_text("theirs")
    claim = Claim(taken)
    files = [LiveFile(recording, taken, keep_unsaved) for keep_unsaved in (True, False)]
    for file in files:
        file.store()
    claim.release()
    for file in files:
        file.store()
        assert "another latencygui" in file.failure.text and file.path is None
    assert taken.read_text() == "theirs"

    with pytest.raises(Failure, match="part of latencygui"):
        files[0].save_as(resource("no such folder") / "r.latency")
    monkeypatch.setattr(atomic.os, "access", lambda *_: False)  # root may write anywhere
    with pytest.raises(Failure, match="read-only"):
        files[0].save_as(tmp_path / "r.latency")
    assert [load_recording(path).sample_count for path in unsaved_recordings()] == [359]
    files[0].close()


@pytest.mark.parametrize("folder", ["database is locked", "another latencygui"])
def test_a_folders_name_is_not_taken_for_the_cause_of_a_failure(tmp_path, folder):
    recording, path = load_recording(SAMPLE), tmp_path / folder / "r.latency"
    window, command = LiveFile(recording, path, True), LiveFile(recording, path, False)
    window.store()
    command.store()
    assert [load_recording(each).sample_count for each in unsaved_recordings()] == [359]
    path.parent.mkdir()
    command.store()
    assert load_recording(path).sample_count == 359
    window.close()
    command.close()
