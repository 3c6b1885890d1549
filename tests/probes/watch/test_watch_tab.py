"""Watching a script through the real window."""

import dataclasses

import pytest
from made_watches import MODEL, RESIZE, make_passes, make_recording, make_watch
from PySide6.QtCore import QPoint, Qt, QTimer
from PySide6.QtWidgets import QMenu
from window_driver import read_csv

from latencygui.__main__ import main
from latencygui.probes.watch.tab.source_table import COST, HOST, SOURCE
from latencygui.records.folders import resource
from latencygui.records.script import Script
from latencygui.storage.recording_file import load_recording, save_recording
from latencygui.ui.dialogs.script import ConfirmScriptDialog, PythonFileDialog
from latencygui.ui.shell.main_window import MainWindow
from latencygui.ui.shell.recent import recent_entries

SCRIPT = """\
import os, sys, time, torch
def fetch(step):
    time.sleep(0.002)
    time.sleep(0.3 if step == 25 else 0)
    return torch.ones(3, 4)
model = torch.nn.Linear(4, int(sys.argv[1])).eval().requires_grad_(False)
print(sys.argv[2], os.path.basename(os.getcwd()), flush=True)
step = 0
try:
    while True:
        x = fetch(step)
        y = model(x)
        time.sleep(0.012)
        step += 1
finally:
    open("closed", "w").close()
"""


def row_of(tab, line):
    rows = tab.panes.source.source.rows
    return next((n for n, row in enumerate(rows) if row.line == line and row.statement), None)


def cell(tab, line, column):
    return tab.panes.source.source.index(row_of(tab, line), column).data()


def click_line(user, tab, line):
    view = tab.panes.source
    point = view.visualRect(view.source.index(row_of(tab, line), SOURCE)).center()
    user.qtbot.mouseClick(view.viewport(), Qt.MouseButton.LeftButton, pos=point)


def choose_from_line(user, tab, line, title):
    click_line(user, tab, line)
    menu = user.dialog(QMenu)
    action = next(each for each in menu.actions() if each.text() == title)
    user.qtbot.mouseClick(menu, Qt.MouseButton.LeftButton, pos=menu.actionGeometry(action).center())


