import dataclasses
import math
from pathlib import Path

import psutil
import pytest
from conftest import ROOT
from PySide6.QtCore import Qt
from window_driver import read_csv

from latencygui.probes.sweep.spec import parse_spec
from latencygui.records.model import ModelRequest
from latencygui.storage.recording_file import load_recording, save_recording

pytestmark = pytest.mark.preloaded("torch")

MODELS = Path(__file__).with_name("sweep_models.py")


def test_a_cancelled_sweep_is_plotted_exported_and_reopened(open_window, tmp_path):
    path = tmp_path / "kept.latency"
    user = open_window(f"{MODELS}:by_threads", save=path)
    user.until(lambda: user.status.request)
    tab, refusals = user.window.tabs.show_tab("sweep"), []
    tab.failed.connect(refusals.append)
    user.until(tab.run.isEnabled)
    user.type_into(tab.values, "1,x")
    assert "not 'x'" in refusals[0].text
    assert user.status.probe is None

    user.pick(tab.over, "idle-ms")
    tab.budget.setText("500")
    user.type_into(tab.values, "0, 30")
    user.until(lambda: tab.result and tab.result.data["points"][0]["low"])
    user.click(tab.cancel)
    user.until(lambda: user.status.phase == "idle")
    data, headline = tab.result.data, tab.answer.sentence.text()
    busy, paused = data["points"]
    assert tab.result.outcome == "stopped"
    assert 12 <= busy["low"] < 22 <= paused["low"] < 22 + 30
    assert headline.replace("\u00a0", " ").startswith("Within 500 ms, the longest is a gap of 30")
    plotted = tab.curves.latency.dots.getData()[1]
    assert plotted == pytest.approx([math.log10(each["latency_ms"]) for each in (busy, paused)])
    assert tab.curves.latency.annotations.marks.levels[0][2] == math.log10(500)

    user.click(tab.export)
    user.choose_file(tmp_path / "sweep.csv")
    user.until((tmp_path / "sweep.csv").exists)
    rates = [float(row["items_per_s"]) for row in read_csv(tmp_path / "sweep.csv")]
    assert rates == pytest.approx(list(tab.curves.throughput.dots.getData()[1]), rel=1e-4)

    user.window.close()
    reader = open_window()
    reader.window.opener.open(str(path))
    reader.until(lambda: reader.status.is_opened)
    again = reader.window.tabs.show_tab("sweep")
    assert (again.result.data, again.answer.sentence.text()) == (data, headline)
    assert (again.values.text(), again.budget.text()) == ("0,30", "500")
    assert again.points.topLevelItemCount() == 2


def test_the_next_step_plots_the_batch_that_the_answer_names(open_window, small):
    user = open_window(small("sleeper(2)"), inputs=("1x4",))
    user.wait_for_calls(2)
    tab = user.window.tabs.show_tab("sweep")
    tab.start_with(parse_spec("batch", "1,8", seconds=0.5))
    user.until(tab.answer.next.isVisible)
    assert tab.answer.sentence.text().startswith("With batch 8")
    (shape,) = user.next_run(lambda: user.click(tab.answer.next)).conditions.workload.inputs
    assert shape.shape == (8, 4) and user.page.isVisible()


def test_a_later_result_does_not_hide_an_earlier_one(open_window, tmp_path):
    recording = load_recording(ROOT / "tests" / "data" / "format-1-results.latency")
    whole = recording.latest("sweep")
    cut = {**whole.data, "points": whole.data["points"][:1], "knee": None, "best": None}
    recording.results.append(dataclasses.replace(whole, data=cut, outcome="stopped"))
    save_recording(recording, tmp_path / "two.latency")
    user = open_window()
    user.window.opener.open(str(tmp_path / "two.latency"))
    user.until(lambda: user.status.is_opened)
    assert not user.window.tabs.show_tab("tune").history.isVisible()
    tab = user.window.tabs.show_tab("sweep")
    assert (tab.result.data, tab.history.currentText()) == (cut, "Result 2 of 2, stopped")
    user.qtbot.keyClick(tab.history, Qt.Key.Key_Up)
    assert tab.result.data == whole.data and "Incomplete" not in tab.notes.text()
    assert tab.points.topLevelItemCount() == len(whole.data["points"]) > 1


@pytest.mark.preloaded()  # Its processes must start slowly.
def test_a_sweep_that_is_cancelled_as_it_starts_leaves_no_folder(
    open_window, tmp_path, monkeypatch
):
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    user = open_window()
    user.window.engine.probe("sweep", parse_spec("batch", "1,2"), ModelRequest("demo:rollout"))
    user.until(lambda: any(len(each.children()) for each in psutil.Process().children()))
    rings = [Path(each.cmdline()[-1]) for each in psutil.Process().children(recursive=True)]
    user.window.engine.stop()
    user.until(lambda: user.window.engine.status.phase == "idle")
    assert len(rings) >= 2 and not any(each.exists() for each in rings if each.name == "ring")
