"""Each failure is real, in the real command."""

import os
import socket
import subprocess
import sys

import pytest
from conftest import ROOT

from latencygui.doctor import desktop_facts as desktop
from latencygui.records.errors import Failure

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="about X11 and ELF libraries")


@pytest.fixture(autouse=True)
def no_screen(monkeypatch):
    for name in ("DISPLAY", "WAYLAND_DISPLAY", "QT_QPA_PLATFORM"):
        monkeypatch.delenv(name, raising=False)


@pytest.fixture
def port():
    """Ours, so that no real display is asked. X11 counts its displays from port 6000."""
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        yield held, f"127.0.0.1:{held.getsockname()[1] - 6000}"


def python(code, **variables):
    words, environment = [sys.executable, "-c", code], {**os.environ, **variables}
    return subprocess.run(words, capture_output=True, text=True, cwd=ROOT, env=environment)


@pytest.mark.parametrize(
    ("platform", "spoiled", "said"),
    [
        ("", "", "no display"),
        ("xbc", "", "Qt has no such platform. Unset it, or choose from: "),
        ("offscreen", "libEGL.so.1", "cannot be loaded: libEGL.so.1"),
        ("xcb", "libxcb-cursor.so.0", "cannot be loaded: libxcb-cursor.so.0"),
    ],
)
def test_no_start_ends_in_an_abort(command, tmp_path, platform, spoiled, said):
    if spoiled:
        (tmp_path / spoiled).touch()  # the loader finds this one first, and gives up
    changed = {"QT_QPA_PLATFORM": platform, "LD_LIBRARY_PATH": str(tmp_path)}
    done = command(env={**os.environ, **changed})
    assert done.returncode == 2
    assert said in done.stderr and done.stderr.count("\n") == 1


@pytest.mark.parametrize("listens", [False, True])
def test_a_display_that_refuses_or_never_answers(monkeypatch, port, listens):
    if listens:
        port[0].listen()
    monkeypatch.setenv("DISPLAY", port[1])
    monkeypatch.setattr(desktop, "DISPLAY_LIMIT_S", 0.2)
    with pytest.raises(Failure, match=f"{port[1]} does not answer"), desktop.require_display():
        pass


def test_under_pythonw_a_missing_pyside_reaches_the_log_and_the_user(private_home, tmp_path):
    (tmp_path / "notify-send").write_text(f'#!/bin/sh\necho "$@" > "{tmp_path}/told"')
    (tmp_path / "notify-send").chmod(0o755)
    done = python(
        "import sys; sys.stdout = sys.stderr = sys.modules['PySide6'] = None\n"
        "from latencygui.__main__ import main; sys.exit(main([]))",
        PATH=str(tmp_path),
    )
    assert (done.returncode, done.stderr) == (2, "")
    for told in (private_home / "window.log", tmp_path / "told"):
        assert "-m pip install PySide6-Essentials" in told.read_text()


def test_a_program_that_calls_us_gets_an_exception_and_lives():
    done = python(
        "from latencygui.ui.shell.startup import Failure, start_qt\n"
        "try: start_qt()\nexcept Failure as failure: print(failure)",
        QT_QPA_PLATFORM="xbc",
    )
    assert done.returncode == 0 and "no such platform" in done.stdout
