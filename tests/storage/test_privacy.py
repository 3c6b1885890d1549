"""What is meant for sharing holds no home folder, and no arguments or output of a script."""

import contextlib
import json
import os
import shutil
import sqlite3
import subprocess
import sys
from pathlib import Path

import pytest
from conftest import ROOT
from PySide6.QtGui import QGuiApplication

from latencygui.__main__ import main
from latencygui.probes.layers.chrome_trace import write_chrome_trace
from latencygui.probes.presenter import typed_result
from latencygui.storage import privacy
from latencygui.storage.privacy import shareable
from latencygui.storage.recording_file import load_recording
from latencygui.text.loop_code import loop_code
from latencygui.ui.widgets.code_view import CodeView

RESULTS = ROOT / "tests" / "data" / "format-1-results.latency"
SECRETS = ("alice", "hf_secret", "printed-key")
NET = """
import torch
def net(folder):
    assert open(folder + "/net.py")
    return torch.nn.Linear(2, 2), torch.ones(1, 2)
"""


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    (folder := tmp_path / "alice").mkdir()
    monkeypatch.setenv("HOME", str(folder))
    monkeypatch.setattr(privacy, "keep_private", False)  # And it is put back afterwards.
    return folder


def leaks(content):
    content = content.read_bytes().decode("latin-1") if isinstance(content, Path) else content
    return [secret for secret in SECRETS if secret in content]


@pytest.fixture
def released(tmp_path):
    """A recording of release 0.1.0 from another machine, with a home folder in all its names."""

    def planted(value, key=""):
        if isinstance(value, dict):
            return {name: planted(item, name) for name, item in value.items()}
        if isinstance(value, list):
            return (
                ["--token", "hf_secret"] if key == "arguments" else [planted(v, key) for v in value]
            )
        if key in ("snippet", "code", "setup_code") and value:
            return f"open('/home/alice/best.pth')\n{value}"
        is_named = key in ("name", "source", "file", "script", "notes", "names") and isinstance(
            value, str
        )
        return "printed-key" if key == "output" else f"/home/alice/{value}" if is_named else value

    path = Path(shutil.copy(RESULTS, tmp_path / "released.latency"))
    with contextlib.closing(sqlite3.connect(path)) as database, database:
        database.create_function("plant", 1, lambda text: json.dumps(planted(json.loads(text))))
        for table, column in (("facts", "json"), ("runs", "conditions"), ("results", "json")):
            database.execute(f"UPDATE {table} SET {column} = plant({column}), crc32 = NULL")
    return path


@pytest.mark.parametrize("asked", [[], ["--keep-private"]])
def test_an_audits_files_are_private_unless_asked(asked, command, home, tmp_path):
    (script := home / "infer.py").write_text(
        "import time\nt = time.time()\nprint('printed' + '-key')\nprint(time.time() - t)\n"
    )
    saved, page, table = (tmp_path / f"a.{suffix}" for suffix in ("latency", "html", "csv"))
    outputs = ("--save", saved, "--html", page, "--csv", table)
    done = command("audit", "--json", *outputs, *asked, script, "--token", "hf_secret")
    assert done.returncode == 0 and leaks(done.stdout) == [*SECRETS]
    expected = ([*SECRETS], ["alice"]) if asked else ([], [])
    assert (leaks(saved), leaks(table)) == expected and leaks(page) == []
    assert len(load_recording(saved).results[0].data["timers"]) == 1


@pytest.mark.preloaded("torch")
def test_the_code_in_a_recording_still_runs_without_the_home_folder(command, home, tmp_path):
    (home / "net.py").write_text(NET)
    saved, page, table = (tmp_path / f"a.{suffix}" for suffix in ("latency", "html", "csv"))
    model = f"{home / 'net.py'}:net({str(home)!r})"
    outputs = ("--save", saved, "--html", page, "--csv", table)
    done = command("run", model, "--device", "cpu", "--iterations", 5, *outputs)
    assert done.returncode == 0, done.stderr
    assert [leaks(path) for path in (saved, page, table)] == [[]] * 3
    conditions = load_recording(saved).runs[0].conditions
    assert conditions.model.source == "~/net.py:net('~')"
    ran = subprocess.run([sys.executable, "-c", loop_code(conditions, 1)], capture_output=True)
    assert b"stopwatch" in ran.stdout, ran.stderr


