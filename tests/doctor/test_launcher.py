import shutil
import subprocess
import sys
import time
import zipfile
from pathlib import Path

import pytest
from conftest import ROOT

from latencygui.cli import launcher
from latencygui.cli.arguments import parse
from latencygui.records.errors import Failure
from latencygui.records.folders import resource

TOOLS = ("gio", "desktop-file-validate", "appstreamcli", "update-mime-database")


def output(*words):
    return subprocess.check_output(words, text=True)


@pytest.mark.skipif(not all(map(shutil.which, TOOLS)), reason=f"needs {TOOLS}")
@pytest.mark.parametrize("folder", ["my envs é", "50% \"a\" 'b' $c `d` \\e"])
def test_the_desktop_knows_a_recording_and_starts_us_on_it(monkeypatch, tmp_path, folder):
    home, program = tmp_path / "data", tmp_path / folder / "latencygui-window"
    program.parent.mkdir()
    program.write_text(f'#!/bin/sh\ncd "{tmp_path}"; printf "%s|" "$@" > draft; mv draft started')
    program.chmod(0o755)
    monkeypatch.setenv("XDG_DATA_HOME", str(home))
    monkeypatch.setattr(sys, "argv", [str(program.with_name("latencygui"))])
    launcher.launcher(parse(["launcher"]))
    assert output("desktop-file-validate", home / launcher.ENTRY) == ""
    output("appstreamcli", "validate", "--no-net", *(home / "metainfo").iterdir())

    by_magic, by_name = tmp_path / "no suffix", tmp_path / "a.latency"
    shutil.copy(resource("lesson-queue.latency"), by_magic)
    by_name.write_bytes(bytes(100))
    kind = ("gio", "info", "--attributes=standard::content-type")
    assert all("x-latencygui-recording" in output(*kind, file) for file in (by_magic, by_name))
    output("gio", "launch", home / launcher.ENTRY, by_magic)
    deadline = time.monotonic() + 20
    while not (tmp_path / "started").exists() and time.monotonic() < deadline:
        time.sleep(0.02)
    assert (tmp_path / "started").read_text() == f"{by_magic}|"

    launcher.launcher(parse(["launcher", "--remove"]))
    assert not list(home.rglob("*latencygui*"))
    assert "latencygui-recording" not in output(*kind, by_magic)


def test_other_systems_are_told_what_to_do(monkeypatch):
    monkeypatch.setattr(launcher, "window_program", lambda: "/env/latencygui-window")
    monkeypatch.setattr(sys, "platform", "darwin")
    with pytest.raises(Failure, match="shortcut to /env/latencygui-window"):
        launcher.launcher(parse(["launcher"]))


def test_the_wheel_has_all_that_the_checkout_reads(tmp_path):
    building = pytest.importorskip("hatchling.builders.wheel")
    [wheel] = building.WheelBuilder(str(ROOT)).build(directory=str(tmp_path), versions=["standard"])
    with zipfile.ZipFile(wheel) as archive:
        archive.extractall(tmp_path / "site")
        names = set(archive.namelist())
    wanted = {str(path.relative_to(ROOT)) for path in ROOT.glob("latencygui/**/*.py")}
    assert wanted | {f"latencygui/resources/{p.name}" for p in resource("").iterdir()} <= names
    code = "from latencygui.cli.launcher import FILES; print(*FILES.values(), sep='\\n')"
    found = subprocess.check_output([sys.executable, "-c", code], cwd=tmp_path / "site", text=True)
    for path in map(Path, found.splitlines()):
        assert path.is_relative_to(tmp_path) and path.is_file()
