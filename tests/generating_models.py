"""Tiny models that generate, as MODELs. `save` writes one as a folder, with what reads a prompt."""

import time

import torch
import transformers

WORDS = [
    "<pad>",
    "<end>",
    "<unk>",
    *["the", "a", "gpu", "is", "fast", "slow", "and", "waits", "for", "python", "today"],
]
SPECIAL = {"pad_token_id": 0, "eos_token_id": 1, "bos_token_id": 1}


def made(kind, **sizes):
    torch.manual_seed(0)
    return kind(kind.config_class(**SPECIAL | sizes)).eval()


def gpt2(**changes):
    sizes = {"vocab_size": len(WORDS), "n_embd": 32, "n_layer": 2, "n_head": 2, "n_positions": 256}
    return made(transformers.GPT2LMHeadModel, **sizes | changes)


def llama(**changes):
    sizes = {"vocab_size": 200, "hidden_size": 32, "intermediate_size": 64, "num_hidden_layers": 2}
    sizes |= {"num_attention_heads": 4, "num_key_value_heads": 2, "max_position_embeddings": 256}
    return made(transformers.LlamaForCausalLM, **sizes | changes)


def t5():
    sizes = {"vocab_size": len(WORDS), "d_model": 32, "d_kv": 8, "d_ff": 64, "num_layers": 2}
    kind = transformers.T5ForConditionalGeneration
    return made(kind, **sizes, num_heads=2, decoder_start_token_id=0)


def whisper():
    sizes = {"vocab_size": len(WORDS), "d_model": 16, "max_target_positions": 64}
    for part in ("encoder", "decoder"):
        sizes |= {f"{part}_layers": 1, f"{part}_attention_heads": 2, f"{part}_ffn_dim": 32}
    kind = transformers.WhisperForConditionalGeneration
    settings = {"decoder_start_token_id": 2, "begin_suppress_tokens": None}
    return made(kind, **sizes, **settings, max_source_positions=100)  # It hears 2 s.


def planted(prefill_ms=30, token_ms=10, new_length_ms=0):
    """Sleeps in its first block, and longer for a context length that it has not met."""
    model, seen, lengths = gpt2(), set(), [0]

    def sleep(block, arguments):
        given = arguments[0].shape[1]
        lengths[0] = given if given > 1 else lengths[0] + 1
        extra_ms = 0 if lengths[0] in seen else new_length_ms
        seen.add(lengths[0])
        time.sleep(((prefill_ms if given > 1 else token_ms) + extra_ms) / 1e3)

    model.transformer.h[0].register_forward_pre_hook(sleep)
    return model


def wrapped(use_cache=True, padding=0, requests=1):
    net = gpt2(use_cache=use_cache)
    ids, mask = torch.randint(3, len(WORDS), (1, 40)), torch.ones(1, 40, dtype=torch.int64)
    ids[:, :padding] = mask[:, :padding] = 0

    def answer(ids, mask):
        for _ in range(requests):
            output = net.generate(ids, attention_mask=mask, min_new_tokens=6, max_new_tokens=6)
        return output

    return answer, (ids, mask)


def save(model, folder):
    import tokenizers

    model.save_pretrained(folder)
    vocabulary = {word: number for number, word in enumerate(WORDS)}
    words = tokenizers.Tokenizer(tokenizers.models.WordLevel(vocabulary, "<unk>"))
    words.pre_tokenizer = tokenizers.pre_tokenizers.WhitespaceSplit()
    special = {"pad_token": "<pad>", "eos_token": "<end>", "unk_token": "<unk>"}
    transformers.PreTrainedTokenizerFast(tokenizer_object=words, **special).save_pretrained(folder)
    if model.main_input_name == "input_features":
        transformers.WhisperFeatureExtractor(chunk_length=2).save_pretrained(folder)
    return folder
