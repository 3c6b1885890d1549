"""`latencygui run` and `latencygui report`, as a script would use them."""

import os
import pty
import signal
import subprocess
import sys
import time

import numpy as np
import pytest
from conftest import ROOT
from window_driver import own_findings, read_csv

from latencygui.storage.recording_file import load_recording

pytestmark = pytest.mark.preloaded("torch")

COLUMNS = (
    "run iteration start_ms timer_ms call_ms wait_ms after_ms event_ms queued warmup "
    "synchronize cuda_events cudnn_benchmark empty_cache model input device torch"
)


@pytest.mark.preloaded()
def test_json_csv_and_recording_tell_the_same_story(command, small, tmp_path):
    files = {name: tmp_path / name for name in ("a.csv", "s.csv", "r.latency", "again.csv")}
    done = command(
        *(
            "run",
            small("sleeper(5, first_ms=100)"),
            "--device",
            "cpu",
            "--iterations",
            60,
            "--json",
        ),
        *("--csv", files["a.csv"], "--summary-csv", files["s.csv"], "--save", files["r.latency"]),
        "--keep-private",  # The checkout may lie in the home folder.
    )
    assert (done.returncode, done.stderr) == (0, "")
    assert done.document["format"] == 1
    assert done.document["model"]["parameters"] == 4
    assert done.document["model"]["inputs"][0]["shape"] == [1, 4]
    (run,) = done.document["runs"]
    latency = run["latency_ms"]
    assert run["iterations"] == 60 and run["first_call_ms"] >= 100
    assert 5 <= latency["median"] < 10 and latency["low"] <= latency["median"] <= latency["high"]
    assert (latency["source"], latency["p99"], run["knee_iteration"]) == ("timer", None, None)
    assert own_findings(finding["id"] for finding in run["findings"]) == ["first-call"]

    rows = read_csv(files["a.csv"])
    assert " ".join(rows[0]).startswith(COLUMNS)
    assert [int(row["iteration"]) for row in rows] == list(range(60))
    assert {(row["event_ms"], row["queued"]) for row in rows} == {("", "")}
    counted = [row for row in rows if row["warmup"] == row["after_pause"] == "false"]
    median = np.median([float(row["timer_ms"]) for row in counted])
    assert median == pytest.approx(latency["median"], abs=1e-5)
    assert float(read_csv(files["s.csv"])[0]["latency_ms"]) == pytest.approx(median, abs=1e-5)

    again = command(
        "report", files["r.latency"], "--json", "--csv", files["again.csv"], "--keep-private"
    )
    assert again.document == done.document
    assert files["again.csv"].read_bytes() == files["a.csv"].read_bytes()


def test_the_table_and_progress_on_a_terminal(small):
    ours, terminal = pty.openpty()
    words = ["run", small("sleeper(5)"), "--device", "cpu-queue", "--no-sync", "--seconds", "1"]
    done = subprocess.run(
        [sys.executable, "-m", "latencygui", *words],
        stdout=subprocess.PIPE,
        stderr=terminal,
        text=True,
        cwd=ROOT,
    )
    progress = os.read(ours, 100_000).decode()
    os.close(ours)
    os.close(terminal)
    assert "calls   stopwatch" in progress
    for words in ("Your stopwatch", "True cost", "async-illusion", "queue-full", "Emulated"):
        assert words in done.stdout


def test_by_default_it_stops_between_two_and_ten_seconds(command, small):
    (run,) = command("run", small("sleeper(4)"), "--device", "cpu", "--json").document["runs"]
    assert run["outcome"] == "finished"
    assert 1.9 < run["period_ms"] * run["iterations"] / 1e3 < 10.5


def test_a_fast_loop_loses_no_sample(command, small, tmp_path):
    words = ("--device", "cpu", "--iterations", 400_000, "--save", tmp_path / "r.latency")
    assert command("run", small("empty"), *words).returncode == 0
    starts = load_recording(tmp_path / "r.latency").runs[0].samples.view()["start_ms"]
    assert len(starts) == 400_000 and (np.diff(starts) > 0).all()


