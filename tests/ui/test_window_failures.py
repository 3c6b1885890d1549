"""Whatever the model does, the window lives, the samples stay, and Start works."""

import os
import subprocess
import sys
import time

import psutil
import pytest
from conftest import ROOT

from latencygui.storage.recording_file import load_recording

pytestmark = pytest.mark.preloaded("torch")


@pytest.mark.parametrize(
    ("how", "said", "detail"),
    [
        ("raise", "ValueError: <b>planted</b> fault", "_misbehave"),
        ("memory", "ran out of memory", "torch.empty"),
        pytest.param("segfault", "Segmentation fault", "_misbehave", marks=pytest.mark.preloaded()),
    ],
)
def test_a_failing_model(open_window, small, tmp_path, how, said, detail):
    user = open_window(small(f"faulty({how!r}, once={str(tmp_path / 'once')!r})"))
    user.wait_for_failure()
    banner = user.window.banner
    assert said in banner.message.text()
    assert len(user.plotted()) == 20 and user.summary.outcome == "failed"
    user.click(banner.show_details)
    assert banner.details.isVisible() and detail in banner.details.toPlainText()
    assert user.start(30).number == 2
    assert not banner.isVisible()


@pytest.mark.preloaded()
def test_stop_ends_a_hung_model(open_window, small, tmp_path, monkeypatch):
    monkeypatch.setattr("latencygui.engine.engine.NOTABLE_SILENCE_S", 1.0)
    monkeypatch.setattr("latencygui.engine.activity.STOP_GRACE_S", 0.5)
    user = open_window(small(f"faulty('hang', once={str(tmp_path / 'once')!r})"))
    user.until((tmp_path / "once").exists)
    user.until(lambda: "No call has returned" in user.window.status_line.text.text())
    user.press("stop")
    assert user.wait_for_failure().id == "timeout"
    assert len(user.plotted()) == 20
    assert user.start(30).number == 2


@pytest.mark.preloaded("torch", "torchvision")
def test_a_bad_shape_or_file_is_named_and_nothing_is_lost(open_window, small, tmp_path):
    user = open_window(small("tiny"))
    user.wait_for_calls(5)
    field, banner = user.page.model_bar.input, user.window.banner
    user.type_into(field, "1x3xsixteen")
    user.until(banner.isVisible)
    assert "1x3xsixteen" in banner.message.text()
    assert user.status.phase == "measuring" and field.text() == "1x3xsixteen"

    user.type_into(field, "1x5x16x16")
    user.until(lambda: "1x5x16x16" in banner.message.text() and user.status.phase == "idle")
    assert "3 channels" in banner.message.text()
    runs = len(user.status.reports)
    user.type_into(field, "1x3x8x8")
    user.until(lambda: not banner.isVisible())
    user.wait_for_calls(5, runs + 1)

    (tmp_path / "empty.pt").touch()
    user.open_through_dialog(tmp_path / "empty.pt")
    assert "empty" in user.wait_for_failure().text
    assert len(user.status.reports) == runs + 1
    assert user.start().conditions.workload.inputs[0].shape == (1, 3, 8, 8)


@pytest.mark.preloaded()
def test_a_corrected_first_input_still_gets_the_first_call_and_clear_keeps_the_model(
    open_window, small
):
    user = open_window(small(f"tiny({' ' * 300})"), inputs=("1x5x8x8",))  # too long for a file name
    assert user.wait_for_failure().id == "needs-input"
    user.type_into(user.page.model_bar.input, "1x3x8x8")
    user.until(lambda: not user.window.banner.isVisible())
    assert user.wait_for_calls(5, 2).conditions.cold
    for child in psutil.Process().children():
        if "launch.py" in " ".join(child.cmdline()):
            child.kill()
    assert user.wait_for_failure().id == "worker-died"
    user.press("clear")
    user.until(lambda: not user.status.reports)
    assert user.start().number == 1


def test_pause_holds_between_two_runs_and_after_a_quick_resume(open_window, small):
    user = open_window(small("sleeper(150)"))
    engine = user.window.engine
    user.wait_for_calls(2)
    engine.change(idle_ms=1.0)
    engine.pause()
    user.until(lambda: user.status.phase == "idle")
    user.start(2)
    engine.pause()
    user.until(lambda: user.status.phase == "paused" and not user.status.parks)
    engine.start()
    engine.pause()
    user.watch(2.5)
    assert (user.status.phase, user.status.silent_s) == ("paused", 0)


def test_a_failed_export_is_reported_in_the_page(open_window, small, tmp_path):
    user = open_window(small("sleeper(2)"))
    user.wait_for_calls(5)
    user.window.exporter.export_table(tmp_path / "gone" / "out.csv", "iterations", None, False)
    user.until(user.window.banner.isVisible)
    assert "there is no folder" in user.window.banner.message.text()
    user.wait_for_calls(user.summary.iterations + 20)


@pytest.mark.preloaded()
def test_a_hung_worker_does_not_outlive_a_killed_window(small, tmp_path):
    marker, saved = tmp_path / "pid", tmp_path / "r.latency"
    model = small(f"faulty('hang', at=1000, once={str(marker)!r})")
    window = subprocess.Popen(
        [sys.executable, "-m", "latencygui", model, "--device", "cpu", "--save", saved],
        cwd=ROOT,
        env={**os.environ, "QT_QPA_PLATFORM": "offscreen"},
    )
    try:
        while not (
            marker.exists() and saved.exists() and load_recording(saved).sample_count == 1000
        ):
            assert window.poll() is None
            time.sleep(0.1)
        children = psutil.Process(window.pid).children()
        assert int(marker.read_text()) in [child.pid for child in children]
    finally:
        window.kill()
        window.wait()
    _, alive = psutil.wait_procs(children, timeout=5)
    assert [child for child in alive if child.status() != psutil.STATUS_ZOMBIE] == []
    assert load_recording(saved).runs[0].outcome == "interrupted"
