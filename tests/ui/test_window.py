"""The journey without a GPU, through the real window, worker and files."""

import subprocess
import sys
import xml.etree.ElementTree as ET

import numpy as np
import pytest
from PySide6.QtCore import QMimeData, QPointF, Qt, QUrl
from PySide6.QtGui import QDropEvent, QImage
from window_driver import read_csv

from latencygui.records.samples import AFTER_PAUSE
from latencygui.storage.recording_file import load_recording

pytestmark = pytest.mark.preloaded("torch")


@pytest.mark.preloaded()
def test_resnet50_state_dict_runs_and_the_csv_is_the_plot(open_window, tmp_path):
    import torch
    import torchvision

    torch.save(torchvision.models.resnet50().state_dict(), tmp_path / "best é.pth")
    user = open_window()
    user.open_through_dialog(tmp_path / "best é.pth")
    summary = user.wait_for_calls(4)
    assert summary.conditions.model.parameters == 25_557_032
    assert user.page.model_bar.input.text().startswith("1x3x224x224")
    for toggle in user.page.settings.toggles.values():
        assert not toggle.isEnabled() and toggle.reason in toggle.toolTip()
    user.stop()
    user.export(tmp_path / "out.csv")
    user.assert_csv_is_the_plot(tmp_path / "out.csv")


def test_the_toggles_show_the_illusion_on_the_emulated_queue(open_window, small, tmp_path):
    user = open_window(small("sleeper(10, first_ms=200)"), device="cpu-queue")
    summary = user.wait_for_calls(60)
    cost = summary.latency.median
    assert summary.latency.source == "timer" and 10 < cost < 15
    assert user.finding_ids == ["first-call"] and summary.first_call_ms > 200
    assert "emulated" in user.page.side.headline.run.text()

    summary = user.flip("synchronize", 200)
    assert summary.knee.iteration == pytest.approx(12, abs=2)
    assert summary.knee.before_ms < cost / 4
    assert summary.latency.source == "events"
    assert summary.latency.median == pytest.approx(cost, rel=0.15)
    assert user.finding_ids == ["async-illusion", "queue-full"]
    drawn = user.start_pane_ms()
    assert np.median(drawn[:10]) < cost / 4 and np.median(drawn[15:]) > cost * 0.7
    assert "synchronize()" not in user.page.side.code.text.toPlainText().split("times.append")[0]

    summary = user.flip("empty_cache", 40)
    assert summary.knee is None and summary.timer_ms < cost / 4
    assert summary.after_ms > cost * 0.7
    assert user.finding_ids == ["async-illusion", "hidden-sync"]

    summary = user.flip("cuda_events", 20)
    assert summary.latency is None
    assert user.page.side.headline.cost.value.text() == "unknown"
    assert user.page.side.headline.cost.note.text().startswith("run 3 measured")

    summary = user.next_run(lambda: user.click(user.page.side.findings.cards[1].try_it), 250)
    assert summary.latency.source == "drain"
    assert summary.latency.median == pytest.approx(cost, rel=0.15)
    assert summary.knee.iteration == pytest.approx(12, abs=2)

    user.stop()
    assert user.labels() == [
        "loaded",
        "synchronize off",
        "empty_cache on",
        "CUDA events off",
        "empty_cache off",
    ]
    assert {report.summary.conditions.load for report in user.status.reports} == {1}
    user.export(tmp_path / "out.csv")
    user.assert_csv_is_the_plot(tmp_path / "out.csv")


