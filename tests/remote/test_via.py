"""The commands and the window through a real sshd, into an environment without latencygui.

The tests share one file, and so mostly one server.
"""

import ast
import contextlib
import os
import pty
import select
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import psutil
import pytest
import torch
from conftest import CAN_PRELOAD, FORK_SERVER, ROOT, fork_server
from PySide6.QtWidgets import QInputDialog
from window_driver import read_csv

from benchmarks.linking.environment import bare_environment
from benchmarks.linking.slow_link import SlowLink
from benchmarks.linking.ssh_server import SSHD, SshServer, ssh_server
from latencygui.engine.hosts.remote import handshake, link
from latencygui.records import place
from latencygui.storage.recording_file import load_recording
from latencygui.ui.dialogs.place import PlaceDialog

pytestmark = pytest.mark.skipif(not SSHD or sys.platform != "linux", reason="needs OpenSSH")
ODD = 'it\'s a "$(touch hit)" é'
NET = """
import importlib.util, os, sys, time, torch
from parts.width import WIDTH
assert "SSH_CONNECTION" in os.environ and "environment" in sys.prefix, "on the wrong machine"

class Net(torch.nn.Linear):
    def forward(self, x):
        time.sleep(0 if torch.is_inference_mode_enabled() else 0.003)
        return super().forward(x)

def net():
    open(os.path.expanduser("~/worker"), "w").write(str(os.getpid()))
    return Net(WIDTH, 2), torch.ones(1, WIDTH)
"""
SCRIPT = """
import sys, time
print("read", sys.stdin.readline().strip(), open(sys.argv[1]).read())
for _ in range(int(sys.argv[2])):
    start = time.time()
    time.sleep(0.004)
    took = time.time() - start
print("done", file=sys.stderr)
"""


@dataclass
class Board:
    server: SshServer
    python: Path

    def words(self, port=None):
        return ["--via", self.server.prefix(port), "--python", self.python]

    @property
    def worker(self):
        return psutil.Process(int((self.server.home / "worker").read_text()))


def write_project(folder):
    (folder / "parts").mkdir(parents=True)
    (folder / "parts" / "width.py").write_text("WIDTH = 5")
    (folder / "net.py").write_text(NET)
    (folder / "loop.py").write_text(SCRIPT)
    (folder / "note.txt").write_text("a note")
    return folder


@pytest.fixture(scope="module")
def board(tmp_path_factory):
    folder = tmp_path_factory.mktemp("board")
    environment = bare_environment(folder / f"an environment {ODD}")
    variables = {"OMP_NUM_THREADS": "1", "LANG": "C.UTF-8"}
    if CAN_PRELOAD:
        variables["PYTHONPATH"] = str(FORK_SERVER)
        settings = [f"{name}={value}" for name, value in variables.items()]
        python = ("env", "-i", *settings, environment / "bin" / "python")
        address = fork_server("torch", python=python)
        variables["FORK_SERVER"] = os.pathsep.join([address, "watch", "audit"])
    with ssh_server(folder, variables) as server:
        write_project(server.home / ODD)
        yield Board(server, environment)
    assert not list(folder.rglob("hit"))


@pytest.fixture
def slow_link(board):
    with contextlib.closing(SlowLink(board.server.port, round_trip_s=0.03)) as relay:
        yield relay


def test_run_finds_its_model_there_and_writes_here(board, command, tmp_path):
    saved, table = tmp_path / "run.latency", tmp_path / "run.csv"
    options = ["--iterations", 60, "--json", "--save", saved, "--csv", table, "--device", "cpu"]
    done = command("run", f"~/{ODD}/net.py:net", *board.words(), *options)
    assert done.returncode == 0, done.stderr
    assert done.document["environment"]["via"] == board.server.prefix()
    assert done.document["runs"][0]["latency_ms"]["median"] >= 3
    assert [int(row["iteration"]) for row in read_csv(table)] == list(range(60))
    assert "Machine" in command("report", saved).stdout


@pytest.mark.parametrize(
    ("words", "key"),
    [
        ("layers --no-first-call", "layers"),
        ("coldstart --repeats 1 --remedies none", "phases"),
        ("compare --set 2:input=3x5 --seconds 0.3 --no-details", "comparisons"),
        ("sweep --over batch=1,2 --seconds 0.01", "points"),
    ],
)
def test_each_probe_gives_its_result(board, command, words, key):
    name, *options = words.split()
    done = command(name, f"{ODD}/net.py:net", *options, *board.words(), "--json", "--device", "cpu")
    assert done.returncode == 0, done.stderr
    assert done.document[key] and done.document["environment"]["via"]


@pytest.mark.preloaded("torch")
def test_compare_takes_a_side_on_each_machine(board, command, small):
    there = ["--set", f"2:via={board.server.prefix()}", "--set", f"2:python={board.python}"]
    options = ["--seconds", 0.3, "--no-details", "--device", "cpu", "--json"]
    found = command("compare", small("sleeper(30)"), f"{ODD}/net.py:net", *there, *options).document
    assert [bool(side["environment"]["via"]) for side in found["sides"]] == [False, True]
    [comparison] = found["comparisons"]
    assert comparison["ratio"] < 0.5 and not comparison["interleaved"]


