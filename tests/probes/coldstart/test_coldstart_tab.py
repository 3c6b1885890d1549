import psutil
import pytest
from coldstart_helpers import NETWORKS, saved_weights
from PySide6.QtGui import QGuiApplication
from window_driver import read_csv

from latencygui.records.folders import resource
from latencygui.records.model import ModelRequest
from latencygui.text.wording import duration


@pytest.mark.preloaded("torch")
def test_wrong_outputs_are_shown_and_cancel_keeps_what_was_measured(
    open_window, tmp_path, monkeypatch
):
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    user = open_window()
    request = ModelRequest(str(saved_weights(tmp_path)), f"{NETWORKS}:WrongOnMeta")
    user.window.opener.open_request(request, {})
    user.wait_for_calls(1)
    tab = user.window.tabs.show_tab("coldstart")
    tab.repeats.setValue(2)
    tab.remedy_repeats.setValue(50)
    tab.which.setCurrentIndex(tab.which.findData(["meta"]))
    user.click(tab.run)
    user.until(lambda: tab.result and tab.result.data["remedies"])
    helpers = psutil.Process().children(recursive=True)
    user.click(tab.cancel)
    user.until(lambda: user.status.phase == "idle")

    (meta,) = tab.result.data["remedies"]
    assert (tab.result.outcome, tab.result.data["best"]) == ("stopped", None)
    assert (meta["verdict"], meta["outputs_match"]) == ("wrong", False)
    assert tab.remedies.topLevelItem(1).text(4) == "wrong outputs"
    assert tab.remedies.chosen == "usual"
    tab.remedies.choose("meta")
    assert "gain on the meta device" in tab.loader.about.text()
    user.until(lambda: not any(map(is_trial, helpers)))
    assert not list(tmp_path.glob("latencygui-*"))


def is_trial(process):
    try:
        return process.cmdline()[-1].endswith("cold_start_trial.py")
    except (psutil.Error, IndexError):
        return False


def test_the_lessons_recording_is_shown_copied_and_exported(open_window, tmp_path):
    path = resource("lesson-coldstart.latency")
    user = open_window()
    user.window.opener.open(str(path))
    user.until(lambda: user.status.is_opened)
    tab = user.window.tabs.show_tab("coldstart")
    data = tab.shown.data
    assert tab.result.conditions.device.kind == "cuda"
    assert duration(data.times.total_ms) in tab.answer.sentence.text().replace("\xa0", " ")
    assert tab.remedies.chosen == data.best
    assert tab.imports.topLevelItemCount() == len(data.imports) > 0

    tab.remedies.choose("meta-mmap")
    remedy = data.remedy("meta-mmap")
    assert tab.waterfall.loaders == [data.times, remedy.times]
    user.click(tab.loader.copy)
    assert QGuiApplication.clipboard().text() == remedy.snippet
    assert "torch.load('vgg16.pth'" in remedy.snippet

    user.click(tab.export)
    user.choose_file(tmp_path / "cold.csv")
    user.until((tmp_path / "cold.csv").exists)
    rows = read_csv(tmp_path / "cold.csv")
    saved = {row["id"]: float(row["saved_ms"]) for row in rows if row["row"] == "remedy"}
    assert saved == pytest.approx({each.id: each.saving.saved_ms for each in data.remedies})
