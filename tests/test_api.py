"""latencygui.measure and latencygui.explore."""

import gc
import itertools
import statistics
import threading
import time
import weakref

import pytest
import torch
from torch import nn
from window_driver import read_csv

import latencygui


def test_measure_leaves_the_model_and_torch_as_they_were(tmp_path):
    model = nn.Sequential(nn.Linear(4, 4), nn.BatchNorm1d(4), nn.Dropout())
    before = {key: value.clone() for key, value in model.state_dict().items()}
    threads, seen = torch.get_num_threads(), set()
    model.register_forward_hook(
        lambda module, _, y: seen.add(
            (module.training, y.requires_grad, y.dtype, threading.current_thread())
        )
    )
    recording = latencygui.measure(
        model, torch.ones(2, 4), iterations=50, dtype=torch.bfloat16, threads=threads + 1
    )
    assert seen == {(False, False, torch.bfloat16, threading.current_thread())}
    assert model.training and torch.get_num_threads() == threads
    assert all(torch.equal(value, before[key]) for key, value in model.state_dict().items())
    assert recording.runs[0]["iterations"] == 50 and "True cost" in repr(recording)
    assert "No effect" not in repr(recording)  # No toggle was touched.
    recording.to_csv(tmp_path / "a.csv")
    assert len((tmp_path / "a.csv").read_text().splitlines()) == 51


@pytest.mark.parametrize("settings", [{}, {"speedups": "inference-mode"}, {"vary_shapes": 2}])
def test_a_measured_model_is_freed_as_soon_as_its_owner_drops_it(settings):
    model, x = nn.Linear(2, 2), torch.ones(1, 2)
    references = [weakref.ref(each) for each in (model, model.weight, x)]
    gc.disable()
    try:
        recording = latencygui.measure(model, x, iterations=5, **settings)
        del model, x
        assert recording.runs and [each() for each in references] == [None] * 3
    finally:
        gc.enable()


def test_the_model_is_called_exactly_as_often_as_is_shown():
    inputs = []

    def double(x):
        inputs.append(x.item())
        return x * 2

    for device in ("cpu", "cpu-queue"):
        inputs.clear()
        latencygui.measure(
            double, torch.ones(1), iterations=4, feedback=True, device=device, sync=False
        )
        assert inputs == [1, 2, 4, 8]


@pytest.mark.parametrize("device", ["cpu", "cpu-queue"])
def test_the_callers_autocast_applies(device):
    seen = set()
    with torch.autocast("cpu"):
        latencygui.measure(
            lambda x: seen.add((x @ x).dtype), torch.ones(2, 2), iterations=3, device=device
        )
    assert seen == {torch.bfloat16}


def test_our_pauses_do_not_lock_onto_a_periodic_model(tmp_path):
    seconds = itertools.cycle((0.002, 0.26, 0.002))  # the long one outlasts the time between parks
    recording = latencygui.measure(lambda: time.sleep(next(seconds)), (), iterations=90)
    assert recording.runs[0]["latency_ms"]["median"] < 20
    recording.to_csv(tmp_path / "calls.csv")
    rows = read_csv(tmp_path / "calls.csv")
    left_out = [int(row["iteration"]) % 3 for row in rows if row["after_pause"] == "true"]
    assert len(left_out) >= 10 and max(map(left_out.count, range(3))) < 0.7 * len(left_out)
    counted = [float(row["timer_ms"]) for row in rows if row["after_pause"] == "false"]
    assert statistics.median(counted) < 20


def test_reading_the_output_hides_the_wait():
    def model(x):
        time.sleep(0.01)
        return {"logits": x}

    settings = {"device": "cpu-queue", "synchronize": False, "read_output": True}
    (run,) = latencygui.measure(model, {"x": torch.ones(2)}, iterations=30, **settings).runs
    assert run["timer_ms"] < 2 and run["latency_ms"]["median"] >= 10
    assert "Reading the output" in {f["id"]: f["text"] for f in run["findings"]}["hidden-sync"]


def test_a_slow_model_is_held_back_and_still_measured_truly(monkeypatch):
    monkeypatch.setattr("latencygui.worker.loop.backlog.LIMIT_NS", 200_000_000)
    monkeypatch.setattr("latencygui.worker.loop.backlog.SECOND_NS", 50_000_000)
    settings = {"device": "cpu-queue", "synchronize": False, "cuda_events": False}
    (run,) = latencygui.measure(lambda: time.sleep(0.05), (), iterations=40, **settings).runs
    assert "held-back" in [finding["id"] for finding in run["findings"]]
    assert run["latency_ms"]["median"] == pytest.approx(50, rel=0.1)


def test_a_failure_carries_what_was_measured():
    left = [1] * 5
    with pytest.raises(latencygui.Failure, match="pop from empty list") as caught:
        latencygui.measure(left.pop, ())
    assert caught.value.recording.runs[0]["iterations"] == 5
    with pytest.raises(latencygui.Failure, match="synchronize"):
        latencygui.measure(left.pop, (), synchronise=False)


@pytest.mark.preloaded("torch")
def test_a_model_by_name_runs_in_a_worker():
    document = latencygui.measure("demo:rollout", "1x4x8x8", device="cpu", iterations=3).to_dict()
    assert document["model"]["inputs"][0]["shape"] == [1, 4, 8, 8]
    assert document["runs"][0]["settings"]["feedback"] and not document["runs"][0]["in_process"]


def test_the_window_paints_only_while_a_loop_in_its_process_is_parked(qapp):
    from PySide6.QtCore import QEvent, QObject, QTimer

    from latencygui.ui.shell.main_window import MainWindow

    calls, paints = [], []

    class PaintLog(QObject):
        def eventFilter(self, watched, event):
            if event.type() == QEvent.Type.Paint:
                paints.append(time.perf_counter())
            return False

    def model():
        began = time.perf_counter()
        time.sleep(0.002)
        calls.append((began, time.perf_counter()))

    def stir():
        for window in qapp.topLevelWidgets():
            if isinstance(window, MainWindow) and window.isVisible() and calls:
                window.status_line.installEventFilter(log)
                window.status_line.update()  # as a moving pointer makes it do
                if len(calls) > 600:
                    window.close()

    log, timer = PaintLog(), QTimer(interval=20)
    timer.timeout.connect(stir)
    timer.start()
    latencygui.explore(model, ())
    timer.stop()
    disturbed = [at for at in paints if any(a < at < b for a, b in calls[50:550])]
    assert len(paints) > 8 and len(disturbed) <= len(paints) // 10


def test_explore_returns_when_its_window_closes(qapp):
    from PySide6.QtCore import QTimer

    from latencygui.ui.shell.main_window import MainWindow

    def close_when_measured():
        for window in qapp.topLevelWidgets():
            if isinstance(window, MainWindow) and window.status.recording.sample_count > 20:
                window.close()

    timer = QTimer(interval=50)
    timer.timeout.connect(close_when_measured)
    timer.start()
    model = nn.Linear(4, 4)
    recording = latencygui.explore(model, torch.ones(1, 4))
    timer.stop()
    assert recording.runs[0]["iterations"] > 20 and model.training


@pytest.mark.parametrize("step", ["inference-mode", "cuda-graph"])
def test_a_speed_up_that_records_no_gradients_is_refused_with_gradients_on(step):
    with pytest.raises(latencygui.Failure, match=f"{step} records no gradients"):
        latencygui.measure(nn.Linear(2, 2), grad=True, speedups=step, iterations=3)
