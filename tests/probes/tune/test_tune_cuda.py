"""`tune` on a real GPU. benchmarks/tune.py has the speed targets."""

import json
import runpy
import subprocess
import sys
from pathlib import Path

import pytest
import torch

from latencygui.probes.tune.spec import TuneSpec
from latencygui.probes.tune.worker.checker import Checker
from latencygui.worker.runtimes.torch.apply_speedups import speed_up
from latencygui.worker.runtimes.torch.inputs.arguments import Arguments

pytestmark = pytest.mark.cuda

MODELS = Path(__file__).parent / "tune_models.py"


def candidates(command, name, *options):
    done = command("tune", f"{MODELS}:{name}", "--no-compile", *options, "--json")
    assert done.returncode == 0, done.stderr
    rows = {each["id"]: each for each in done.document["candidates"]}
    print("\nbest:", done.document["best"])
    print({name: (each["latency_ms"], each["reason"]) for name, each in rows.items()})
    return rows


@pytest.mark.parametrize("is_hidden", [False, True])
def test_a_graph_that_would_freeze_a_branch_and_an_overflow_are_rejected(command, is_hidden):
    rows = candidates(command, f"branching({is_hidden})")
    assert rows["cuda-graph"]["outcome"] == rows["fp16"]["outcome"] == "rejected"
    assert ("is off by" if is_hidden else "tune_models.py:") in rows["cuda-graph"]["reason"]
    assert "not finite" in rows["fp16"]["reason"]
    assert rows["inference-mode"]["accepted"]


def test_with_gradients_on_a_graph_is_rejected(command):
    rows = candidates(command, "ranking", "--grad")
    assert "records no gradients" in rows["cuda-graph"]["reason"]
    assert not any(row["accepted"] for name, row in rows.items() if "cuda-graph" in name)


@pytest.mark.parametrize("use_cache", [True, False])
def test_a_graph_is_rejected_where_it_would_overwrite_a_returned_cache(command, use_cache):
    pytest.importorskip("transformers")
    graph = candidates(command, f"caching({use_cache})")["cuda-graph"]
    assert graph["outcome"] == ("rejected" if use_cache else "accepted"), graph["reason"]


def test_a_model_that_waits_only_while_it_is_not_captured_gets_its_graph(command):
    pytest.importorskip("transformers")
    graph = candidates(command, "masked")["cuda-graph"]
    assert graph["accepted"] and graph["low"] > 1.5, graph["reason"]


def test_a_converted_recurrent_model_is_as_fast_when_pasted(command, tmp_path):
    row = candidates(command, "ranking")["fp16"]
    (tmp_path / "pasted.py").write_text(row["snippet"])
    words = [sys.executable, MODELS.with_name("snippet_alone.py"), tmp_path / "pasted.py"]
    alone = json.loads(subprocess.check_output(words))
    print(alone)
    assert alone["latency_ms"] == pytest.approx(row["latency_ms"], rel=0.15)
    assert alone["error"] < 1e-2


def test_the_winner_drops_the_live_plot(open_window, tmp_path):
    user = open_window("torchvision:resnet18", device="cuda")
    before_ms = user.wait_for_calls(300).latency.median
    tab = user.window.tabs.show_tab("tune")
    tab.may_compile.setChecked(False)
    user.click(tab.run)
    user.until(lambda: tab.result and user.status.phase == "idle")
    user.window.grab().save(str(tmp_path / "tune.png"))
    data = tab.result.data
    (best,) = (each for each in data["candidates"] if each["id"] == data["best"])
    assert "cuda-graph" in best["id"] and data["launch_bound"]
    user.next_run(lambda: user.click(tab.apply), 3000)
    user.window.grab().save(str(tmp_path / "applied.png"))
    after_ms = user.summary.latency.median
    print(f"\n{best['id']}: live {before_ms} then {after_ms}; reported {best['latency_ms']}")
    print(user.report.findings)
    assert after_ms < before_ms / 2
    assert after_ms == pytest.approx(best["latency_ms"], rel=0.15)
    flipped = user.flip("cudnn_benchmark", 3000)
    print(f"with cudnn.benchmark: first {flipped.first_call_ms}, then {flipped.latency.median}")
    assert flipped.first_call_ms > 50 * after_ms  # the graph was captured again


@pytest.mark.parametrize("name", ["resnet50", "vit", "mobilenet"])
def test_the_usual_winners_pass_the_check(name):
    """Without compiling, which takes minutes."""
    torchvision = pytest.importorskip("torchvision")
    torch.manual_seed(0)
    subjects = runpy.run_path(str(MODELS.parents[3] / "benchmarks" / "tune_subjects.py"))
    model = subjects[name]()[0] if name in subjects else torchvision.models.resnet50()
    model, x = model.cuda().eval(), torch.randn(1, 3, 224, 224, device="cuda")
    steps = [*([] if name == "vit" else ["fold-bn"]), "fp16", "channels-last", "cuda-graph"]
    with torch.no_grad():
        faster = speed_up(model, steps, x.device, "float32")[0]
        check = Checker(model, Arguments((x,)), False, TuneSpec.tolerance).check(faster)
    print(name, check)
    assert check.reason is None and check.error > 0