def test_the_further_settings_are_live(open_window, small):
    user = open_window(small("tiny"))
    user.wait_for_calls(5)
    panel, bar = user.page.settings, user.page.model_bar
    user.click(panel.more)
    for key, box in panel.switches.items():
        assert getattr(user.next_run(box.click).conditions.settings, key) is True
        user.next_run(box.click)
    summary = user.next_run(lambda: user.type_into(bar.input, "(2, 3, 8, 8)"))
    assert summary.conditions.workload.inputs[0].shape == (2, 3, 8, 8)
    summary = user.next_run(lambda: user.pick(bar.dtype, "float64"))
    assert summary.conditions.workload.inputs[0].dtype == "float64"
    assert user.next_run(lambda: panel.numbers["vary_shapes"].setValue(3)).warmup_iterations >= 3
    user.next_run(lambda: panel.numbers["idle_ms"].setValue(20))
    assert np.diff(user.status.recording.runs[-1].samples.view()["start_ms"]).min() >= 20
    assert user.next_run(lambda: user.pick(bar.device, "cpu-queue")).conditions.device.emulated
    assert (
        user.next_run(lambda: panel.numbers["threads"].setValue(3)).conditions.settings.threads == 3
    )
    assert panel.toggles["synchronize"].isEnabled()


def test_pause_stop_clear_save_and_open_again(open_window, small, tmp_path, private_home):
    user = open_window(small("sleeper(2)"))
    user.wait_for_calls(20)
    user.press("start")
    user.until(lambda: user.status.phase == "paused" and not user.status.parks)
    paused_at = len(user.plotted())
    user.watch(0.5)
    assert len(user.plotted()) == paused_at
    assert user.page.buttons["start"].text() == "Resume"
    user.press("start")
    user.wait_for_calls(paused_at + 20)
    user.stop()
    assert user.status.recording.runs[0].samples.view()["flags"][paused_at] & AFTER_PAUSE
    assert user.summary.period_ms < 2 * user.summary.latency.median  # the pause is not in it
    (unsaved,) = (private_home / "unsaved").iterdir()
    assert load_recording(unsaved).sample_count == len(user.plotted())

    user.window.commands["save"].trigger()
    user.choose_file(tmp_path / "kept.latency")
    user.until(lambda: user.status.path)
    user.start(20)
    user.stop()
    plotted, cost = user.plotted().copy(), user.page.side.headline.cost.value.text()
    user.press("clear")
    user.until(lambda: not user.status.reports)
    assert len(user.plotted()) == 0 and not unsaved.exists()
    assert user.start().number == 1

    data = QMimeData()
    data.setUrls([QUrl.fromLocalFile(tmp_path / "kept.latency")])
    action, left, plain = (
        Qt.DropAction.CopyAction,
        Qt.MouseButton.LeftButton,
        Qt.KeyboardModifier(0),
    )
    user.window.dropEvent(QDropEvent(QPointF(), action, data, left, plain))
    user.until(lambda: user.status.request is None)
    np.testing.assert_array_equal(user.plotted(), plotted)
    assert user.page.side.headline.cost.value.text() == cost
    assert "recorded" in user.page.side.headline.run.text()
    assert not user.page.buttons["start"].isEnabled()  # a recording runs no code


def test_exports_while_measuring(open_window, small, tmp_path):
    user = open_window(small("sleeper(2)"), device="cpu-queue")
    user.wait_for_calls(10)
    user.flip("cuda_events", 10)
    user.export(tmp_path / "live.csv")
    rows = read_csv(tmp_path / "live.csv")
    user.until(lambda: len(user.plotted()) > len(rows) + 20)
    written = [float(row["timer_ms"]) for row in rows]
    np.testing.assert_allclose(written, user.plotted()[: len(rows)], atol=1e-5)

    user.page.table.selectRow(0)
    user.export(tmp_path / "first.csv", "runs", selected_only=True, decimal_comma=True)
    (row,) = read_csv(tmp_path / "first.csv", delimiter=";")
    cost = user.status.reports[0].summary.latency.median
    assert float(row["latency_ms"].replace(",", ".")) == pytest.approx(cost, abs=1e-6)

    user.export(tmp_path / "plot.png", "png")
    assert QImage(str(tmp_path / "plot.png")).width() == 2 * user.page.plots.width()
    user.export(tmp_path / "plot.svg", "svg")
    assert "Emulated" in "".join(ET.parse(tmp_path / "plot.svg").getroot().itertext())


