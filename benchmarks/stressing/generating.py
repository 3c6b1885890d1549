"""A language model whose every step takes a random time, so that tokens fit only their request."""

import random
import time
from typing import Any

import transformers


def talker() -> Any:
    sizes: Any = {"vocab_size": 50, "n_embd": 16, "n_layer": 1, "n_head": 2}
    config = transformers.GPT2Config(**sizes, bos_token_id=0, eos_token_id=1)
    model: Any = transformers.GPT2LMHeadModel(config)
    model.transformer.register_forward_pre_hook(lambda *_: time.sleep(random.uniform(0, 0.02)))
    return model