def test_a_script_is_watched_and_audited_with_its_streams(board, command):
    script = [f"~/{ODD}/loop.py", f"{ODD}/note.txt", 30]
    done = command("watch", *board.words(), *script, input="a line\n")
    assert done.stdout.startswith("read a line a note\n") and "done" in done.stderr
    assert "time.sleep(0.004)" in done.stdout and done.returncode == 0
    audited = command("audit", "--json", *board.words(), *script).document
    assert [(t["count"], t["verdict"]) for t in audited["timers"]] == [(30, "sound")]
    missing = command("watch", "--json", *board.words(), ROOT / "tests" / "no.py")
    assert missing.returncode == 2 and "looked for through ssh" in missing.stderr


def test_send_copies_what_is_needed_once_and_again_after_an_edit(
    board, command, slow_link, tmp_path
):
    project = write_project(tmp_path / ODD)
    (project / "secrets.py").write_text("KEY = 1")
    np.save(project / "x.npy", np.random.default_rng(0).random((40_000, 5), np.float32))

    def run():
        before, words = slow_link.bytes_sent, [*board.words(slow_link.port), "--device", "cpu"]
        options = ["--send", "--input", project / "x.npy", "--iterations", 3, "--json"]
        return command("run", f"{project}/net.py:net", *words, *options), (
            slow_link.bytes_sent - before
        )

    (first, first_bytes), (_, second_bytes) = run(), run()
    assert first.document["model"]["inputs"][0]["shape"] == [40_000, 5], first.stderr
    assert first_bytes > 800_000 > 30 * second_bytes
    assert "/sent/" not in first.stdout and not list(board.server.home.rglob("secrets.py"))
    out = ["--send", "--budget", 1, "--out", tmp_path / "out", "--device", "cpu", "--json"]
    assert command("tune", f"{project}/net.py:net", *board.words(), *out).document["candidates"]
    code = ast.parse((tmp_path / "out" / "run.py").read_text())
    assert f"{project}/net.py" in [getattr(node, "value", None) for node in ast.walk(code)]
    (project / "parts" / "width.py").write_text("WIDTH = 6")
    assert "6x2" in run()[0].stderr
    words = ["--loop", f"{project}/loop.py:4", project / "loop.py", project / "note.txt", 3]
    watched = command("watch", "--send", *board.words(), *words, input="")
    assert watched.stdout.startswith("read  a note\n") and watched.returncode == 0, watched.stderr


def test_a_link_that_stalls_while_it_opens_is_given_up_at_both_ends(board, tmp_path, monkeypatch):
    for module in (link, handshake):
        monkeypatch.setattr(module, "LOST_AFTER_S", 1.0)
    with contextlib.closing(SlowLink(board.server.port, bits_per_s=2e6)) as relay:
        via = f"{board.server.prefix(relay.port)} env XDG_CACHE_HOME=/dev/null TMPDIR={tmp_path}"
        opening, deadline = link.Link(place.Place(via)), time.monotonic() + 30
        while not opening.failure or any(tmp_path.iterdir()):
            assert time.monotonic() < deadline
            if relay.bytes_sent > 30_000:
                relay.flows.clear()
            time.sleep(0.02)
        opening.close()
    assert opening.failure.id == "usage" and "silent" in opening.failure.text


def test_the_doctor_says_what_is_missing_there(board, command, tmp_path):
    empty = bare_environment(tmp_path / "empty", with_torch=False)
    found = command("doctor", "--via", board.server.prefix(), "--python", empty, "--json").document
    assert {"no-torch", "no-numpy"} < {check["id"] for check in found["checks"]}
    done = command("run", "demo:rollout", "--via", board.server.prefix(), "--python", empty)
    assert done.returncode == 2 and "has no torch" in done.stderr


@pytest.mark.parametrize(
    ("options", "python", "said"),
    [
        (["-o", "UserKnownHostsFile=/dev/null"], "", "in a terminal, where you can check"),
        (["-o", "PubkeyAuthentication=no"], "", "Log in with a key or an agent"),
        (["-tt"], "", "Drop its -t"),
        (["-n"], "", "must pass stdin on"),
        ([], "/nowhere/python3", "Name its interpreter with --python"),
        ([], "no where", "there is no such file"),
    ],
)
def test_a_link_that_cannot_start_names_the_cure(board, command, options, python, said):
    words = ["--via", board.server.prefix(None, *options), "--python", python, "--json"]
    done = command("run", "demo:rollout", *words, stdin=subprocess.DEVNULL, timeout=60)
    assert (done.returncode, done.document["error"]["id"]) == (2, "usage") and said in done.stderr


