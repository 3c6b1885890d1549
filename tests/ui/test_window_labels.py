"""Each figure on the Latency tab says which run and which conditions it belongs to."""

import numpy as np
from made_runs import make_run

from latencygui.records.folders import resource
from latencygui.records.recording import DeviceInfo, Recording
from latencygui.records.samples import AFTER_PAUSE
from latencygui.storage.recording_file import save_recording
from latencygui.ui.explorer.page import HOVER_HINT
from latencygui.ui.explorer.runs_table import COLUMNS, LOOP_COLUMN


def test_runs_on_a_cpu_show_their_threads_and_parts_that_fit_the_whole(open_window, tmp_path):
    paused = np.arange(150) % 3 == 0
    columns = {"call_ms": 10 + np.arange(150) * 7 % 10 / 10 + np.where(paused, 5, 0)}
    columns["flags"] = np.where(paused, AFTER_PAUSE, 0)
    plain = {"device": DeviceInfo("cpu", "a CPU"), "synchronize": False, "cuda_events": False}
    runs = [make_run(columns, number, threads=number, **plain) for number in (1, 2)]
    save_recording(Recording(model=runs[0].conditions.model, runs=runs), tmp_path / "two.latency")
    user = open_window(tmp_path / "two.latency")
    user.until(lambda: len(user.status.reports) == 2)
    cells = {each.title: list(map(each.text, user.status.reports)) for each in COLUMNS}
    assert cells["Loop"] == ["plain loop, 1 thread", "plain loop, 2 threads"]
    assert cells["By"] == ["stopwatch", "stopwatch"]
    assert user.page.plots.parts_caption.lines[-1][0] == f"call {user.page.report.cost}"

    user.page.plots.hovered.emit("Run 2, iteration 68")
    user.window.opener.open(str(resource("lesson-queue.latency")))
    user.until(lambda: len(user.status.reports) > 2)
    assert user.page.readout.text() == HOVER_HINT  # not a reading of the recording before


def test_every_run_on_the_plot_has_its_number_and_a_narrow_window_stays_readable(open_window):
    user = open_window(resource("lesson-queue.latency"))
    user.until(lambda: user.status.reports)
    user.window.commands["runs"].trigger()
    user.watch(0.05)
    user.window.grab()
    written = {text.split(":")[0] for text, _ in user.page.plots.live.annotations.written}
    assert {str(report.summary.number) for report in user.status.reports} <= written

    user.window.resize(1024, 720)
    user.watch(0.05)
    table, sentence = user.page.table, user.page.answer.detail
    assert table.columnWidth(LOOP_COLUMN) > table.fontMetrics().horizontalAdvance("no synchronize")
    assert sentence.heightForWidth(sentence.width()) < 4 * sentence.fontMetrics().lineSpacing()