@pytest.mark.preloaded("torch", "torchvision")
def test_the_first_screen_searches_torchvision_and_the_code_runs_alone(open_window):
    user = open_window()
    user.type_into(user.window.start_page.search, "squeeze 1_1")
    assert user.wait_for_calls(3).conditions.model.source == "torchvision:squeezenet1_1"
    assert "random" in user.page.side.notes.text().lower()
    user.stop()
    code = user.page.side.code.text.toPlainText()
    printed = subprocess.check_output([sys.executable, "-I", "-c", code], text=True)
    assert printed.count("stopwatch") == 100


@pytest.mark.preloaded("torch", "torchvision")
def test_the_shipped_recording_shows_a_real_gpus_illusion(open_window):
    user = open_window()
    user.click(user.window.start_page.recorded)
    user.until(lambda: user.status.reports)
    knee = user.page.report.summary.knee
    assert knee.before_ms < user.page.report.summary.latency.median / 4
    assert "Recorded" in user.page.side.notes.text() and "NVIDIA" in user.page.side.notes.text()
    user.click(user.page.settings.toggles["empty_cache"])
    assert "hidden-sync" in [finding.id for finding in user.page.report.findings]

    user.window.opener.open("demo:rollout")
    user.until(lambda: user.status.phase == "loading")
    assert "recorded" in user.page.side.headline.run.text()  # its figures are still on screen
    user.until(lambda: "recorded" not in user.page.side.headline.run.text())
    assert user.wait_for_calls(2).conditions.device.id == "cpu"


def test_in_a_recording_a_toggle_leads_to_a_run_that_differs_in_nothing_else(
    open_window, small, tmp_path
):
    user = open_window(small("tiny"), save=tmp_path / "runs.latency")
    user.wait_for_calls(2)
    user.next_run(lambda: user.window.engine.change(device="cpu-queue"))
    user.flip("synchronize")
    user.window.close()
    user = open_window()
    user.window.opener.open(str(tmp_path / "runs.latency"))
    user.until(lambda: len(user.status.reports) == 3)
    user.page.table.selectRow(2)
    user.click(user.page.settings.toggles["synchronize"])
    assert user.page.report is user.status.reports[1]


def test_in_process_the_loop_runs_on_a_qthread(open_window):
    import torch
    from PySide6.QtCore import QThread

    from latencygui.api import thread_hosts
    from latencygui.records.model import LIVE_SOURCE
    from latencygui.ui.threads import WorkThread, loop_is_hung, start_qthread
    from latencygui.worker.runtimes.torch import adopt

    threads = set()

    def model(x):
        threads.add(type(QThread.currentThread()))
        return x @ x

    hosts = thread_hosts(start_qthread, adopt(model, torch.ones(64, 64)))
    user = open_window(LIVE_SOURCE, hosts=hosts)
    assert user.wait_for_calls(100).conditions.in_process
    assert threads == {WorkThread}
    assert "in process" in user.page.side.notes.text()
    user.window.close()
    assert not loop_is_hung()


def test_only_cudnn_benchmark_moves_the_loop_to_a_fresh_thread(open_window, monkeypatch):
    import threading

    import torch

    from latencygui.api import thread_hosts
    from latencygui.records.model import LIVE_SOURCE
    from latencygui.records.recording import DeviceInfo
    from latencygui.ui.threads import start_qthread
    from latencygui.worker.devices.base import Cpu
    from latencygui.worker.runtimes.torch import adopt

    # A CPU that claims to have cuDNN, so that the toggle is live.
    monkeypatch.setattr(
        Cpu, "discover", lambda: [DeviceInfo("cpu", "", inert={"cuda_events": "-"})]
    )
    seen = {}

    def model(x):
        seen[threading.get_native_id()] = (torch.backends.cudnn.benchmark, torch.is_grad_enabled())
        return x @ x

    user = open_window(LIVE_SOURCE, hosts=thread_hosts(start_qthread, adopt(model, torch.eye(64))))
    user.wait_for_calls(5)
    flips = ("cudnn_benchmark", "empty_cache", "cudnn_benchmark")
    assert [user.flip(key).conditions.new_thread for key in flips] == [True, False, True]
    assert list(seen.values()) == [(False, False), (True, False), (False, False)]