@pytest.mark.parametrize(
    ("how", "options", "error"),
    [
        ("exit", (), "model-failed"),
        ("segfault", (), "worker-died"),
        ("hang", ("--timeout", 1), "timeout"),
        ("raise", ("--in-process",), "model-failed"),
    ],
)
@pytest.mark.preloaded()
def test_what_was_measured_before_a_failure_is_kept(command, small, tmp_path, how, options, error):
    words = ("--device", "cpu", "--json", "--csv", tmp_path / "a.csv", *options)
    done = command("run", small(f"faulty({how!r})"), *words)
    assert (done.returncode, done.document["error"]["id"]) == (3, error)
    assert done.document["runs"][0]["iterations"] == len(read_csv(tmp_path / "a.csv")) == 20


def test_calls_skipped_after_a_queued_failure_get_no_time(command, small):
    done = command(
        "run", small("faulty('raise', at=0)"), "--device", "cpu-queue", "--no-sync", "--json"
    )
    assert done.returncode == 3 and done.document["runs"][0]["latency_ms"] is None


@pytest.mark.parametrize("options", [(), ("--in-process",)])
@pytest.mark.preloaded()
def test_a_model_that_prints_and_reads_leaves_the_json_whole(command, small, options):
    words = ("--device", "cpu", "--iterations", 30, "--json", *options)
    done = command("run", small("faulty('chatter')"), *words, stdin=subprocess.DEVNULL)
    assert done.document["runs"][0]["iterations"] == 30


def test_ctrl_c_still_prints_and_writes(small, tmp_path):
    saved = tmp_path / "r.latency"
    words = ["run", small("sleeper(5)"), "--device", "cpu", "--seconds", "100", "--save", saved]
    process = subprocess.Popen(
        [sys.executable, "-m", "latencygui", *words], stdout=subprocess.PIPE, text=True, cwd=ROOT
    )
    while not saved.exists():
        assert process.poll() is None
        time.sleep(0.1)
    process.send_signal(signal.SIGINT)
    assert "True cost" in process.communicate()[0]
    assert process.returncode == 130
    assert load_recording(saved).runs[0].outcome == "stopped"


@pytest.mark.parametrize(
    ("words", "error", "said"),
    [
        ("run", "usage", "MODEL"),
        ("run demo:rollout --iterations 0", "usage", "iterations"),
        ("run demo:rollout --seconds nan", "usage", "seconds"),
        ("run demo:rollout --idle-ms -1", "usage", "idle_ms"),
        ("run demo:rollout --threads 0", "usage", "threads"),
        ("run demo:rollout --dtype int8", "usage", "float16"),
        ("run demo:rollout --device gpu", "usage", "cpu-queue"),
        ("run demo:rollout --device cuda:99", "usage", "Choose from"),
        ("run demo:rollout --input 1xx3", "usage", "1xx3"),
        ("run demo:rollout --csv no/such/a.csv", "usage", "no folder"),
        ("run demo:rollout --csv ~no-such-user/a.csv", "usage", "no folder"),
        ("run demo:rollout --python no-such-python", "usage", "interpreter"),
        ("run demo:rollout --device cpu --input 1x3x8x8", "needs-input", "4 channels"),
        ("run no-such.pth", "unreadable", "no-such.pth"),
        ("report README.md", "unreadable", "not a latencygui recording"),
        (
            "report resources/lesson-queue.latency --csv resources/lesson-queue.latency",
            "usage",
            "twice",
        ),
    ],
)
def test_bad_input_names_its_cause(command, words, error, said):
    done = command(*words.split(), "--json")
    assert (done.returncode, done.document["error"]["id"]) == (2, error)
    assert said in done.document["error"]["text"] and "Traceback" not in done.stderr


def test_an_output_of_another_shape_cannot_be_fed_back(command, small):
    done = command("run", small("guessed"), "--device", "cpu", "--feedback")
    assert done.returncode == 2 and "1x4x1x1" in done.stderr and "feedback off" in done.stderr


@pytest.mark.parametrize(
    "words",
    ["run demo:rollout --device cpu --iterations 2", "report resources/lesson-queue.latency"],
)
@pytest.mark.preloaded()
def test_the_commands_import_neither_qt_nor_torch(words):
    program = (
        f"import sys, latencygui.__main__ as m; assert m.main({words.split()}) == 0;"
        "assert not {'torch', 'PySide6'} & set(sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", program], cwd=ROOT).returncode == 0
