import platform
import statistics
import time
from pathlib import Path

import pytest
import torch
from sweep_models import greedy

from latencygui.probes.sweep.worker.input_axes import find_resizings
from latencygui.probes.sweep.worker.memory_limits import forbid_spilling
from latencygui.worker.runtimes.torch.inputs.arguments import Arguments

pytestmark = pytest.mark.cuda
MODELS = Path(__file__).with_name("sweep_models.py")


def bare_loop(batch):
    """The median in ms, and the bytes of the weights, the input and one call."""
    before = torch.cuda.memory_allocated()
    model, x = greedy()
    model, x, times = model.cuda().eval(), x.cuda().repeat(batch, 1, 1, 1), []
    held = torch.cuda.memory_allocated() - before
    with torch.no_grad():
        for _ in range(150):
            torch.cuda.synchronize()
            began = time.perf_counter()
            model(x)
            torch.cuda.synchronize()
            times.append((time.perf_counter() - began) * 1e3)
        resting = torch.cuda.memory_allocated()
        torch.cuda.reset_peak_memory_stats()
        model(x)
    return statistics.median(times[50:]), held + torch.cuda.max_memory_allocated() - resting


def test_a_real_shortage_ends_the_curve_and_the_rest_agrees_with_a_bare_loop(command):
    model = f"{MODELS}:greedy"
    over = "batch=1,4,16,64,256,512,1024"
    done = command("sweep", model, "--over", over, "--device", "cuda", "--seconds", 2, "--json")
    assert done.returncode == 0, done.stderr
    points = {point["value"]: point for point in done.document["points"]}
    bare = {batch: bare_loop(batch) for batch in (64, 256)}
    print(*points.values(), f"knee {done.document['knee']}; bare loop {bare}", sep="\n")
    states = [point["state"] for point in points.values()]
    assert states == [*["measured"] * 5, "out-of-memory", "not-tried"]
    assert "CUDA out of memory" in points[512]["error"]
    for batch, (ms, peak) in bare.items():
        assert points[batch]["rounds"] >= 6
        assert points[batch]["latency_ms"] == pytest.approx(ms, rel=0.1)
        assert points[batch]["peak_bytes"] == pytest.approx(peak, rel=0.05)


def test_points_that_share_a_graph_each_count_its_memory(command):
    words = ("--over", "idle-ms=0,1,2", "--speedups", "cuda-graph", "--seconds", 0.2, "--json")
    done = command("sweep", f"{MODELS}:greedy", *words)
    peaks = [point["peak_bytes"] for point in done.document["points"]]
    assert min(peaks) == max(peaks) > 2 * 4 * 64 * 128 * 128


@pytest.mark.parametrize(("over", "last"), [("batch=2,5", "8x5x4"), ("size=8,64", "64x2x4")])
def test_lengths_and_a_tensor_passed_twice_follow_a_sequence_first_input(command, over, last):
    words = ("--over", over, "--device", "cuda", "--seconds", 0.2, "--json")
    done = command("sweep", f"{MODELS}:packed", *words)
    assert done.returncode == 0, done.stderr
    points = done.document["points"]
    assert [point["state"] for point in points] == ["measured"] * 2, points
    assert last in points[-1]["inputs"]


def test_new_values_are_drawn_on_the_gpu_and_its_allocator_can_be_held(monkeypatch):
    bag = torch.nn.EmbeddingBag(100_000, 4).cuda()

    def model(dense, ids, offsets):
        return dense[:, :4] + bag(ids, offsets)

    example = (torch.randn(1, 64), torch.randint(100_000, (20,)), torch.tensor([0]))
    example = Arguments(tuple(each.cuda() for each in example))
    dense, ids, offsets = find_resizings(model, model, example, "batch", ())[0].inputs(50).args
    assert model(dense, ids, offsets).shape == (50, 4)
    assert len(ids.unique()) > 900 and len(dense.unique()) > 2000

    total = torch.cuda.mem_get_info()[1]
    monkeypatch.setattr(platform, "system", lambda: "Windows")
    monkeypatch.setattr(torch.cuda, "mem_get_info", lambda device: (1 << 28, total))
    try:
        forbid_spilling(ids.device)
        with pytest.raises(torch.OutOfMemoryError):
            torch.empty(torch.cuda.memory_reserved() + (1 << 30), dtype=torch.uint8, device="cuda")
    finally:
        torch.cuda.set_per_process_memory_fraction(1.0)
