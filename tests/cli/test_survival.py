"""Restless users, rude models, Ctrl-C, odd paths and a full recording."""

import json
import os
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import psutil
import pytest
from conftest import ROOT
from window_driver import read_csv

from latencygui.api import thread_hosts
from latencygui.engine import current_recording as current
from latencygui.engine.hosts import worker_files
from latencygui.storage.recording_file import load_recording
from latencygui.ui.threads import start_qthread

linux_only = pytest.mark.skipif(sys.platform != "linux", reason="reads /proc, or sends signals")


@pytest.fixture(scope="module")
def checkout(tmp_path_factory):
    """The program and the models, in a folder with spaces and accents."""
    folder = tmp_path_factory.mktemp("odd") / "mes modèles à l'essai"
    for name in ("latencygui", "resources"):
        shutil.copytree(ROOT / name, folder / name)
    shutil.copy(ROOT / "tests" / "small_models.py", folder / "réseau 1.py")
    return folder


@pytest.fixture
def launch(checkout):
    """Starts a command there, in an ASCII locale and in a process group like a terminal's."""
    ascii_only = {"LC_ALL": "C", "LANG": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    environment = {**os.environ, **ascii_only, "LATENCYGUI_HOME": str(checkout / "état")}
    started = []

    def launch_(*words):
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        options = {"cwd": checkout, "env": environment, "start_new_session": True}
        started.append(subprocess.Popen([sys.executable, *map(str, words)], **pipes, **options))
        return started[-1]

    yield launch_
    for process in started:
        process.kill()
        process.wait()


def interrupt(process, when):
    """Returns stdout, once the command and all that it started have ended."""
    while not when():
        assert process.poll() is None, process.communicate()
        time.sleep(0.05)
    children = psutil.Process(process.pid).children(recursive=True)
    os.killpg(process.pid, signal.SIGINT)
    out, err = process.communicate(timeout=60)
    assert b"Traceback" not in err
    _, alive = psutil.wait_procs(children, timeout=0.5)
    assert children and [each for each in alive if each.status() != psutil.STATUS_ZOMBIE] == []
    return out


@linux_only
def test_a_short_stress_in_two_windows_at_once():
    words = ["--seed", "1", "--steps", "40", "--kills", "1", "--windows", "2"]
    done = subprocess.run(
        [sys.executable, ROOT / "benchmarks" / "stress.py", *words], capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout + done.stderr
    assert "40 steps" in done.stdout and "1 killed workers" in done.stdout


@linux_only
def test_a_rude_model(open_window, small, tmp_path):
    user = open_window(small(f"rude({str(tmp_path / 'now')!r})"))
    user.wait_for_calls(3 * worker_files.LARGEST_LOG_BYTES // 1_000_000)
    user.press("start")
    user.until(lambda: user.status.phase == "paused")
    (worker,) = [p for p in psutil.Process().children() if "launch.py" in " ".join(p.cmdline())]
    log = Path(f"/proc/{worker.pid}/fd/1")
    user.until(lambda: log.stat().st_size <= worker_files.LARGEST_LOG_BYTES)
    (tmp_path / "now").touch()
    user.press("start")
    failure = user.wait_for_failure()
    assert "ééé" in failure.detail and "last words" in failure.detail
    assert "CancelledError" in failure.detail


def test_a_full_recording_stops_measuring_until_clear(open_window, small, monkeypatch):
    monkeypatch.setattr(current, "MOST_SAMPLES", 300)
    user = open_window(small("sleeper(5)"), hosts=thread_hosts(start_qthread))
    user.wait_for_calls(1)
    user.window.engine.change(grad=True)
    full = user.wait_for_failure()
    assert "at most 300 samples" in full.text and "Clear" in full.text
    runs = len(user.status.reports)
    assert len(user.plotted()) == user.status.recording.sample_count == 300

    user.press("start")
    user.until(lambda: user.status.failure not in (None, full))
    assert (user.status.failure.text, len(user.status.reports)) == (full.text, runs)
    user.press("clear")
    user.until(lambda: not user.window.banner.isVisible())
    assert user.start().number == 1

    user.window.opener.open(small("exits_when_built"))
    assert "SystemExit: 5" in user.wait_for_failure().text
    assert user.status.recording.sample_count >= 5


def test_other_workers_get_a_recording_of_their_own(open_window, small):
    user = open_window(small("sleeper(2)"), hosts=thread_hosts(start_qthread))
    user.wait_for_calls(5)
    first = user.status.recording
    user.window.engine.use_hosts(thread_hosts(start_qthread))
    user.until(lambda: user.status.recording is not first)
    assert user.wait_for_calls(5).number == 1
    assert [run.outcome for run in first.runs] == ["stopped"]


def test_a_command_at_the_limit_keeps_what_it_has(launch, checkout):
    program = (
        "import sys, latencygui.engine.current_recording as l, latencygui.__main__ as m;"
        "l.MOST_SAMPLES = 500; sys.exit(m.main())"
    )
    table, saved = checkout / "à voir.csv", checkout / "à garder.latency"
    words = ("--device", "cpu", "--iterations", 501, "--json", "--csv", table, "--save", saved)
    process = launch("-c", program, "run", "réseau 1.py:empty", *words)
    document = json.loads(process.communicate()[0])
    assert process.returncode == 2 and "at most 500 samples" in document["error"]["text"]
    assert document["runs"][0]["iterations"] == len(read_csv(table)) == 500
    assert load_recording(saved).sample_count == 500


@linux_only
def test_ctrl_c_closes_the_window_and_keeps_the_recording(launch, checkout):
    def recordings():
        return list((checkout / "état").glob("*/[!.]*.latency"))

    table = checkout / "fenêtre 1.csv"
    window = launch("-m", "latencygui", "réseau 1.py:sleeper(5)", "--device", "cpu", "--csv", table)
    interrupt(window, when=recordings)
    assert window.returncode == 130
    (run,) = load_recording(*recordings()).runs
    assert run.outcome == "stopped" and len(run.samples) == len(read_csv(table)) > 0


@linux_only
def test_ctrl_c_ends_a_probe_whose_model_hangs(launch, checkout):
    model = "réseau 1.py:faulty('hang', at=1, once='hung')"
    process = launch("-m", "latencygui", "layers", model, "--device", "cpu", "--json")
    assert json.loads(interrupt(process, when=(checkout / "hung").exists))["format"] == 1
    assert process.returncode == 130
