"""`latencygui layers` on the CPU, and the same passes in this process where one is enough."""

import json
from pathlib import Path

import layer_models
import pytest
import torch
import torchvision
from torch import nn
from torch.utils.flop_counter import FlopCounterMode
from window_driver import read_csv

from latencygui.probes.layers.worker import layer_profiler
from latencygui.probes.layers.worker.layer_profiler import LayerProfiler
from latencygui.records.plain import to_plain
from latencygui.records.settings import Settings
from latencygui.storage.recording_file import load_recording
from latencygui.worker.runtimes.torch import adopt
from latencygui.worker.runtimes.torch.demos import build_demo
from latencygui.worker.timing.subject import Subject

pytestmark = pytest.mark.preloaded("torch", "torch._dynamo")  # which the profiler imports

MODELS = Path(__file__).with_name("layer_models.py")


def lay_out(model, *inputs):
    profiler = LayerProfiler(Subject(adopt(model, inputs)).prepare(Settings("cpu")))
    with torch.no_grad():
        call, _ = profiler.profile(2, lambda text: None)
    data = to_plain(call)
    return {**data, "notes": " ".join(profiler.notes), "rows": by_path(data)}


def by_path(data):
    rows = {layer["path"]: layer for layer in data["layers"]}
    assert len(rows) == len(data["layers"])
    return rows


def parts_ms(data):
    return sum(row["self_ms"] for row in data["layers"]) + data["unattributed_ms"] + data["idle_ms"]


class Labelled(nn.Module):
    def __init__(self):
        super().__init__()
        self.linear = nn.Linear(300, 300)

    def squash(self, x):
        return x.tanh()

    def forward(self, x):
        with torch.profiler.record_function("my block"):
            x = self.squash(self.linear(x)) + 1
        for _ in range(3):
            x = x @ self.linear.weight
        return x + 2


def test_a_layers_own_work_is_divided_by_operator_and_line_and_labels_are_kept(monkeypatch):
    monkeypatch.setattr(layer_profiler, "compiled_graphs", int)  # Other tests have compiled here.
    data = lay_out(Labelled(), torch.ones(300, 300))
    root = data["rows"]["(model)"]
    assert {(each["name"], each["calls"], each["source"]) for each in root["operators"]} == {
        ("aten::tanh", 1, "return x.tanh()"),
        ("aten::add", 1, "x = self.squash(self.linear(x)) + 1"),
        ("aten::matmul", 3, "x = x @ self.linear.weight"),
        ("aten::add", 1, "return x + 2"),
    }
    assert 0 < sum(each["ms"] for each in root["operators"]) <= root["self_ms"]
    [label] = data["labels"]
    assert label["name"] == "my block" and not data["rows"]["linear"]["operators"]
    assert data["rows"]["linear"]["total_ms"] < label["ms"] < root["total_ms"]


def test_planted_time_and_memory_land_in_their_layers_and_in_every_file(command, tmp_path):
    table, trace, saved = (tmp_path / name for name in ("t.csv", "t.json", "t.latency"))
    files = ("--csv", table, "--trace", trace, "--save", saved)
    done = command("layers", f"{MODELS}:planted", "--device", "cpu", "--json", *files)
    assert done.returncode == 0, done.stderr
    data, rows = done.document, by_path(done.document)
    planted = {"(model)": 15, "shared": 5, "block.1": 10, "=<b>slow": 30}
    spare_ms = data["total_ms"] - sum(planted.values())
    for path, ms in planted.items():
        assert ms <= rows[path]["self_ms"] <= ms + spare_ms
    assert rows["block.1"]["calls"] == 2 and rows["block"]["total_ms"] >= 10
    linear = rows["block.0"]
    assert (linear["output_shape"], linear["parameters"]) == ([4, 16], 8 * 16 + 16)
    assert linear["flops"] == 2 * 4 * 8 * 16
    assert [each["name"] for each in rows["(model)"]["kernels"]] == ["aten::relu"]

    memory = data["memory"]
    assert (memory["weights_bytes"], memory["input_bytes"]) == (144 * 4, 32 * 4)
    assert memory["peak_bytes"] == pytest.approx(8e6, rel=0.001)
    assert memory["peak_layer"] == "block.2"

    first = {row["path"]: row for row in data["first_call"]["layers"]}
    assert data["first_call_ms"] >= 430 and first["=<b>slow"]["first_ms"] >= 400
    assert first["=<b>slow"]["paid_ms"]["python"] > 300

    lines = read_csv(table)
    assert "'=<b>slow" in [line["path"] for line in lines]
    assert sum(float(line["self_ms"] or 0) for line in lines) == pytest.approx(data["total_ms"])
    assert sum(int(line["bytes"] or 0) for line in lines) == memory["needed_bytes"]
    events = json.loads(trace.read_text())["traceEvents"]
    slow = next(event for event in events if event["name"] == "=<b>slow")
    assert slow["dur"] == pytest.approx(rows["=<b>slow"]["total_ms"] * 1e3)
    assert load_recording(saved).latest("layers").data["layers"] == data["layers"]


