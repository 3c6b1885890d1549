"""ONNX Runtime, int8 and AOTInductor as candidates, and how the budget is spent."""

import dataclasses
import sys
import types
from pathlib import Path

import pytest
import torch
from local_context import local_context
from torch import nn
from winners_folder import run_moved

from latencygui.probes.tune.present import cells, original_cells, why_rows_read_higher
from latencygui.probes.tune.recipe import recipe_id
from latencygui.probes.tune.result import Candidate, CheckSummary, Original, TuneResult
from latencygui.probes.tune.spec import TuneSpec
from latencygui.probes.tune.worker.bench import Bench
from latencygui.probes.tune.worker.competing import first_look
from latencygui.probes.tune.worker.orders import Order
from latencygui.probes.tune.worker.plan import Facts, Standing, recipes
from latencygui.protocol.watchdog import Pulse
from latencygui.records.errors import Failure
from latencygui.records.model import ModelRequest
from latencygui.records.settings import Settings
from latencygui.worker.runtimes.torch.apply_speedups import speed_up
from latencygui.worker.timing.subject import Subject

MODELS = Path(__file__).with_name("tune_models.py")
CPU = torch.device("cpu")


@pytest.fixture
def attempt(tmp_path):
    def run(name, step, device="cpu", is_final=False, **spec):
        context = local_context(ModelRequest(f"{MODELS}:{name}"), Settings(device))
        with torch.enable_grad():  # which puts back the mode that loading sets
            bench = Bench(context, TuneSpec(sends_files=True, **spec))
            return bench.attempt(Order((step,), (), is_final, folder=str(tmp_path)))

    return run


def test_an_export_is_built_once_and_its_folder_gives_what_the_model_does(attempt, tmp_path):
    row = attempt("dawdling", "onnxruntime").candidate
    assert row.verdict == "faster" and row.output_error < 1e-6, row.reason
    assert row.build_ms > row.load_ms and row.one_off_ms == row.build_ms + row.load_ms
    assert "CPUExecutionProvider" in row.note and row.peak_bytes is None
    graph = (tmp_path / "onnxruntime" / "model.onnx").read_bytes()
    assert b"tune_models.py" not in graph

    again = attempt("dawdling", "onnxruntime", is_final=True)
    assert again.candidate.build_ms is None and again.candidate.code == row.code
    assert again.files.paths.keys() == {"example.pt", "model.onnx", "run.py", "speed_up.py"}
    assert again.files.outside_paths == (str(MODELS),)  # for the class of its output
    then = """
torch.testing.assert_close(y, expected)
assert type(y).__name__ == "Parts" and y.extra["nothing"] is None
for change in ({"scale": 2}, {"x": torch.ones(3, 8)}, {"shifts": dict(b=x1[0, :4], a=x1[1, :4])}):
    try:
        print(model(**kwargs | change))
    except ValueError as error:
        print(error)
"""
    assert run_moved(tmp_path / "onnxruntime", then).count("It was built for the inputs") == 3


def test_pasted_code_exports_each_shape_into_a_session_that_does_not_spin(monkeypatch):
    import onnxruntime

    sessions, usual = [], onnxruntime.InferenceSession

    def kept(*args, **kwargs):
        sessions.append(usual(*args, **kwargs))
        return sessions[-1]

    monkeypatch.setattr(onnxruntime, "InferenceSession", kept)
    layer = nn.Linear(4, 2)

    def function(x):
        return layer(x).relu()

    faster = speed_up(function, ["onnxruntime"], CPU, "float32")[0]
    for rows in (1, 2, 1):
        torch.testing.assert_close(faster(x := torch.randn(rows, 4)), function(x))
    assert len(sessions) == 2
    options = sessions[0].get_session_options()
    assert options.get_session_config_entry("session.force_spinning_stop") == "1"


@pytest.mark.parametrize("missing", ["onnxruntime", "onnxscript"])
def test_a_missing_library_is_a_row_with_its_install_command(attempt, missing, monkeypatch):
    monkeypatch.setitem(sys.modules, missing, None)
    row = attempt("dawdling", "onnxruntime").candidate
    assert row.outcome == "failed" and f"-m pip install {missing}" in row.reason


def test_a_missing_compiler_and_what_an_export_would_freeze_are_rows(attempt):
    row = attempt("trap", "onnxruntime").candidate
    assert row.outcome == "failed" and "cannot follow a branch" in row.reason
    row = attempt("boxing", "onnxruntime").candidate
    assert row.outcome == "failed" and "cannot take or return a SimpleNamespace" in row.reason
    from torch._inductor import config

    with config.patch({"cpp.cxx": ("no-such-compiler",)}):
        row = attempt("dawdling", "aotinductor").candidate
    assert row.outcome == "failed" and "apt install g++" in row.reason


