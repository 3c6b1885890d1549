"""The faster `generate`, whose graph is replayed on the CPU, and the check of its tokens."""

import pytest
import torch
from replayed_graph import graphs_on_cpu

transformers = pytest.importorskip("transformers")

import generating_models as models  # noqa: E402
from decoders import check, decoder, request_for  # noqa: E402

from latencygui.probes.tune.worker.token_checker import TokenChecker  # noqa: E402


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
    converted = decoder(model, "bf16").__closure__[1].cell_contents.__self__
    assert converted.dtype == torch.bfloat16
    assert torch.equal(converted.model.rotary_emb.inv_freq, model.model.rotary_emb.inv_freq)


def test_a_check_that_could_not_fail_says_so():
    def summary(model):
        return TokenChecker(model, model.generate, request_for(model), None).summary()

    model = models.llama()
    assert summary(model).position_matters
    assert not summary(model.bfloat16()).position_matters  # Such small weights attend evenly.
    model.lm_head.weight.data.zero_()
    flat = summary(model)
    assert flat.output_is_zero and not flat.output_varies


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