def click_pass(user, plot, position):
    point = QPoint(round(plot.x_of(position + 0.5)), plot.height() // 2)
    user.qtbot.mouseClick(plot, Qt.MouseButton.LeftButton, pos=point)


def click_loop(user, tab, text):
    tab.panes.details.setCurrentWidget(tab.panes.details.loops)
    table = tab.panes.details.loops.table
    (item,) = table.findItems(text, Qt.MatchFlag.MatchContains)
    point = table.visualItemRect(item).center()
    user.qtbot.mouseClick(table.viewport(), Qt.MouseButton.LeftButton, pos=point)


@pytest.mark.preloaded("torch", "torchvision")
def test_from_an_opened_script_to_its_slow_line_and_on_to_its_model(open_window, tmp_path):
    (tmp_path / "camera.py").write_text(SCRIPT)
    (tmp_path / "work").mkdir()
    user = open_window(save=tmp_path / "all.latency")
    user.open_through_dialog(tmp_path / "camera.py")
    dialog = user.dialog(PythonFileDialog)
    dialog.panel.fields.arguments.setText("7 '<b>a b'")
    dialog.panel.fields.folder.setText(str(tmp_path / "missing"))
    user.click(dialog.load)
    assert "is not a folder" in dialog.panel.problem.text() and user.status.phase == "idle"
    dialog.panel.fields.folder.setText(str(tmp_path / "work"))
    user.click(dialog.load)
    tab = user.window.tabs.current_probe
    plot, details = tab.panes.plot, tab.panes.details
    user.until(lambda: len(plot.passes) > 40 and row_of(tab, 12) is not None)
    assert "camera.py" in [entry.title for entry in recent_entries()]
    assert not tab.toggles["synchronize"].isEnabled() and tab.toggles["synchronize"].reason
    details.setCurrentWidget(details.output)
    assert details.output.toPlainText().strip() == "<b>a b work"

    user.click(tab.panes.slowest)
    assert "Line 4 added the most" in tab.panes.caption.text()
    assert float(cell(tab, 4, COST).removesuffix(" ms")) >= 300
    user.click(tab.panes.means)
    tab.form.fps.setValue(1000)
    user.until(lambda: tab.shown.data.budget)
    assert tab.panes.budget.text() == "100% miss the 1.00 ms budget"

    click_loop(user, tab, "def fetch")
    user.until(lambda: row_of(tab, 12) is None and row_of(tab, 3) is not None)
    click_loop(user, tab, "while True")
    user.until(lambda: row_of(tab, 12) is not None and tab.shown.data.steady_passes > 5)
    user.until(lambda: any(each.calls_model for each in tab.shown.data.statements))
    assert plot.passes.runs == user.status.recording.runs

    recording = user.status.recording
    choose_from_line(user, tab, 12, "Tune")
    user.until(lambda: user.status.probe and user.status.probe.kind == "tune")
    assert user.window.tabs.current_kind == "tune" and (tmp_path / "work" / "closed").exists()
    user.window.tabs.show_tab("watch")
    choose_from_line(user, tab, 12, "Measure")
    user.until(lambda: user.status.chosen and not user.summary.conditions.is_script)
    conditions = user.wait_for_calls(3).conditions
    assert (conditions.model.parameters, conditions.workload.inputs[0].shape) == (35, (3, 4))
    assert user.status.recording is recording and user.page.side.pages.isVisible()
    user.stop()
    saved = load_recording(tmp_path / "all.latency")
    assert saved.latest("watch") and len(saved.runs[0].spans) and len(saved.runs) == 2


def test_a_gpu_recording_reopens_on_its_lines_and_runs_nothing_unasked(open_window, tmp_path):
    script = tmp_path / "camera.py"
    script.write_text("import sys\nopen('ran', 'w').write(' '.join(sys.argv[1:]))\n")
    unsteady = dict.fromkeys(range(2000, 3000), (MODEL, 15))
    run = make_passes(3000, {1500: (RESIZE, 50), **unsteady})
    watch = make_watch(run, str(script), ("--token", "secret"))
    save_recording(make_recording([run], watch), tmp_path / "gpu.latency")
    user = open_window(tmp_path / "gpu.latency")
    user.until(lambda: user.window.tabs.current_kind == "watch")
    tab = user.window.tabs.current_probe
    user.watch(0.05)
    assert (cell(tab, 8, COST), cell(tab, 8, HOST)) == ("20.0 ms", "1.00 ms")
    rows = tab.panes.source.source.rows
    assert rows[row_of(tab, 10) + 1].finding.id == "absorbs-wait"
    assert row_of(tab, 2) is None
    click_line(user, tab, 7)
    assert cell(tab, 2, COST) == "2.00 ms"
    click_line(user, tab, 7)
    click_pass(user, tab.panes.plot, 1510)  # A spike is thinner than a hand is steady.
    assert cell(tab, 2, COST) == "52.0 ms" and "Pass 1,500 took 80.0" in tab.panes.caption.text()

    assert tab.form.arguments.text() == ""
    for ask in (
        lambda: user.click(tab.run),
        lambda: choose_from_line(user, tab, 8, "Layers"),
        lambda: (click_loop(user, tab, "def prepare"), user.click(tab.panes.details.loops.again)),
    ):
        ask()
        dialog = user.dialog(ConfirmScriptDialog)
        assert dialog.panel.command.toPlainText() == f"python {script}"
        dialog.reject()
    user.watch(0.1)
    assert user.status.is_opened and user.status.request is None and user.status.phase == "idle"

    user.window.tabs.show_tab("latency")
    user.watch(0.05)
    page, commands = user.page, user.window.commands
    assert not (page.buttons["start"].isVisible() or page.settings.isVisible())
    assert "not steady" in page.answer.detail.text()
    assert not (page.side.code.text.toPlainText() or commands["copy_code"].isEnabled())
    user.export(tmp_path / "spans.csv", "spans")
    spans = read_csv(tmp_path / "spans.csv")
    assert len(spans) == len(run.spans) and float(spans[MODEL]["cost_ms"]) == 20

    user.window.tabs.show_tab("watch")
    user.window.exporter.export_picture(tmp_path / "plot.svg", as_svg=True)
    assert "line 10" in (tmp_path / "plot.svg").read_text()
    user.click(tab.run)
    dialog = user.dialog(ConfirmScriptDialog)
    dialog.panel.fields.arguments.setText("--token mine")
    user.click(dialog.run)
    user.until(lambda: not user.status.is_opened and user.status.recording.results)
    assert (tmp_path / "ran").read_text() == "--token mine"


def test_a_long_source_shows_its_main_lines_until_all_are_asked_for(open_window, tmp_path):
    layers = (
        f"def layer{n}():\n" + "    # a remark\n" * 20 + f"    layer{n + 1}()\n" for n in range(5)
    )
    last = "def layer5():\n    time.sleep(0.01)\nimport time\nfor _ in range(9):\n    layer0()\n"
    (tmp_path / "deep.py").write_text("".join(layers) + last)
    user = open_window()
    tab = user.window.tabs.show_tab("watch")
    user.type_into(tab.form.script, str(tmp_path / "deep.py"))
    user.until(lambda: tab.shown and user.status.phase == "idle")
    source = tab.panes.source.source
    assert [row.line for row in source.rows] == [114, 115, 111, 112]
    assert source.rows[2].origin == "through 5 calls"
    user.click(tab.panes.length)
    assert len(source.rows) == 114 and tab.panes.length.text() == "Main lines"


def test_toggles_and_their_keys_reach_a_script_on_a_gpu(open_window, monkeypatch):
    user, adjusted = open_window(), []
    engine, run = user.window.engine, make_passes(30)
    watch = dataclasses.replace(make_watch(run), inert={"empty_cache": "It is capturing a graph"})
    recording = make_recording([run], watch)
    status = dataclasses.replace(user.status, recording=recording, probe=recording.results[0])
    monkeypatch.setattr(engine, "probe", lambda kind, options, request: None)
    monkeypatch.setattr(engine, "adjust_probe", adjusted.append)
    tab = user.window.tabs.show_tab("watch")
    user.type_into(tab.form.script, "-m app.main")
    tab.form.fps.setValue(25)  # The window does not know yet that the script runs.
    monkeypatch.setattr(engine, "_publish", lambda: None)
    engine.status = status
    user.window.refresh()
    user.window.commands["synchronize"].trigger()
    assert [(each.fps, each.toggles.synchronize) for each in adjusted] == [(25, False), (25, True)]
    assert adjusted[0].script.is_module
    assert tab.toggles["empty_cache"].reason == "It is capturing a graph"
    assert not user.window.commands["empty_cache"].isEnabled()


def test_the_command_opens_the_window_on_its_script(qapp, tmp_path, monkeypatch):
    (tmp_path / "tools").mkdir()
    (tmp_path / "tools" / "loop.py").write_text("while True:\n    open('here', 'w').close()\n")
    monkeypatch.chdir(tmp_path)
    seen = []

    def close_when_done():
        for window in qapp.topLevelWidgets():
            if isinstance(window, MainWindow) and window.isVisible():
                status = window.status
                if status.phase == "idle" and (status.reports or status.failure):
                    seen.append(window.tabs.current_probe.form.read())
                    window.close()

    timer = QTimer(interval=50, timeout=close_when_done)
    timer.start()
    words = ["--window", "--loop", "1", "--iterations", "9", "--csv", "passes.csv"]
    assert main(["watch", *words, "tools/loop.py", "a b"]) == 0
    timer.stop()
    assert len(read_csv(tmp_path / "passes.csv")) == 9 and (tmp_path / "here").exists()
    assert seen == [Script(str(tmp_path / "tools" / "loop.py"), ("a b",), str(tmp_path))]


@pytest.mark.parametrize("leave", ["quit", "open"])
def test_a_script_may_save_its_work_when_the_user_leaves(open_window, tmp_path, leave):
    (tmp_path / "saves.py").write_text(
        "import time\ntry:\n    while True:\n        time.sleep(0.01)\n"
        "finally:\n    time.sleep(0.3)\n    open('saved', 'w').close()\n"
    )
    user = open_window()
    tab = user.window.tabs.show_tab("watch")
    user.type_into(tab.form.script, str(tmp_path / "saves.py"))
    user.until(lambda: tab.shown and tab.shown.data.steady_passes)
    user.click(tab.cancel)
    if leave == "quit":
        user.window.commands["quit"].trigger()
    else:
        user.window.opener.open(str(resource("lesson-queue.latency")))
    user.until(lambda: user.status.is_opened or not user.window.isVisible())
    assert (tmp_path / "saved").exists()
