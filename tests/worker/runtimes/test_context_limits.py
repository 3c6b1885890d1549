"""The limits that are read from a configuration, against what the models really take."""

import generating_models as models
import pytest
import torch
import transformers
from loader_helpers import CPU

from latencygui.records.errors import Failure
from latencygui.records.generation import Request
from latencygui.worker.runtimes.torch import adopt
from latencygui.worker.tokens.context import context_of, longest_answer

SIZES = {"vocab_size": 20, "hidden_size": 8, "num_hidden_layers": 2, "num_attention_heads": 2}
SIZES |= {"intermediate_size": 8}


def generated(model, prompt_tokens, new_tokens):
    request = Request(new_tokens, prompt_tokens=prompt_tokens)
    prepared = adopt(model, None).prepare(CPU, None, (), 0, request)
    return prepared.call(**prepared.variants[0][1]).shape[1]


def test_a_recurrent_model_runs_past_the_length_of_its_training():
    model = models.made(transformers.RwkvForCausalLM, **SIZES, context_length=8)
    assert generated(model, 20, 3) == 23


@pytest.mark.parametrize(
    "rope",
    [{"rope_type": "dynamic"}, {"rope_type": "yarn", "original_max_position_embeddings": 256}],
)
def test_stretched_positions_lengthen_the_context(rope):
    model = models.llama(rope_scaling=rope | {"factor": 2.0})
    assert generated(model, 510, 2) == 512
    with pytest.raises(Failure, match="context of 512"):
        generated(model, 511, 2)


def test_a_table_of_positions_that_starts_after_the_padding_is_that_much_shorter():
    model = models.made(
        transformers.RobertaModel, **SIZES, max_position_embeddings=10, pad_token_id=1
    )
    model(torch.full((1, context_of(model)), 3))
    with pytest.raises((IndexError, RuntimeError)):
        model(torch.full((1, context_of(model) + 1), 3))


def test_an_encoder_and_its_decoder_each_have_their_own_limit():
    parts = (transformers.BertConfig(**SIZES, max_position_embeddings=n) for n in (16, 8))
    joined = transformers.EncoderDecoderConfig.from_encoder_decoder_configs(*parts)
    sizes = {"max_encoder_position_embeddings": 16, "max_decoder_position_embeddings": 8}
    led = transformers.LEDConfig(**sizes, encoder_layers=1, decoder_layers=1)
    with torch.device("meta"):
        for model in (transformers.EncoderDecoderModel(joined), transformers.LEDModel(led)):
            assert (context_of(model), longest_answer(model)) == (16, 7)
