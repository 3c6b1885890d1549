"""The journey once more, in a window on an X server, by a real pointer and keyboard."""

import json
import os
import shutil
import subprocess
import sys
import time

import pytest
from conftest import ROOT
from window_driver import read_csv

pytestmark = pytest.mark.skipif(
    not (shutil.which("Xvfb") and shutil.which("xdotool")), reason="needs Xvfb and xdotool"
)

# The real program, which also tells us what a person would see: where things are, what they say.
PROGRAM = """
import json, os, sys
from PySide6.QtCore import QTimer
from PySide6.QtWidgets import QAbstractButton, QApplication, QLabel
from latencygui.__main__ import main
from latencygui.ui.shell.main_window import MainWindow

def describe():
    top = QApplication.activeModalWidget() or window
    buttons = {
        each.text().replace("&", ""): each.mapToGlobal(each.rect().center()).toTuple()
        for each in top.findChildren(QAbstractButton) if each.isVisible() and each.isEnabled()
    }
    text = " ".join(each.text() for each in top.findChildren(QLabel) if each.isVisible())
    plotted = len(window.explorer.plots.timeline)
    with open(sys.argv[1] + ".new", "w") as file:
        json.dump({"buttons": buttons, "text": text, "plotted": plotted}, file)
    os.replace(sys.argv[1] + ".new", sys.argv[1])

def show(self, show=MainWindow.show):
    global window
    window = self
    show(self)
    timer = QTimer(self, interval=100)
    timer.timeout.connect(describe)
    timer.start()

MainWindow.show = show
sys.exit(main(["--device", "cpu-queue"]))
"""


@pytest.fixture
def display():
    server = subprocess.Popen(
        ["Xvfb", "-displayfd", "1", "-nolisten", "tcp", "-screen", "0", "1366x768x24"],
        stdout=subprocess.PIPE,
        text=True,
    )
    with server:
        yield {
            **os.environ,
            "DISPLAY": f":{server.stdout.readline().strip()}",
            "QT_QPA_PLATFORM": "xcb",
        }
        server.terminate()


@pytest.mark.preloaded("torch", "torchvision")
def test_open_flip_and_export(display, tmp_path):
    import torch
    import torchvision

    torch.save(torchvision.models.squeezenet1_1().state_dict(), tmp_path / "model.pth")
    screen = tmp_path / "screen.json"
    program = subprocess.Popen([sys.executable, "-c", PROGRAM, screen], env=display, cwd=ROOT)

    def see(part, wanted):
        deadline = time.monotonic() + 60
        while time.monotonic() < deadline and program.poll() is None:
            seen = json.loads(screen.read_text()) if screen.exists() else {part: ()}
            if wanted in seen[part]:
                return seen
            time.sleep(0.1)
        pytest.fail(f"never saw {wanted!r} in {screen.read_text()}")

    def xdotool(*words):
        return subprocess.check_output(["xdotool", *map(str, words)], env=display, text=True)

    def click(label):
        xdotool("mousemove", *see("buttons", label)["buttons"][label], "click", 1)

    def type_file_name(path):
        see("text", "File &name")
        x, y = see("buttons", "Cancel")["buttons"]["Cancel"]
        # With no window manager, nothing gives a new dialog the keyboard.
        where = xdotool("mousemove", x - 200, y - 28, "getmouselocation")
        xdotool("windowfocus", "--sync", where.rpartition(":")[2].strip())
        xdotool("click", 1, "key", "ctrl+a")
        xdotool("type", path)
        xdotool("key", "Return")

    try:
        click("Open a checkpoint…")
        type_file_name(tmp_path / "model.pth")
        see("text", "Your stopwatch is right")
        click("synchronize")
        see("text", "The queue filled at iteration")
        click("empty_cache")
        see("text", "empty_cache() is where the time went")
        click("Stop")
        plotted = see("text", "Stopped")["plotted"]
        click("Export…")
        click("Choose a file…")
        type_file_name(tmp_path / "out.csv")
        see("text", "Exported")
        program.terminate()
        assert program.wait(20) == 130
    finally:
        program.kill()
        program.wait()
    rows = read_csv(tmp_path / "out.csv")
    assert len(rows) == plotted
    assert list(dict.fromkeys((row["synchronize"], row["empty_cache"]) for row in rows)) == [
        ("true", "false"),
        ("false", "false"),
        ("false", "true"),
    ]
