"""Well-known shapes of language model, with random bfloat16 weights that are made on the GPU."""

from typing import Any

import torch
import transformers


def made(config: Any) -> Any:
    torch.manual_seed(0)
    with torch.device("cuda" if torch.cuda.is_available() else "cpu"):
        return transformers.AutoModelForCausalLM.from_config(config, dtype=torch.bfloat16).eval()


def llama() -> Any:
    """Has the shape of Llama 3.2 1B."""
    sizes = {"vocab_size": 128256, "hidden_size": 2048, "intermediate_size": 8192}
    sizes |= {"num_hidden_layers": 16, "num_attention_heads": 32, "num_key_value_heads": 8}
    return made(transformers.LlamaConfig(**sizes, tie_word_embeddings=True))


def qwen2() -> Any:
    """Has the shape of Qwen2 0.5B."""
    sizes = {"vocab_size": 151936, "hidden_size": 896, "intermediate_size": 4864}
    sizes |= {"num_hidden_layers": 24, "num_attention_heads": 14, "num_key_value_heads": 2}
    return made(transformers.Qwen2Config(**sizes, tie_word_embeddings=True, eos_token_id=151643))


def gpt2() -> Any:
    return made(transformers.GPT2Config())


def tiny() -> Any:
    """Tries the benchmark itself, also on a CPU."""
    sizes = {"vocab_size": 512, "hidden_size": 128, "intermediate_size": 256}
    sizes |= {"num_hidden_layers": 2, "num_attention_heads": 2, "num_key_value_heads": 1}
    return made(transformers.LlamaConfig(**sizes))
