"""The faster `generate`, whose graph is replayed on the CPU, and the check of its tokens."""

import contextlib

import pytest
import torch

pytest.importorskip("transformers")

import generating_models as models
import transformers
from decoders import check, decoder, request_for
from local_context import local_context
from replayed_graph import graphs_on_cpu

from latencygui.probes.tune.recipe import recipe_id
from latencygui.probes.tune.spec import TuneSpec
from latencygui.probes.tune.worker.orders import Order
from latencygui.probes.tune.worker.plan import Decoder, Facts, Standing
from latencygui.probes.tune.worker.request_bench import RequestBench
from latencygui.probes.tune.worker.request_plan import request_recipes
from latencygui.probes.tune.worker.token_checker import TokenChecker
from latencygui.records.decoder_code import decoder_code
from latencygui.records.errors import Failure
from latencygui.records.model import ModelRequest
from latencygui.records.settings import Settings
from latencygui.worker.runtimes.torch.apply_speedups import speed_up
from latencygui.worker.runtimes.torch.faster_generate import as_module, speed_up_generate


@pytest.fixture(autouse=True)
def graphs():
    threads = torch.get_num_threads()
    torch.set_num_threads(1)  # These operators are so small that threads only wait for each other.
    with graphs_on_cpu():
        yield
    torch.set_num_threads(threads)


def sliding():
    sizes = {"vocab_size": 50, "hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 1}
    sizes |= {"num_attention_heads": 2, "num_key_value_heads": 1, "sliding_window": 6}
    return models.made(transformers.MistralForCausalLM, **sizes)


def sampling():
    model = models.llama()
    model.generation_config.update(do_sample=True, top_k=20, temperature=0.7)
    model.generation_config.update(repetition_penalty=1.3)
    return model


def in_bf16():
    return models.llama(initializer_range=0.2).bfloat16()


@pytest.mark.parametrize(
    ("make", "names"),
    [
        (models.gpt2, "static-cache"),
        (models.gpt2, "cuda-graph fused-layers eager-attention inference-mode"),
        (sampling, "cuda-graph grouped-attention no-cudnn-attention"),
        (in_bf16, "cuda-graph fused-layers eager-attention"),
        (sliding, "cuda-graph"),
        (models.t5, "cuda-graph fused-layers"),
        (models.whisper, "cuda-graph"),
    ],
)
def test_a_correct_decoder_passes(make, names):
    found = check(make(), *names.split())
    assert found.reason is None and found.error < (0.06 if make is in_bf16 else 1e-5)


@pytest.mark.parametrize(
    ("make", "fault", "said"),
    [
        (models.llama, "frozen position", "token 3 of another prompt"),
        (models.llama, "position in Python", "token 2 of another prompt"),
        (models.gpt2, "stale cache", "token 2 of another prompt"),
        (in_bf16, "frozen position", "of another prompt"),
        (in_bf16, "stale cache", "token 2 of another prompt"),
        (models.t5, "frozen slot", "token 3 of another prompt"),
        (models.whisper, "stale encoder", "token 2 of another input"),
        (models.llama, "padding seen", "token 2 of a larger, padded batch"),
        (models.gpt2, "no end", "ends its tokens otherwise in another prompt"),
        (sampling, "no sampling", "its own prompt"),
    ],
)
def test_a_planted_fault_is_rejected(make, fault, said):
    assert said in check(make(), "cuda-graph", fault=fault).reason


def test_a_conversion_keeps_rotary_frequencies_and_passes():
    model = models.llama()
    assert check(model, "bf16", "static-cache", dtype=torch.bfloat16).reason is None
    exact = model.model.rotary_emb.inv_freq.clone()
    as_module(decoder_code(["bf16"])).speed_up(model)
    assert model.dtype == torch.bfloat16 and torch.equal(model.model.rotary_emb.inv_freq, exact)


def test_a_check_that_could_not_fail_says_so():
    def summary(model):
        return TokenChecker(model, model.generate, request_for(model), None).summary()

    model = models.llama()
    assert summary(model).position_matters
    assert not summary(model.bfloat16()).position_matters  # Such small weights attend evenly.
    model.lm_head.weight.data.zero_()
    with pytest.raises(Failure, match="the same logits for any text"):
        summary(model)


def test_it_stands_in_for_generate_past_a_cache_size_and_with_a_streamer():
    class Streamer(list):
        put = list.append

        def end(self):
            self.append(torch.tensor(-1))

    model = models.llama(use_cache=False)
    generate = decoder(model, "cuda-graph")
    for length in (126, 3):
        request = request_for(model, length, 4) | {"return_dict_in_generate": True}
        streams = Streamer(), Streamer()
        expected = model.generate(**request, output_scores=True, streamer=streams[0])
        found = generate(**request, output_scores=True, streamer=streams[1])
        torch.testing.assert_close(found.scores, expected.scores)
        assert found.sequences.tolist() == expected.sequences.tolist()
        assert [each.tolist() for each in streams[1]] == [each.tolist() for each in streams[0]]


@pytest.mark.parametrize(
    ("options", "said"),
    [
        ({"num_beams": 2}, "beam search"),
        ({"token_type_ids": torch.zeros(1, 20, dtype=torch.int64)}, "token_type_ids"),
        ({"past_key_values": transformers.DynamicCache()}, "past_key_values"),
        ({"output_hidden_states": True, "return_dict_in_generate": True}, "output_hidden_states"),
    ],
)
def test_it_says_what_it_does_not_support(options, said):
    model = models.gpt2()
    with pytest.raises(NotImplementedError, match=f"{said}. Use model.generate"):
        decoder(model, "static-cache")(**request_for(model), **options)


def test_a_model_that_searches_beams_gets_a_row_that_says_why(tmp_path):
    source = tmp_path / "beams.py"
    lines = ["import generating_models", "def make():", "    model = generating_models.t5()"]
    source.write_text(
        "\n".join([*lines, "    model.generation_config.num_beams = 2", "    return model"])
    )
    context = local_context(ModelRequest(f"{source}:make"), Settings("cpu", generate=3))
    with torch.enable_grad(), contextlib.closing(RequestBench(context, TuneSpec())) as bench:
        attempt = bench.attempt(Order(("static-cache",), (), is_final=False))
    assert attempt.candidate.outcome == "rejected" and not attempt.needs_new_bench
    assert "does not support beam search" in attempt.candidate.reason


def test_on_a_gpu_the_graph_comes_first_and_the_rest_go_on_top_of_it():
    facts = Facts("cuda", "bfloat16", decoder=Decoder("sdpa", True, True, True))
    standing, tried = Standing(), []
    for recipe in request_recipes(facts, standing, may_compile=True):
        tried.append(recipe_id(recipe))
        standing.outcomes[recipe] = "accepted"
        standing.leaders += [] if any("attention" in step for step in recipe) else [recipe]
    assert tried[0] == "static-cache+cuda-graph" and tried[-1] == "static-cache"
    assert "fused-layers+static-cache+compile+cuda-graph" in tried
    assert "fused-layers+no-cudnn-attention+static-cache+cuda-graph" in tried


def test_a_speed_up_for_the_other_kind_of_call_is_refused():
    model, cpu = models.gpt2(), torch.device("cpu")
    with pytest.raises(Failure, match="Add --generate N"):
        speed_up(model, ["static-cache"], cpu, "float32")
    with pytest.raises(Failure, match="fold-bn does not apply to generate"):
        speed_up_generate(model, ["fold-bn"], cpu)
