"""Killed windows, two windows at once, and a disk that will not take the recording."""

import contextlib
import subprocess
import sys
import time

import psutil
import pytest
from conftest import ROOT
from PySide6.QtWidgets import QMessageBox
from window_driver import read_csv

from latencygui.records.errors import Failure
from latencygui.storage.claims import take_interrupted
from latencygui.storage.recording_file import load_recording, save_recording
from latencygui.storage.unsaved import unsaved_recordings
from latencygui.ui.shell.recent import recent_entries

pytestmark = pytest.mark.preloaded("torch")

NOISE_S = 1.0  # for a busy machine, on top of the promised second
LOGGING_MODEL = """
import time, torch
def model(ms, log):
    file = open(log, "a", buffering=1)
    def call(x):
        time.sleep(ms / 1e3)
        print(time.time(), file=file)
        return x + 1
    return call, torch.ones(4)
"""


def kill_while_measuring(folder, ms, words, worker_too, after_s=2.6):
    """Returns when each call finished, in seconds before the kill."""
    source, log = folder / "logged.py", folder / "calls.log"
    source.write_text(LOGGING_MODEL)
    log.write_text("")
    window = subprocess.Popen(
        [sys.executable, "-m", "latencygui", f"{source}:model({ms}, {str(log)!r})", *words],
        cwd=ROOT,
    )
    try:
        while not log.read_text():
            assert window.poll() is None
            time.sleep(0.05)
        time.sleep(after_s)
        assert take_interrupted() == []  # it is still being written
        children = psutil.Process(window.pid).children(recursive=True)
    finally:
        killed_at = time.time()
        window.kill()
    for child in children if worker_too else ():
        with contextlib.suppress(psutil.NoSuchProcess):  # its guard may be quicker
            child.kill()
    window.wait()
    return [killed_at - float(line) for line in log.read_text().split()]


def missing_s(ages, recording):
    return max(ages[recording.sample_count :], default=0)


@pytest.mark.parametrize(
    ("ms", "words", "worker_too", "saved"),
    [
        (400, ["--device", "cpu"], False, True),
        (30, ["--device", "cpu-queue", "--no-sync"], True, False),
    ],
)
def test_the_next_window_offers_what_a_killed_one_had_measured(
    open_window, tmp_path, ms, words, worker_too, saved
):
    words = [*words, "--save", tmp_path / "é b.latency"] if saved else words
    ages = kill_while_measuring(tmp_path, ms, words, worker_too)
    user = open_window()
    offer = user.window.saver.recovery
    user.until(offer.isVisible)
    assert ("é b.latency" if saved else "model") in offer.message.text()
    assert take_interrupted() == []  # a third window would not offer it again
    user.click(offer.accept)
    user.until(lambda: user.status.reports)
    print(f"missing: {missing_s(ages, user.status.recording):.2f} s")
    assert missing_s(ages, user.status.recording) < 1 + NOISE_S
    assert user.summary.outcome == "interrupted" and not offer.isVisible()


def test_a_full_disk_and_a_second_writer_lose_nothing(open_window, small, tmp_path):
    resource = pytest.importorskip("resource")
    first, second = tmp_path / "first.latency", tmp_path / "second.latency"
    user = open_window(small("sleeper(0.2)"), save=first)
    banner = user.window.banner
    user.wait_for_calls(20)
    user.until(first.exists)
    other = open_window(first)
    other.until(lambda: other.status.reports)
    other.window.engine.save(first)
    assert "another latencygui" in other.wait_for_failure().text
    with pytest.raises(Failure, match="another latencygui"):
        save_recording(other.status.recording, first)
    other.window.close()

    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (first.stat().st_size, limits[1]))
    try:
        user.until(banner.isVisible)
        assert f"Could not write {first}" in banner.message.text()
        assert user.window.status_line.where.text().endswith("not saved")
        user.wait_for_calls(user.summary.iterations + 100)
        user.stop()
        user.window.commands["quit"].trigger()
        assert user.window.isVisible()
        user.dialog(QMessageBox).close()
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert 0 < load_recording(first).sample_count < len(user.plotted())
    user.export(tmp_path / "calls.csv")
    assert len(read_csv(tmp_path / "calls.csv")) == len(user.plotted())
    user.click(banner.remedies[0])
    user.choose_file(second)
    user.until(lambda: not banner.isVisible())
    assert load_recording(second).sample_count == len(user.plotted())

    user.window.close()
    assert take_interrupted() == [] == unsaved_recordings()
    assert {each.title for each in recent_entries()} == {
        first.name,
        second.name,
        "small_models.py:sleeper(0.2)",
    }
