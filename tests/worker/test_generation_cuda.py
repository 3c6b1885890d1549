"""Holds token times on a real GPU to a hand-written loop that waits for each token."""

import statistics
import time
from pathlib import Path

import pytest
import torch

import latencygui

models = pytest.importorskip("generating_models")
pytestmark = pytest.mark.cuda


def by_hand(model, ids, tokens):
    """Returns the time of each token in ms."""
    times_ms, cache, given = [], None, ids
    with torch.no_grad():
        for _ in range(tokens):
            torch.cuda.synchronize()
            began = time.perf_counter()
            output = model(given, past_key_values=cache, logits_to_keep=1)
            cache, given = output.past_key_values, output.logits[:, -1:].argmax(-1)
            torch.cuda.synchronize()
            times_ms.append((time.perf_counter() - began) * 1e3)
    return times_ms


def test_a_device_bound_model_s_tokens_cost_what_they_do_by_hand():
    model, ids = models.llama().cuda(), torch.randint(3, 200, (1, 64), device="cuda")

    def spin(layer, arguments):
        torch.cuda._sleep(500_000_000 if arguments[0].shape[1] > 1 else 100_000_000)

    model.model.layers[1].register_forward_pre_hook(spin)
    (run,) = latencygui.measure(model, ids, generate=4, iterations=4).runs
    first_ms, *later_ms = by_hand(model, ids, 4)
    found = run["generation"]
    print(found, first_ms, later_ms, run["findings"])
    assert found["first_token_ms"] == pytest.approx(first_ms, rel=0.05)
    assert found["token_ms"]["median"] == pytest.approx(statistics.median(later_ms), rel=0.05)
    assert "launch-bound" not in [each["id"] for each in run["findings"]]


def test_a_small_model_is_launch_bound():
    (run,) = latencygui.measure(models.llama(), generate=8, iterations=6, device="cuda").runs
    print(run["generation"], run["findings"])
    found = {each["id"] for each in run["findings"]}
    assert "launch-bound" in found and "sync-in-model" not in found
    assert 0 < run["generation"]["floor_ms"] < 0.01


def test_a_watched_line_gets_the_prefill_that_its_host_never_sees(command, tmp_path):
    (tmp_path / "serve.py").write_text(
        f"import sys; sys.path.append({str(Path(__file__).parents[1])!r})\n"
        "import torch, generating_models\n"
        "model, ids = generating_models.llama().cuda(), torch.full((1, 9), 3).cuda()\n"
        "def spin(layer, given):\n"
        "    torch.cuda._sleep(200_000_000 if given[0].shape[1] > 1 else 20_000_000)\n"
        "model.model.layers[1].register_forward_pre_hook(spin)\n"
        "for _ in range(5):\n"
        "    model.generate(ids, min_new_tokens=4, max_new_tokens=4)\n"
    )
    (line,) = command("watch", "--json", tmp_path / "serve.py").document["generations"]
    print(line)
    assert 7 < line["tokens"]["first_token_ms"] / line["tokens"]["median_ms"] < 10.5
    assert line["tokens"]["floor_ms"] > 0
