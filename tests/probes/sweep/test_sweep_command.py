import dataclasses
import json
from pathlib import Path
from unittest import mock

import pytest
import torch
from local_context import local_context
from window_driver import read_csv

from latencygui.__main__ import main
from latencygui.probes.presenter import result_text
from latencygui.probes.sweep import present as sweep
from latencygui.probes.sweep.result import SweepResult
from latencygui.probes.sweep.spec import parse_spec
from latencygui.probes.sweep.worker import measurement, supervisor
from latencygui.records.model import ModelRequest
from latencygui.records.plain import from_plain, to_plain
from latencygui.records.recording import Result
from latencygui.records.settings import Settings

MODELS = Path(__file__).with_name("sweep_models.py")
QUICK = ("--device", "cpu", "--seconds", 0.01, "--json")


@pytest.fixture
def sweep_here(monkeypatch):
    """The real supervisor and measurement, with no process between them."""

    class Inline:
        def __init__(self, context, kind, spec):
            sent = []
            context = dataclasses.replace(context, send=sent.append)
            last = to_plain(measurement.Measurement(context, spec).run())
            self.news = [*(each["data"] for each in sent if each["type"] == "partial"), last]

        def answer(self, on_stage, describe):
            return self.news.pop(0)

        def close(self):
            pass

    def run(name, over, values):
        request, spec = ModelRequest(f"{MODELS}:{name}"), parse_spec(over, values, seconds=0.01)
        context = local_context(request, Settings("cpu"))
        return supervisor.Supervisor(context, spec).run().points

    monkeypatch.setattr(supervisor, "Child", Inline)
    monkeypatch.setattr(measurement, "volunteer_for_oom_killer", lambda: None)
    threads = torch.get_num_threads()
    yield run
    torch.set_num_threads(threads)


@pytest.mark.preloaded("torch")
def test_a_killed_process_ends_the_curve_and_a_refused_value_is_one_point(command, tmp_path):
    done = command(
        *("sweep", f"{MODELS}:staircase", "--over", "batch=128,1,3,16,64,4"),
        *("--budget-ms", 25, "--csv", tmp_path / "sweep.csv", *QUICK),
    )
    assert done.returncode == 0, done.stderr
    points = {point["value"]: point for point in done.document["points"]}
    assert [(value, point["state"]) for value, point in points.items()] == [
        *((1, "measured"), (3, "rejected"), (4, "measured"), (16, "measured")),
        *((64, "out-of-memory"), (128, "not-tried")),
    ]
    assert points[3]["error"] == "ValueError: <b>three</b> is refused"
    for value, slept_ms in ((1, 8), (4, 8), (16, 32)):
        point = points[value]
        assert (point["error"], point["rounds"]) == (None, 6)
        assert slept_ms <= point["low"] <= point["latency_ms"] <= point["high"]
        assert point["low"] < 1.5 * slept_ms
        assert point["items_per_s"] == pytest.approx(value * 1e3 / point["latency_ms"])
        assert point["inputs"] == f"{value}x1000:float32; 1x1000:float32"
        assert point["peak_bytes"] == (2 * value + 1) * 4000  # input, output and weight
    for value in (3, 64, 128):
        assert points[value]["error"]
        assert points[value]["latency_ms"] is points[value]["items_per_s"] is None
    assert points[16]["budget"] == "over"
    fitting = [value for value, point in points.items() if point["budget"] == "within"]
    assert done.document["best"] == max(fitting, default=None)

    rows = read_csv(tmp_path / "sweep.csv")
    assert [float(row["latency_ms"] or 0) for row in rows] == pytest.approx(
        [point["latency_ms"] or 0 for point in points.values()]
    )
    text = result_text(Result("sweep", done.document))
    assert "Memory ran out at batch 64." in " ".join(text.split())
    assert "Left unchanged: weight." in " ".join(
        sweep.method(from_plain(SweepResult, done.document))
    )


@pytest.mark.preloaded("torch")
def test_a_value_that_hangs_ends_the_curve_and_not_the_sweep(command):
    done = command("sweep", f"{MODELS}:stuck", "--over", "batch=1,2,4,8", "--timeout", 1, *QUICK)
    assert done.returncode == 0, done.stderr
    points = done.document["points"]
    assert [(point["state"], point["rounds"]) for point in points] == [
        *(("measured", 6), ("measured", 6), ("timed-out", 0), ("not-tried", 0))
    ]
    assert "raise --timeout" in points[2]["error"]
    assert "The model timed out at batch 4." in result_text(Result("sweep", done.document))


def test_memory_that_runs_out_in_a_round_leaves_the_smaller_sizes_fully_measured(sweep_here):
    small, large, short, beyond = sweep_here("late_shortage", "size", "8,32,64,128")
    assert (short.state, beyond.state) == ("out-of-memory", "not-tried")
    assert beyond.latency_ms is None
    assert large.inputs == "ids=2x32:int64; mask=2x32:bool"
    assert (small.rounds, large.rounds, large.items) == (6, 6, 2)
    assert small.low >= 1 and large.low >= 4


def test_a_larger_batch_has_new_ids_unless_the_model_refuses_them(sweep_here):
    assert sweep_here("looking_up", "batch", "1,8")[1].low >= 16
    assert sweep_here("needs_its_end", "batch", "1,8")[1].state == "measured"


def test_a_gpu_that_is_full_and_would_spill_ends_the_curve(sweep_here, monkeypatch):
    full = mock.Mock(side_effect=[None, MemoryError("The GPU is full")])
    monkeypatch.setattr(measurement, "forbid_spilling", full)
    points = sweep_here("stuck", "batch", "1,2,3")
    assert [point.state for point in points] == ["measured", "out-of-memory", "not-tried"]


def test_each_point_runs_with_its_own_threads(sweep_here):
    one, four = sweep_here("by_threads", "threads", "1,4")
    assert 3 <= four.low < 12 <= one.low
    assert one.items == 5


@pytest.mark.parametrize(
    ("words", "said"),
    [
        ("--over width=1,2", "Choose from batch, size"),
        ("--over batch=", "no values"),
        ("--over batch=1,0", "not '0'"),
        ("--over batch=1.5", "whole numbers"),
        ("--over idle-ms=nan", "not 'nan'"),
        ("--over size=1e999", "not '1e999'"),
        ("--over threads=1,2 --threads 2", "Drop --threads"),
        ("--over threads=1 --axes 1", "changes no axis"),
        ("--over size=8 --axes h", "Count them from 0"),
        ("--over batch=1 --over size=8", "one thing at a time"),
        ("--over batch=1 --budget-ms -3", "above 0"),
    ],
)
def test_bad_values_are_refused_before_the_model_is_looked_for(words, said, capsys):
    assert main(["sweep", "missing.pt", *words.split(), "--json"]) == 2
    error = json.loads(capsys.readouterr().out)["error"]
    assert error["id"] == "usage"
    assert said in error["text"]
