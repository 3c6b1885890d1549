"""GPU work under a CPU's stopwatch, and GPU memory beside a probe. Real where there is a GPU."""

import pytest
import torch
from conftest import ROOT

import latencygui

pytestmark = pytest.mark.preloaded("torch")

MODELS = ROOT / "tests" / "gpu_users.py"


@pytest.mark.parametrize("words", [["run"], ["layers"], ["compare", f"{MODELS}:hidden"]])
def test_gpu_work_is_not_timed_as_a_cpu_s(command, words):
    done = command(*words, f"{MODELS}:hidden", "--device", "cpu")
    assert done.returncode and "Choose the device cuda" in " ".join(done.stderr.split())


@pytest.mark.parametrize(("share", "loads"), [(0.6, 2), (0.05, 1)])
@pytest.mark.preloaded("torch", "torch._dynamo")
def test_a_worker_that_holds_much_of_the_gpu_makes_room_for_a_probe(open_window, share, loads):
    user = open_window(f"{MODELS}:holding({share})", device=None)
    user.wait_for_calls(5)
    tab = user.window.tabs.show_tab("layers")
    tab.first_call.setChecked(False)
    user.click(tab.run)
    user.until(lambda: (tab.result or user.status.failure) and user.status.phase == "idle")
    assert not user.status.failure
    user.window.tabs.show_tab("latency")
    assert user.start().conditions.load == loads


@pytest.mark.cuda
def test_a_live_function_with_a_hidden_gpu_model_needs_its_device_named():
    x, graph = {"x": torch.ones(4096, 4096, device="cuda")}, torch.cuda.CUDAGraph()
    x["x"] @ x["x"]
    with torch.cuda.graph(graph):
        x["x"] @ x["x"]
    for function in (lambda: x["x"] @ x["x"], lambda: graph.replay()):
        with pytest.raises(latencygui.Failure, match="Choose the device cuda"):
            latencygui.measure(function, iterations=20)
        (run,) = latencygui.measure(function, device="cuda", iterations=20).runs
        assert run["latency_ms"]["median"] > 0.1
    for model in (torch.nn.Linear(2, 2), torch.nn.Linear(2, 2).cuda()):
        assert latencygui.measure(model, device="cpu", dtype="float64", iterations=20).runs


@pytest.mark.cuda
def test_torch_s_own_graphs_are_not_shown_under_another_cudnn_benchmark(open_window, small):
    user = open_window(small("tiny"), device="cuda", speedups=("compile-reduce-overhead",))
    user.wait_for_calls(30)
    user.click(user.page.settings.toggles["cudnn_benchmark"])
    assert "Flip it back" in user.wait_for_failure().text
    user.click(user.page.settings.toggles["cudnn_benchmark"])
    user.until(lambda: user.status.phase != "idle")
    assert not user.wait_for_calls(30, run=2).conditions.settings.cudnn_benchmark
