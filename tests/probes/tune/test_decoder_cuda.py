"""The faster `generate` on a real GPU. benchmarks/decoder.py has the speed targets."""

import pytest
import torch

pytest.importorskip("transformers")

import generating_models as models
from decoders import check

pytestmark = pytest.mark.cuda

LLAMA = f"{models.__file__}:llama"


@pytest.mark.parametrize("name", ["gpt2", "llama", "t5", "whisper"])
def test_a_graphed_decoder_passes(name):
    assert check(getattr(models, name)().cuda(), "cuda-graph").reason is None


def test_a_graph_passes_in_bfloat16_with_sampling():
    model = models.llama(initializer_range=0.2).to("cuda", torch.bfloat16)
    model.generation_config.update(do_sample=True, top_k=20)
    assert check(model, "cuda-graph", "fused-layers", "grouped-attention").reason is None


@pytest.mark.parametrize("fault", ["position in Python", "stale cache"])
def test_a_planted_fault_is_rejected(fault):
    assert "are off by" in check(models.llama().cuda(), "cuda-graph", fault=fault).reason


def test_a_graph_wins_the_search(command):
    done = command("tune", LLAMA, "--generate", 24, "--no-compile", "--budget", 10, "--json")
    assert done.returncode == 0, done.stderr
    rows = {each["id"]: each for each in done.document["candidates"]}
    assert next(iter(rows)) == "static-cache+cuda-graph"
    assert "cuda-graph" in done.document["best"]
    best = rows[done.document["best"]]
    assert best["token_ms"] < best["original_token_ms"] and best["times_floor"] > 1