def test_on_a_gpu_onnx_runtime_is_refused_if_it_could_only_use_the_cpu():
    import onnxruntime

    if "CUDAExecutionProvider" in onnxruntime.get_available_providers():
        pytest.skip("it has the provider")
    with pytest.raises(Failure, match=r"no CUDAExecutionProvider.*install onnxruntime-gpu"):
        speed_up(nn.ReLU(), ["onnxruntime"], torch.device("cuda"), "float32")


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("model", [nn.Linear(64, 64), nn.Sequential(nn.Linear(64, 64))])
def test_int8_converts_a_copy_and_is_refused_where_it_would_change_nothing(model):
    x = torch.randn(8, 64)
    with torch.no_grad():
        expected, found = model(x), speed_up(model, ["int8"], CPU, "float32")[0](x)
        assert torch.equal(model(x), expected)
    assert 1e-4 < (found - expected).abs().max() < 0.1
    with pytest.raises(Failure, match="this model has none"):
        speed_up(nn.Conv1d(1, 1, 1), ["int8"], CPU, "float32")


def order_of(facts, may_compile=True):
    standing, order = Standing(), []
    for recipe in recipes(facts, standing, may_compile):
        order.append(recipe_id(recipe))
        standing.outcomes[recipe] = "accepted"
    return order


def test_what_takes_long_to_build_or_to_fail_comes_after_all_that_is_quick():
    facts = Facts("cpu", has_images=True, has_int8_layers=True)
    *quick, last = order_of(facts, may_compile=False)
    assert "int8" in quick and last == "onnxruntime"
    assert order_of(facts)[len(quick) :][:3] == ["onnxruntime", "compile", "aotinductor"]
    slow = order_of(dataclasses.replace(facts, is_slow=True), may_compile=False)
    assert slow[0] == "channels-last" and slow[-3:] == ["onnxruntime", "bf16", "fp16"]
    detector = order_of(Facts("cuda", has_images=True, is_launch_bound=True, waits_often=True))
    assert detector.index("cuda-graph") > detector.index("fp16+channels-last+inference-mode")


def test_a_slow_model_gets_a_first_look_only_when_the_budget_is_short(attempt):
    row = attempt("slow", "inference-mode", budget_s=5).candidate
    assert row.outcome == "dropped" and "against the original's" in row.reason
    rival = types.SimpleNamespace(turn=lambda: [1000.0])
    assert first_look(990, rival, "leader", budget_s=15)
    assert not first_look(900, rival, "leader", 15) and not first_look(990, rival, "leader", 600)


def test_a_row_that_reads_more_than_the_winner_is_explained():
    def row(name, speedup, **more):
        figures = {"low": 9.0, "high": 13.0, "latency_ms": 1.0, "verdict": "faster"}
        return Candidate(name, "accepted", True, speedup, **figures, **more)

    def result(*rows):
        original, check = Original(1.0, 1.0, None, None), CheckSummary(5, 0, False, True)
        return TuneResult(rows, "fp16", None, True, False, original, False, check, 0.01, 9, 1, 9)

    best = row("fp16", 10.9, is_fresh=True, search_speedup=12.4, original_ms=10.9)
    tune = result(best, higher := row("bf16", 12.6), lower := row("tf32", 10.91))
    assert original_cells(tune)[3] == "10.9 ms"
    assert [cells(tune, each)[1] for each in (best, higher, lower)] == ["10.9×", "–", "10.9×"]
    assert [cells(tune, each)[-1] for each in (higher, lower)] == ["did not beat best", "faster"]
    assert not why_rows_read_higher(tune)
    assert "too wide" in why_rows_read_higher(result(best, row("bf16", 12.6, is_fresh=True)))


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.cuda)])
def test_a_package_builds_passes_the_check_and_reloads(attempt, tmp_path, device, monkeypatch):
    from torch._inductor import config

    # Both would take longer than the build, to spare later ones some time.
    monkeypatch.setattr(config.cpp, "vec_isa_ok", True)
    monkeypatch.setattr(config.aot_inductor, "precompile_headers", False, raising=False)
    found = attempt("convolving", "aotinductor", device, is_final=True)
    row, folder = found.candidate, tmp_path / "aotinductor"
    print(row.build_ms, row.load_ms, row.latency_ms, row.original_ms, row.output_error)
    assert row.accepted and row.build_ms > row.load_ms, row.reason
    assert found.files.outside_paths == ()
    request = ModelRequest(str(folder / "model.pt2"), trust=True)
    subject = Subject.load(request, print, Pulse())
    args, _, expected = torch.load(folder / "example.pt")
    if subject.model.info.notes[0].endswith("It takes [2, 3, 8, 8] of float32."):
        assert subject.prepare(Settings()).conditions.device.kind == device
        with pytest.raises(Failure, match=r"not built for \[1, 3, 8, 8\]"):
            subject.prepare(Settings(inputs=("1x3x8x8",))).run(args[0][:1])
    else:
        assert torch.__version__ < "2.8"
    caller = subject.prepare(Settings(inputs=("2x3x8x8",)))
    torch.testing.assert_close(caller.run(*args)[0], expected, atol=1e-2, rtol=0)
    for settings in (Settings(grad=True), Settings(speedups=("compile",))):
        with pytest.raises(Failure, match="compiled package"):
            subject.prepare(dataclasses.replace(settings, inputs=("2x3x8x8",)))
    with pytest.raises(Failure, match="Tune's speed-ups change a torch model, and model is a"):
        Bench(local_context(request, Settings()), TuneSpec())
    run_moved(folder, "torch.testing.assert_close(y, expected, atol=1e-2, rtol=0)")
