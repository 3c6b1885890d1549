"""`layers` on a real GPU. -s shows the figures."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

pytestmark = pytest.mark.cuda

HERE = Path(__file__).parent
MODELS = HERE / "layer_models.py"
BATCH_64 = ("--input", "64x3x224x224", "--no-first-call")
SUBJECTS = {
    "resnet50": ("torchvision:resnet50", *BATCH_64),
    "vgg16": ("torchvision:vgg16", *BATCH_64),
    "conv-lstm": ("demo:conv-lstm",),
}


@pytest.fixture(scope="module")
def plain():
    words = [sys.executable, HERE / "plain_script.py", *SUBJECTS]
    return json.loads(subprocess.check_output(words))


def profile(command, *words):
    done = command("layers", *words, "--device", "cuda", "--json")
    assert done.returncode == 0, done.stderr
    return done.document


@pytest.mark.parametrize("name", SUBJECTS)
def test_parts_sum_to_the_total_and_memory_is_a_plain_scripts(command, plain, name, tmp_path):
    data = profile(command, *SUBJECTS[name], "--save", tmp_path / f"{name}.latency")
    memory, table = data["memory"], data["profiler_table"]
    layers_ms = sum(layer["self_ms"] for layer in data["layers"])
    times = {key: value for key, value in data.items() if key.endswith("_ms")}
    print(f"\n{name}: layers {layers_ms}, {times}\n{memory}\n{table}\nplain {plain[name]}")
    parts_ms = layers_ms + data["unattributed_ms"] + data["idle_ms"]
    assert parts_ms == pytest.approx(data["total_ms"], rel=0.01)
    assert parts_ms == pytest.approx(data["stopwatch_ms"], rel=0.01)
    assert data["unattributed_ms"] < 0.02 * data["total_ms"]
    assert memory["peak_bytes"] == pytest.approx(plain[name]["peak"], rel=0.02)
    assert memory["needed_bytes"] > memory["peak_bytes"] > memory["weights_bytes"]
    assert table["cuda_total_ms"] > 2 * layers_ms
    if name == "conv-lstm":
        assert max(data["layers"], key=lambda layer: layer["self_ms"])["path"] == "lstm"
        assert any("loading" in row["paid_ms"] for row in data["first_call"]["layers"])
    else:
        assert data["total_ms"] == pytest.approx(data["latency_ms"], rel=0.05)
        assert data["total_ms"] == pytest.approx(plain[name]["ms"], rel=0.05)


def test_a_launch_bound_call_is_charged_to_named_layers(command):
    data = profile(command, "torchvision:resnet50", "--no-first-call")
    below_root = sum(row["self_ms"] + row["idle_ms"] for row in data["layers"][1:])
    print(f"\n{below_root / data['total_ms']:.1%} charged, {data['idle_ms']} ms idle")
    assert data["idle_ms"] > data["total_ms"] / 2 and below_root >= 0.9 * data["total_ms"]
    parts_ms = sum(row["self_ms"] for row in data["layers"]) + data["unattributed_ms"]
    assert parts_ms + data["idle_ms"] == pytest.approx(data["total_ms"], rel=0.01)
    block = next(row for row in data["layers"] if row["path"] == "layer1.0")
    assert [each["source"] for each in block["operators"]] == ["out += identity"]


def test_a_planted_kernel_overlapping_streams_and_autotuning(command, tmp_path):
    save = ("--save", tmp_path / "streams.latency")
    data = profile(command, f"{MODELS}:two_streams", "--cudnn-benchmark", *save)
    self_ms = {layer["path"]: layer["self_ms"] for layer in data["layers"]}
    paid = {row["path"]: row["paid_ms"] for row in data["first_call"]["layers"]}
    print(f"\n{self_ms}\n{paid}")
    assert self_ms["planted"] == pytest.approx(5, rel=0.03)
    assert [self_ms["left"], self_ms["right"]] == pytest.approx([1, 1], abs=0.2)
    assert self_ms["(model)"] > 0  # its functional relu
    assert [path for path in paid if "autotuning" in paid[path]] == ["conv"]


def test_a_launch_bound_models_live_latency_is_unchanged_by_profiling(open_window):
    user = open_window(f"{MODELS}:chain(200)", device="cuda")
    before_ms = user.wait_for_calls(1000).latency.median
    tab = user.window.tabs.show_tab("layers")
    tab.first_call.setChecked(False)
    user.click(tab.run)
    user.until(lambda: tab.result and user.status.phase == "idle")
    data = tab.result.data
    user.window.tabs.show_tab("latency")
    after_ms = user.start(1000).latency.median
    print(f"\nlive {before_ms}, then {after_ms}; probe {data['latency_ms']}, {data['total_ms']}")
    assert data["head_start_ms"] == 0
    assert data["idle_ms"] > 0.5 * data["total_ms"]
    # Runs of one model differ by up to a tenth; a profiler in its process would add a third.
    assert after_ms == pytest.approx(before_ms, rel=0.15)
