"""A command's result arrives whole, with its own exit status, and destroys no other file."""

import dataclasses
import errno
import json
import os
import shutil
import sqlite3
import subprocess
import sys
import threading
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path, PureWindowsPath

import psutil
import pytest
from conftest import ROOT
from made_runs import make_run
from window_driver import read_csv

import latencygui
from latencygui.__main__ import main
from latencygui.records.errors import Failure
from latencygui.records.inputs import parse_input, split_inputs
from latencygui.records.recording import Recording
from latencygui.storage.claims import Claim
from latencygui.storage.live_file import LiveFile
from latencygui.storage.recording_file import load_recording, save_recording

RESULTS, OUTCOMES = (
    ROOT / f"tests/data/format-1-{each}.latency" for each in ("results", "outcomes")
)
CHECKPOINT = b"PK\3\4\0\0\x08\x08 and then the weights"


def latencygui_with(*words, **streams):
    return subprocess.run(
        [sys.executable, "-m", "latencygui", *map(str, words)], cwd=ROOT, **streams
    )


def steady(ms, path=None):
    run = make_run({"call_ms": [ms] * 200})
    recording = Recording(model=run.conditions.model, runs=[run])
    if path:
        save_recording(recording, path)
    return path or recording


@pytest.mark.parametrize("status", [0, 1, 2, 3])
def test_a_reader_that_has_left_does_not_change_the_exit_status(status, tmp_path):
    (script := tmp_path / "infer.py").write_text("raise SystemExit(4)")
    sides = steady(1, tmp_path / "old.latency"), steady(9, tmp_path / "new.latency")
    words = [
        ["report", RESULTS, "--csv", "/dev/stdout"],
        ["compare", *sides, "--fail-slower", 5],
        ["report", "no-such.latency", "--json"],
        ["audit", script],
    ][status]
    reader, writer = os.pipe()
    os.close(reader)
    done = latencygui_with(*words, stdout=writer, stderr=writer)
    os.close(writer)
    assert done.returncode == status


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs /dev/full")
def test_a_full_disk_behind_stdout_is_no_broken_budget():
    with Path("/dev/full").open("w") as full:
        done = latencygui_with("report", RESULTS, stdout=full, stderr=subprocess.PIPE)
    assert done.returncode == 2 and b"Could not print" in done.stderr


def test_a_narrow_encoding_keeps_every_sign(tmp_path):
    recording = steady(1)
    recording.runs[0].note = "−5% → 3 µs 模"
    save_recording(recording, path := tmp_path / "r.latency")
    narrow = {**os.environ, "PYTHONIOENCODING": "cp1252"}
    printed = latencygui_with("report", path, env=narrow, capture_output=True).stdout
    assert "-5% -> 3 µs \\u6a21" in printed.decode("cp1252")


@pytest.fixture
def only_results(tmp_path):
    recording = load_recording(RESULTS)
    recording.runs = []
    recording.results = [dataclasses.replace(r, outcome="stopped") for r in recording.results]
    save_recording(recording, path := tmp_path / "results.latency")
    return path


def test_the_csv_of_a_recording_with_no_run_has_its_results(only_results, tmp_path, capsys):
    table, summary = tmp_path / "a.csv", tmp_path / "b.csv"
    assert main(["report", str(only_results), "--csv", str(table)]) == 0
    rows, results = read_csv(table), load_recording(only_results).results
    assert {(row["result"], row["result_kind"], row["result_outcome"]) for row in rows} == {
        (str(number), each.kind, "stopped") for number, each in enumerate(results, 1)
    }
    swept = [float(row["latency_ms"]) for row in rows if row["result_kind"] == "sweep"]
    assert swept == pytest.approx([p["latency_ms"] for p in results[3].data["points"]], abs=1e-6)
    assert {row["device"] for row in rows} == {"cpu", ""}
    named = {row["result_kind"] for row in rows if "EPYC" in row["device_name"]}
    assert named >= {"layers", "coldstart", "sweep"}

    assert main(["report", str(only_results), "--summary-csv", str(summary)]) == 2
    assert "Use --csv" in capsys.readouterr().err and not summary.exists()
    save_recording(Recording(), only_results)
    assert main(["report", str(only_results), "--csv", str(summary)]) == 2


def test_no_view_shows_a_cancelled_result_as_finished(only_results, tmp_path, capsys):
    main(["report", str(only_results), "--html", str(page := tmp_path / "a.html")])
    assert capsys.readouterr().out.count("Incomplete: stopped.") == 6
    assert page.read_text("utf-8").count("<b>Incomplete:</b> stopped.") == 6
    main(["report", str(only_results), "--markdown"])
    assert capsys.readouterr().out.count("**Incomplete:** stopped.") == 6
    main(["report", str(OUTCOMES), "--json"])
    outcomes = [each["outcome"] for each in json.loads(capsys.readouterr().out)["results"]]
    assert outcomes == [*["finished"] * 5, "stopped", "finished", "failed"]


def test_a_probes_own_json_has_its_outcome(command, tmp_path):
    (script := tmp_path / "infer.py").write_text("raise SystemExit(4)")
    document = command("audit", "--json", script).document
    assert (document["outcome"], document["exit_status"]) == ("failed", 4)


