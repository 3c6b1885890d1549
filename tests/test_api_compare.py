"""latencygui.compare, and what `measure` and it share: columns, progress and interrupts."""

import io
import itertools
import sys
import threading
import time
import weakref

import numpy as np
import pytest
import torch
from torch import nn
from window_driver import read_csv

import latencygui
from latencygui.api import progress


def waiting(ms, interrupt_at=None):
    calls = itertools.count(1)

    def model(x):
        if next(calls) == interrupt_at:
            raise KeyboardInterrupt
        time.sleep(ms / 1e3)
        return x * 2

    return model


def test_live_models_are_interleaved_and_left_as_they_were(tmp_path, command):
    order = []
    net = nn.Sequential(nn.Linear(4, 4), nn.BatchNorm1d(4), nn.Dropout())
    net.register_forward_hook(
        lambda *_: order.append(threading.current_thread()) or time.sleep(2e-3)
    )
    slow = nn.Sequential(net)
    slow.register_forward_hook(lambda *_: order.append("slow") or time.sleep(6e-3))
    x, weights = torch.ones(2, 4), {key: each.clone() for key, each in net.state_dict().items()}

    def process():
        random_state = torch.get_rng_state().tolist()
        return torch.get_num_threads(), torch.backends.cudnn.benchmark, random_state, sys.path[:]

    before = process()
    settings = {"threads": before[0] + 1, "cudnn_benchmark": True, "dtype": torch.float64}
    recording = latencygui.compare({"net": net, "<slow>": slow}, x, seconds=0.1, **settings)
    assert process() == before and net.training and torch.is_grad_enabled()
    assert all(torch.equal(each, weights[key]) for key, each in net.state_dict().items())
    assert net[0].weight.dtype == torch.float32
    assert set(order) == {threading.current_thread(), "slow"}
    (found,) = recording.comparisons
    assert (found["name"], found["verdict"], found["interleaved"]) == ("<slow>", "slower", True)
    assert found["outputs"]["verdict"] == "identical" and recording.to_dict()["rounds"] >= 10
    assert "&lt;slow&gt; is slower than net" in recording._repr_html_()
    assert list(recording.to_columns()["name"]) == ["net", "<slow>"]
    recording.save(tmp_path / "kept.latency")
    assert repr(recording) in command("report", tmp_path / "kept.latency").stdout


@pytest.mark.preloaded("torch")
def test_a_model_given_as_text_runs_in_another_process(tmp_path):
    source = tmp_path / "doubling.py"
    source.write_text("import torch\ntorch.planted = 1\ndef model(x):\n    return x * 2\n")
    text, x = f"{source}:model", torch.rand(2, 3)
    (mixed,) = latencygui.compare([waiting(3), text], x, seconds=0.1, device="cpu").comparisons
    assert (mixed["verdict"], mixed["outputs"]["verdict"]) == ("faster", "identical")
    recording = latencygui.compare({"a": text, "b": (text, "4x3")}, "2x3", seconds=0.1)
    assert "b" in recording.comparisons[0]["name"] and "it takes 4x3" in repr(recording)
    assert not hasattr(torch, "planted")


def test_a_compared_model_is_freed_as_soon_as_its_owner_drops_it():
    model = nn.Linear(2, 2)
    reference = weakref.ref(model)
    recording = latencygui.compare([model, model], torch.ones(1, 2), seconds=0.01)
    del model
    assert reference() is None and recording.comparisons[0]["name"] == "Linear #2"


def test_an_interrupt_keeps_the_rounds_and_with_none_is_raised():
    x = torch.ones(1)
    recording = latencygui.compare([waiting(4), waiting(8, interrupt_at=60)], x, seconds=60)
    assert recording.to_dict()["outcome"] == "stopped" and recording.to_dict()["rounds"] >= 5
    assert recording.comparisons[0]["ratio"] > 1.3
    with pytest.raises(KeyboardInterrupt):
        latencygui.compare([waiting(1), waiting(1, interrupt_at=1)], x)
    with pytest.raises(KeyboardInterrupt):
        latencygui.measure(waiting(1, interrupt_at=1), x)


@pytest.mark.parametrize(
    ("models", "settings", "cause"),
    [
        (nn.Sequential(nn.ReLU(), nn.ReLU()), {}, "a list or a dict"),
        ([torch.neg], {}, "two models"),
        ([torch.neg, 3], {}, "not int"),
        ([torch.neg, torch.neg], {"sync": False}, "sync does not apply"),
        ([torch.neg, nn.Linear(5, 5)], {}, "^Side 2, Linear"),
    ],
)
def test_what_cannot_be_compared_is_refused_with_its_cause(models, settings, cause):
    with pytest.raises(latencygui.Failure, match=cause):
        latencygui.compare(models, torch.ones(1), **settings)


@pytest.mark.parametrize("summary", [False, True])
def test_the_columns_are_those_of_the_csv(summary, tmp_path):
    recording = latencygui.measure(waiting(1), torch.ones(1), iterations=30)
    recording.to_csv(tmp_path / "a.csv", summary=summary)
    rows, columns = read_csv(tmp_path / "a.csv"), recording.to_columns(summary=summary)
    assert list(columns) == list(rows[0])
    for name, values in columns.items():
        cells = [row[name] for row in rows]
        if values.dtype == float:
            numbers = [float(cell or "nan") for cell in cells]
            np.testing.assert_allclose(values, numbers, atol=1e-6, err_msg=name)
        else:
            shown = [str(each).lower() if each is not None else "" for each in values]
            assert shown == [cell.lower() for cell in cells], name


def test_progress_shows_on_a_terminal_only_and_never_during_a_call(monkeypatch, capfd):
    calls, writes = [], []

    class Terminal(io.StringIO):
        def isatty(self):
            return True

        def write(self, text):
            writes.append((time.perf_counter(), text))

    def model():
        began = time.perf_counter()
        time.sleep(0.002)
        calls.append((began, time.perf_counter()))

    latencygui.measure(model, (), iterations=20)
    assert capfd.readouterr() == ("", "")
    monkeypatch.setattr(sys, "stderr", Terminal())
    monkeypatch.setattr(progress, "EVERY_S", 0)
    latencygui.measure(model, (), iterations=600)
    lines = [text.strip() for _, text in writes if text]
    assert sum("true cost" in text for text in lines) >= 2 and lines[-1] == ""
    assert not any(began < at < ended for at, _ in writes for began, ended in calls)
