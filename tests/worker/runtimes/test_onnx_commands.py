"""ONNX Runtime through the commands and the window."""

import pytest
from onnx_graphs import linear, looping

pytestmark = pytest.mark.preloaded("torch")


@pytest.fixture
def path(tmp_path):
    return linear(tmp_path / "net.onnx")


def test_run_names_the_runtime_and_the_provider(command, path):
    done = command("run", path, "--device", "cpu", "--iterations", 20, "--json")
    assert done.returncode == 0, done.stderr
    model, (run,) = done.document["model"], done.document["runs"]
    assert (model["runtime"], model["inputs"][0]["shape"]) == ("onnxruntime", [1, 32])
    assert "CPUExecutionProvider" in run["notes"][-1] and run["iterations"] == 20


@pytest.mark.preloaded("torch", "torchvision")
def test_the_window_sets_a_named_dimension(open_window, path):
    user = open_window()
    user.open_through_dialog(path)
    user.wait_for_calls(3)
    field = user.window.explorer.model_bar.input
    report = user.next_run(lambda: user.type_into(field, "batch=4"))
    assert report.conditions.workload.inputs[0].shape == (4, 32)
    tab = user.window.tabs.show_tab("layers")
    user.click(tab.run)
    user.until(lambda: tab.result and user.status.phase == "idle")
    (node,) = tab.result.data["layers"]
    assert (node["path"], list(node["output_shape"])) == ("product", [4, 16])
    assert tab.answer.detail.text().startswith("Nodes") and not tab.memory.isVisible()


def test_layers_counts_the_nodes_inside_a_loop_once(command, tmp_path):
    done = command("layers", looping(tmp_path / "net.onnx"), "--device", "cpu", "--json")
    data = done.document
    loop = next(at for at, each in enumerate(data["layers"]) if each["type"] == "Loop")
    step = next(each for each in data["layers"] if each["path"] == "step")
    assert (data["by"], step["parent"], step["calls"]) == ("node", loop, 3)
    parts_ms = sum(each["self_ms"] for each in data["layers"]) + data["unattributed_ms"]
    assert parts_ms == pytest.approx(data["total_ms"])


def test_a_cold_start_imports_no_torch(command, path):
    done = command("coldstart", path, "--device", "cpu", "--repeats", 1, "--json")
    assert done.returncode == 0, done.stderr
    phases = {each["id"]: each["ms"] for each in done.document["phases"]}
    assert phases["import-torch"] == 0 < phases["read-weights"]
    assert not [each for each in done.document["imports"] if "torch" in each["name"]]
    assert not [each for each in done.document["imports"] if each["phase"] == "to-device"]


def test_sweep_measures_the_batches_that_the_graph_takes_and_says_why_not_others(command, path):
    words = ("--over", "batch=1,2", "--device", "cpu", "--seconds", 0.1, "--json")
    first, second = command("sweep", linear(path, batch=1), *words).document["points"]
    assert (first["state"], first["peak_bytes"]) == ("measured", None)
    assert "Got: 2 Expected: 1" in second["error"]


@pytest.mark.parametrize("order", [1, -1])
def test_compare_sizes_a_graph_like_the_torch_model_beside_it(command, path, order):
    code = "import torch\ndef net(): return torch.nn.Linear(32, 16), torch.randn(4, 32)"
    (own := path.with_name("own.py")).write_text(code)
    quick = ("--device", "cpu", "--no-details", "--seconds", 0.1)
    done = command("compare", *(f"{own}:net", path)[::order], *quick)
    assert done.returncode == 0, done.stderr
    assert "net.onnx: ONNX Runtime" in done.stdout and "inputs differ" not in done.stdout
    assert "given the input sizes of the torch model" in " ".join(done.stdout.split())


def test_tune_says_that_it_needs_torch(command, path):
    done = command("tune", path, "--device", "cpu")
    assert done.returncode == 2 and "net.onnx runs in ONNX Runtime" in done.stderr