def test_a_rejected_input_is_named(command):
    done = command("layers", "demo:conv-lstm", "--device", "cpu", "--input", "1x7x9")
    assert done.returncode == 2
    assert "rejected the input 1x7x9" in done.stderr


@pytest.mark.parametrize("name", ["resnet50", "vgg16", "conv-lstm"])
def test_parts_sum_to_a_stopwatch_of_the_same_call(name):
    if name == "conv-lstm":
        model, x = build_demo(name).model, torch.randn(8, 80, 200)
    else:
        with torch.device("meta"):
            model = getattr(torchvision.models, name)()
        model, x = model.to_empty(device="cpu"), torch.randn(1, 3, 64, 64)
        for tensor in model.state_dict().values():
            tensor.zero_()
    data = lay_out(model.eval(), x)
    assert parts_ms(data) == pytest.approx(data["total_ms"], rel=0.01)
    assert parts_ms(data) == pytest.approx(data["stopwatch_ms"], rel=0.01)
    assert data["unattributed_ms"] < 0.02 * data["total_ms"]
    if name == "conv-lstm":
        assert data["rows"]["lstm"]["flops"] is None is data["rows"]["(model)"]["flops"]
        assert "no FLOP formula" in data["notes"]
    else:
        with FlopCounterMode(display=False) as counter, torch.no_grad():
            model(x)
        assert data["rows"]["(model)"]["flops"] == counter.get_total_flops()


@pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::FutureWarning")
@pytest.mark.parametrize(
    ("convert", "reason"),
    [
        (torch.jit.script, "TorchScript"),
        (lambda model: torch.compile(model, backend="eager"), "compiled"),
        (lambda model: torch.export.export(model, (torch.ones(1, 4),)).module(), "graph"),
        (lambda model: lambda x: nn.functional.linear(x, x).relu(), "plain function"),
    ],
)
def test_operators_stand_in_where_hooks_cannot_work(convert, reason):
    data = lay_out(convert(nn.Sequential(nn.Linear(4, 4), nn.ReLU())), torch.ones(1, 4))
    assert data["by"] == "operator" and reason in data["notes"]
    assert any(path.endswith("aten::relu") for path in data["rows"])
    assert parts_ms(data) == pytest.approx(data["total_ms"])


def test_modules_that_are_borrowed_or_made_on_the_spot_get_rows_of_their_own():
    class Borrower(nn.Module):
        def forward(self, x, other):
            return nn.Tanh()(nn.Tanh()(other(x)))

    class Model(nn.Module):
        def __init__(self):
            super().__init__()
            self.nap, self.parts = layer_models.Nap(2), nn.ModuleList([Borrower()])

        def forward(self, x):
            return self.parts[0](self.nap(x), self.nap)

    rows = lay_out(Model(), torch.ones(1))["rows"]
    calls = {path: row["calls"] for path, row in rows.items()}
    assert calls == {
        "(model)": 1,
        "nap": 1,
        "parts.0": 1,
        "nap (in parts.0)": 1,
        "parts.0.<Tanh>": 2,
    }
    assert rows["parts.0"]["total_ms"] >= 2


def test_a_function_that_calls_modules_is_laid_out_by_them():
    inner = nn.Sequential(nn.Linear(4, 4))
    assert list(lay_out(lambda x: inner(x) + 1, torch.ones(4))["rows"]) == [
        "(model)",
        "Sequential",
        "Sequential.0",
    ]


def test_hooks_leave_a_transformers_fused_path_on():
    layer = nn.TransformerEncoderLayer(8, 2, 16, batch_first=True).eval()
    root = lay_out(layer, torch.ones(1, 3, 8))["rows"]["(model)"]
    assert "aten::_transformer_encoder_layer_fwd" in [each["name"] for each in root["kernels"]]
