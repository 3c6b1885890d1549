"""The findings that need a real GPU, each on its case and on a near miss. -s shows them."""

import subprocess
import sys
import warnings

import pytest
import surprising_models as models
import torch

import latencygui

pytestmark = pytest.mark.cuda


def measure(model, inputs=None, **settings):
    model, inputs = model if isinstance(model, tuple) else (model, inputs)
    (run,) = latencygui.measure(
        model, inputs, **{"device": "cuda", "seconds": 0.5, **settings}
    ).runs
    print(run["latency_ms"]["median"], "busy", run["busy_ms"], run["findings"])
    return run, {finding["id"]: finding["text"] for finding in run["findings"]}


def vision(name, batch):
    import torchvision

    return torchvision.models.get_model(name).cuda(), torch.randn(batch, 3, 224, 224, device="cuda")


def test_a_healthy_resnet50_gets_nothing_but_first_call(command):
    done = command("run", "torchvision:resnet50", "--input", "64x3x224x224", "--json")
    (run,) = done.document["runs"]
    assert [finding["id"] for finding in run["findings"]] == ["first-call"]
    assert run["busy_ms"] == pytest.approx(run["latency_ms"]["median"], rel=0.05)


@pytest.mark.parametrize("synchronize", [True, False])
def test_launch_bound(synchronize):
    run, found = measure(vision("resnet18", 1), synchronize=synchronize)
    assert "launch-bound" in found and run["busy_ms"] < run["latency_ms"]["median"] / 2


def test_sync_in_model():
    run, found = measure(models.masking(sync=True))
    assert (
        "surprising_models.py:" in found["sync-in-model"] and "# the mask" in found["sync-in-model"]
    )
    assert run["busy_ms"] is None
    assert "sync-in-model" not in measure(models.masking(sync=False))[1]
    for waits in (lambda x: x.sum().item(), lambda x: torch.tensor([1.0], device=x.device)):
        assert "test_findings_cuda.py:" in measure(waits, torch.ones(4))[1]["sync-in-model"]


def test_a_gate_that_opens_early_voids_the_busy_time():
    assert measure(lambda x: (x + 1, torch.cuda.synchronize()), torch.ones(4))[0]["busy_ms"] is None


def test_a_model_that_waits_gets_its_busy_time_from_the_profiler(command, small):
    done = command("run", small("waiting(4, 8)"), "--iterations", 30, "--json")
    (run,) = done.document["runs"]
    gated = command("run", small("spinner(4)"), "--iterations", 30, "--json").document["runs"][0]
    print(run["busy_ms"], gated["busy_ms"], run["latency_ms"], run["findings"])
    assert run["busy_ms"] == pytest.approx(gated["busy_ms"], rel=0.05)
    assert {"sync-in-model", "launch-bound"} <= {each["id"] for each in run["findings"]}


def test_side_stream():
    joined, found = measure(models.on_a_side_stream(joins=True))
    assert "side-stream" not in found
    for synchronize in (True, False):
        run, found = measure(
            models.on_a_side_stream(joins=False), synchronize=synchronize, iterations=50
        )
        assert "side-stream" in found and run["busy_ms"] is None
        assert run["latency_ms"]["median"] == pytest.approx(
            joined["latency_ms"]["median"], rel=0.05
        )


def test_autotune():
    found = measure(
        vision("vgg16", 1), cudnn_benchmark=True, vary_shapes=3, iterations=60, seconds=None
    )[1]
    assert "this run has 3" in found["autotune"]
    assert "autotune" not in measure(torch.nn.Linear(256, 256), cudnn_benchmark=True)[1]


def test_slow_warmup_of_torchscript():
    model, image = vision("resnet18", 1)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        assert (
            "slow-warmup"
            in measure(torch.jit.script(model.eval()), image, seconds=None, iterations=100)[1]
        )


def test_idle_penalty():
    found = measure(vision("vgg16", 1), idle_ms=50, seconds=2)[1]
    assert "MHz" in found["idle-penalty"]
    assert "idle-penalty" not in measure(vision("resnet50", 64), idle_ms=2, seconds=1)[1]


def test_memory_growth_and_bad_values():
    layer, x = (
        torch.nn.Sequential(torch.nn.Linear(256, 256), torch.nn.Tanh()),
        torch.ones(1024, 256),
    )
    assert (
        "1.05 MB a call"
        in measure(layer, x, feedback=True, grad=True, iterations=70)[1]["memory-growth"]
    )
    assert "memory-growth" not in measure(layer, x, grad=True, iterations=70)[1]
    assert "non-finite" in measure(models.scaling(10.0), feedback=True)[1]
    assert "denormals" in measure(models.scaling(0.1), feedback=True)[1]


def test_throttled_at_the_power_limit():
    matrix = torch.randn(8192, 8192, device="cuda", dtype=torch.bfloat16)
    found = measure(lambda: [matrix @ matrix for _ in range(10)], (), seconds=4)[1]
    assert "power limit" in found["throttled"]


def test_device_shared():
    program = (
        "import torch\nx = torch.ones(4096, 4096, device='cuda'); x @ x; print(flush=True)\n"
        "while True: (x @ x).sum().item()"
    )
    with subprocess.Popen([sys.executable, "-c", program], stdout=subprocess.PIPE) as neighbour:
        try:
            neighbour.stdout.readline()
            found = measure(vision("resnet50", 64), seconds=4)[1]
        finally:
            neighbour.kill()
    assert "device-shared" in found