def test_a_released_recording_opens_whole_and_its_exports_do_not_leak(released, tmp_path, capsys):
    main(["report", str(released), "--json"])
    assert leaks(capsys.readouterr().out) == [*SECRETS]
    files = {flag: tmp_path / flag for flag in ("--html", "--csv", "--summary-csv")}
    words = ["report", str(released), "--markdown", *(f"{k}={v}" for k, v in files.items())]
    for asked, expected in (([], []), (["--keep-private"], ["alice"])):
        assert main([*words, *asked]) == 0
        summary = capsys.readouterr().out
        layers = typed_result(load_recording(released).results[0]).data
        write_chrome_trace(trace := tmp_path / "trace", layers)
        assert [leaks(each) for each in (summary, trace, *files.values())] == [expected] * 5
        assert "damaged" not in summary


def test_the_windows_copies_are_private_unless_asked(released, open_window, tmp_path):
    user = open_window(released)
    user.until(lambda: user.status.reports)
    window = user.window

    def copies(name):
        window.tabs.show_tab("latency")
        user.export(picture := tmp_path / f"{name}.svg", "svg")
        window.commands["save"].trigger()
        user.choose_file(saved := tmp_path / f"{name}.latency")
        user.until(lambda: user.status.path == saved)
        found = [leaks(saved), leaks(picture)]
        actions = [window.commands[each].trigger for each in ("summary", "copy_code")]
        actions.append(lambda: window.tabs.show_tab("coldstart").findChild(CodeView).copy_all())
        actions.append(lambda: window.tabs.show_tab("tune")._copy_script())
        for copy in actions:
            QGuiApplication.clipboard().clear()
            copy()
            assert QGuiApplication.clipboard().text()
            found.append(leaks(QGuiApplication.clipboard().text()))
        return found

    assert copies("shared") == [[]] * 6
    window.commands["private"].trigger()
    assert copies("mine") == [[*SECRETS], *[["alice"]] * 5]


@pytest.mark.parametrize(
    ("own", "text", "shared"),
    [
        ("/home/al", "in /home/al, /home/al/x and /home/al.", "in ~, ~/x and ~."),
        ("/home/al", "/home/alice/x /mnt/c/Users/bo.b/x /root/x", "<home>/x <home>/x <home>/x"),
        ("/home/al", "cc -I/home/al/include", "cc -I/<home>/include"),
        ("/home/al", r"C:\Users\Bo B\x 'D:\\users\\bo\\x'", r"<home>\x '<home>\\x'"),
        ("/root", "/rootfs/x /data/root/x /root/x", "/rootfs/x /data/root/x ~/x"),
        ("/", "/data/x 1 / 2", "/data/x 1 / 2"),
        (r"C:\Users\Al B", r"c:\users\al b\x C:/Users/Al B/x", r"~\x ~/x"),
        (
            r"C:\Users\Al",
            "load('C:\\\\Users\\\\Al\\\\x')\n",
            "import os\nload(os.path.expanduser('~\\\\x'))\n",
        ),
    ],
)
def test_each_spelling_of_a_home_folder_is_hidden_and_no_other_path(own, text, shared, monkeypatch):
    monkeypatch.setattr(os.path, "expanduser", lambda _: own)
    assert shareable(text) == shared == shareable(shared)


def test_code_still_finds_a_file_whose_path_starts_with_two_slashes(home):
    exec(code := shareable(f"import sys\npath = '/{home}/best.pth'"), variables := {})
    assert not leaks(code) and variables["path"] == f"{home}/best.pth"
