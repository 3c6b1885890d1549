"""Exports from the real window: progress, Cancel, and the report."""

import numpy as np
import pytest
from made_runs import make_run

from latencygui.records.folders import resource
from latencygui.records.recording import Recording
from latencygui.storage.recording_file import save_recording
from latencygui.ui.dialogs.export import ExportDialog
from latencygui.ui.shell import export_progress


def test_a_cancelled_export_leaves_the_older_file_whole(open_window, qtbot, tmp_path, monkeypatch):
    monkeypatch.setattr(export_progress, "PATIENCE_S", 60)  # or a slow machine may click too late
    run = make_run({"call_ms": np.ones(40_000)})
    save_recording(Recording(model=run.conditions.model, runs=[run]), tmp_path / "long.latency")
    user = open_window(tmp_path / "long.latency")
    user.until(lambda: user.status.reports)
    (folder := tmp_path / "out").mkdir()
    exporter, path, percents = user.window.exporter, folder / "calls.csv", []
    progress = exporter.progress
    progress.bar.valueChanged.connect(percents.append)
    user.export(path)
    user.until(progress.isHidden)
    whole = path.read_bytes()
    assert whole.count(b"\n") == 40_001 and {10, 50, 100} <= set(percents)

    progress.bar.valueChanged.connect(lambda percent: percent > 0 and progress.cancel.click())
    with qtbot.waitSignal(exporter.finished, timeout=90_000) as ending:
        exporter.export_table(path, "iterations", None, True)
    user.until(progress.isHidden)
    assert ending.args[0].startswith("Export cancelled")
    assert list(folder.iterdir()) == [path] and path.read_bytes() == whole


def test_a_recording_with_no_run_exports_its_report(open_window, qtbot, tmp_path):
    user = open_window(resource("lesson-coldstart.latency"))
    user.until(lambda: user.status.recording.results)
    assert not user.status.reports and user.window.commands["export"].isEnabled()
    user.window.commands["export"].trigger()
    dialog = user.dialog(ExportDialog)
    assert [kind for kind, choice in dialog.kinds.items() if choice.isEnabled()] == [dialog.kind]
    dialog.accept()
    with qtbot.waitSignal(user.window.exporter.finished, timeout=90_000):
        user.choose_file(tmp_path / "report.html")
    assert "Cold start" in (tmp_path / "report.html").read_text("utf-8")


@pytest.mark.parametrize("ending", ["written", "cancelled", "failed"])
def test_closing_shows_a_running_export(open_window, tmp_path, monkeypatch, ending):
    monkeypatch.setattr(export_progress, "PATIENCE_S", 60)
    run = make_run({"call_ms": np.ones(10_000)})
    save_recording(Recording(model=run.conditions.model, runs=[run]), tmp_path / "long.latency")
    user = open_window(tmp_path / "long.latency")
    user.until(lambda: user.status.reports)
    window, path = user.window, tmp_path / "calls.csv"
    progress, quit_command = window.exporter.progress, window.commands["quit"]
    if ending == "failed":
        path.mkdir()
    if ending == "cancelled":
        progress.bar.valueChanged.connect(lambda percent: percent > 0 and quit_command.trigger())
    window.exporter.export_table(path, "iterations", None, False)
    quit_command.trigger()
    assert window.isVisible() and progress.text.text().startswith("Closing after exporting")
    user.until(lambda: not progress.is_busy)
    assert window.isVisible() == window.banner.isVisible() == (ending == "failed")
    assert path.is_file() == (ending == "written")