def test_a_terminal_shows_the_question_of_ssh_and_ctrl_c_ends_the_run_in_order(board, tmp_path):
    via = board.server.prefix(None, "-o", f"UserKnownHostsFile={tmp_path}/known")
    saved = tmp_path / "run.latency"
    words = ["run", f"{ODD}/net.py:net", "--via", via, "--python", board.python, "--seconds", 60]
    words += ["--save", saved, "--device", "cpu"]
    ours, theirs = pty.openpty()
    start = ["setsid", "--ctty", sys.executable, "-m", "latencygui", *map(str, words)]

    def read_until(text):
        shown = b""
        while text not in shown:
            assert select.select([ours], [], [], 60)[0], shown
            shown += os.read(ours, 4096)

    with subprocess.Popen(start, stdin=theirs, stdout=theirs, stderr=theirs, cwd=ROOT) as process:
        try:
            read_until(b"(yes/no")
            assert not select.select([ours], [], [], 0.6)[0], "the question was drawn over"
            os.write(ours, b"yes\n")
            read_until(b"calls   stopwatch")
            os.write(ours, b"\x03")
            read_until(b"True cost")
            assert process.wait(30) == 130
        finally:
            process.kill()
    assert load_recording(saved).runs[0].outcome == "stopped"


def choose(user, via, python):
    user.click(user.window.place_sign.choose)
    dialog = user.dialog(PlaceDialog)
    dialog.machine.setCurrentText(via)
    user.type_into(dialog.path, str(python))
    user.until(lambda: place.current.via == via or dialog.problem.text())
    return dialog


def has_ended(process):
    with contextlib.suppress(psutil.NoSuchProcess):
        return process.status() == psutil.STATUS_ZOMBIE
    return True


def test_the_window_measures_there_and_outlives_its_link(
    board, open_window, slow_link, monkeypatch, tmp_path
):
    user, via = open_window(), board.server.prefix(slow_link.port)
    refusing = choose(user, "no-such-program board", "")
    assert "no no-such-program here" in refusing.problem.text()
    refusing.reject()
    choose(user, via, board.python)
    user.until(lambda: "board" in user.window.place_sign.choose.text())

    user.click(user.window.place_sign.open_there)
    asking = user.dialog(QInputDialog)
    asking.setTextValue(f"{ODD}/net.py:net")
    asking.accept()
    user.wait_for_calls(20)
    user.next_run(lambda: user.window.engine.change(device="cpu-queue"))
    for key in ("synchronize", "cuda_events", "empty_cache"):
        before = getattr(user.status.settings, key)
        assert getattr(user.flip(key).conditions.settings, key) != before
    # cuDNN is not there, so its switch is off. The setting must arrive all the same.
    user.next_run(lambda: user.window.engine.change(cudnn_benchmark=True))
    assert user.summary.conditions.settings.cudnn_benchmark and len(user.plotted()) > 40

    monkeypatch.setattr(link, "LOST_AFTER_S", 5.0)
    for break_link, said in ((slow_link.cut, "was cut"), (slow_link.flows.clear, "silent")):
        worker, had, runs = board.worker, user.status.recording.sample_count, user.status.reports
        break_link()
        if said == "silent":
            user.until(lambda: user.status.link_silent_s)
        assert said in user.wait_for_failure().text
        assert user.status.recording.sample_count >= had
        slow_link.flows.set()
        user.until(lambda worker=worker: has_ended(worker))
        user.click(user.window.banner.remedies[0])
        user.until(lambda: not user.status.failure)
        user.wait_for_calls(5, run=len(runs) + 1)

    torch.save(torch.nn.Sequential(torch.nn.Linear(3, 3), Runs()), tmp_path / "own.pt")
    user.open_through_dialog(tmp_path / "own.pt")
    assert user.wait_for_failure().id == "needs-trust"
    assert len(list(board.server.home.rglob("own.pt"))) == 1
    user.window.commands["place"].trigger()
    assert user.dialog(PlaceDialog).machine.itemText(1) == via
    # The open model is a path there, which here would be another file.
    assert user.status.request.source == f"{ODD}/net.py:net"
    user.click(user.dialog(PlaceDialog).own)
    user.until(lambda: user.status.request is None)
    assert not user.status.failure and not user.status.recording.runs


class Runs(torch.nn.Module):
    def __reduce__(self):
        return eval, ("__import__('torch').nn.Tanh()",)


def test_a_recording_never_brings_its_prefix_along(command, open_window, small, tmp_path):
    saved, mark = tmp_path / "run.latency", tmp_path / "ran"
    via = f"""env TOKEN=hunter22 XDG_CACHE_HOME={tmp_path} sh -c 'touch {mark}; exec "$@"' sh"""
    words = ["--via", via, "--python", sys.executable, "--iterations", 30, "--save", saved]
    assert command("run", small("tiny"), *words).returncode == 0
    mark.unlink()
    assert b"hunter22" not in saved.read_bytes()
    assert command("compare", saved, saved).returncode == 0
    user = open_window(saved)
    user.until(lambda: user.status.is_opened)
    assert not mark.exists() and user.window.place_sign.choose.text().endswith("this machine")