@pytest.mark.parametrize(
    "words",
    [
        *(f"run m.pth --{flag} FILE" for flag in ("csv", "summary-csv", "html", "save")),
        "--csv FILE",
        "report r.latency --html FILE",
        "layers m.pth --trace FILE",
        "audit --diff FILE tests/small_models.py",
    ],
)
@pytest.mark.parametrize(
    ("name", "content"),
    [("other.pth", CHECKPOINT), ("other.csv", CHECKPOINT), ("config.json", b'{"layers": 3}')],
)
def test_an_output_replaces_no_file_of_another_kind(words, name, content, tmp_path, capsys):
    (path := tmp_path / name).write_bytes(content)
    assert main([str(path) if word == "FILE" else word for word in words.split()]) == 2
    assert "would replace a file" in capsys.readouterr().err and path.read_bytes() == content


def test_an_output_replaces_no_file_that_the_script_is_given(tmp_path, capsys):
    (data := tmp_path / "labels.csv").write_text("cat,dog")
    (script := tmp_path / "infer.py").touch()
    assert main(["audit", "--csv", str(data), str(script), str(data)]) == 2
    assert "named twice" in capsys.readouterr().err and data.read_text() == "cat,dog"


def test_python_replaces_only_its_own_kind_or_an_empty_file(tmp_path):
    recording = latencygui.Recording(steady(1))
    table, saved = tmp_path / "table.txt", tmp_path / "saved.db"
    for path, write in ((table, recording.to_csv), (saved, recording.save)):
        path.touch()
        write(path)
        write(path)
    for path, write in ((saved, recording.to_csv), (table, recording.save)):
        before = path.read_bytes()
        with pytest.raises(Failure, match="would replace a file"):
            write(path)
        assert path.read_bytes() == before != b""


def test_a_pasted_path_may_have_quotes(tmp_path):
    recording = latencygui.Recording(steady(1))
    recording.to_csv(f'"{tmp_path}/a b.csv"')
    recording.save(f'"{tmp_path}/a b.latency"')
    assert sorted(path.name for path in tmp_path.iterdir()) == ["a b.csv", "a b.latency"]
    specs = map(parse_input, split_inputs(r'"C:\a;b.npy"; mask="C:\m.pt":bool; 1x3'))
    assert [*map(str, specs)] == [r"C:\a;b.npy", r"mask=C:\m.pt:bool", "1x3"]


def test_a_waiter_and_a_newcomer_cannot_both_take_a_claim(tmp_path, monkeypatch):
    path, connect, taken = tmp_path / "r.latency", sqlite3.connect, []
    first, opened, released = Claim(path), threading.Event(), threading.Event()

    def connect_and_wait(*args, **options):
        lock = connect(*args, **options)
        opened.set()
        released.wait(20)
        return lock

    monkeypatch.setattr(sqlite3, "connect", connect_and_wait)
    waiter = threading.Thread(target=lambda: taken.append(Claim(path)))
    waiter.start()
    opened.wait(20)
    first.release()
    released.set()
    waiter.join()
    program = "import sys; from latencygui.storage.claims import Claim; Claim(sys.argv[1])"
    newcomer = subprocess.run([sys.executable, "-c", program, path], capture_output=True, cwd=ROOT)
    taken[0].release()
    assert b"another latencygui" in newcomer.stderr


@pytest.mark.preloaded("torch")
def test_a_failure_crosses_a_process_pool_with_its_recording(small):
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        measuring = pool.submit(latencygui.measure, small("faulty('raise')"), device="cpu")
        failure = measuring.exception()
    assert isinstance(failure, Failure) and failure.id == "model-failed"
    assert str(failure) == failure.text and "Traceback" in failure.detail
    assert failure.recording.runs[0]["iterations"] == 20


def test_a_recording_on_a_network_share_opens(tmp_path, monkeypatch):
    path = Path(shutil.copy(RESULTS, tmp_path / "a ?#%.latency"))
    # Windows resolves a mapped drive to //server/share, and Linux reads two slashes as one.
    with monkeypatch.context() as windows:
        windows.setattr(Path, "resolve", lambda self: PureWindowsPath(f"/{self}"))
        recording = load_recording(path)
    assert len(recording.results) == 6


def test_saving_twice_needs_neither_chmod_nor_to_replace_an_open_file(tmp_path, monkeypatch):
    recording, path, replace = steady(1), tmp_path / "r.latency", Path.replace

    def refuse(*_, **__):
        raise PermissionError(errno.EPERM, "Operation not permitted")

    def replace_as_on_windows(draft, target):
        is_open = str(target) in (file.path for file in psutil.Process().open_files())
        return refuse() if is_open else replace(draft, target)

    def grow():
        recording.runs[0].samples.extend(recording.runs[0].samples.view()[:10])

    monkeypatch.setattr(os, "chmod", refuse)
    monkeypatch.setattr(Path, "replace", replace_as_on_windows)
    file = LiveFile(recording, path, keep_unsaved=True)
    file.store()
    grow()
    file.save_as(path)
    assert load_recording(path).sample_count == 210

    grow()
    with path.open("rb"), pytest.raises(Failure, match="not permitted"):
        file.save_as(path)
    file.store()
    file.close()
    assert load_recording(path).sample_count == 220 and file.failure is None
