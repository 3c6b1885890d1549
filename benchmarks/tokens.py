"""Are token times right, and what does timing them cost?

    python benchmarks/tokens.py [--device D] [--layers N] [--rounds N]

Takes turns between a plain generate(), the same again as a control, one with our stamps, and one
with a hand-written stopwatch that synchronizes at each token. The model has Llama 1B's shape.
"""

import argparse
import itertools
import random
import sys
import time
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
import transformers

from latencygui.worker.devices import open_device
from latencygui.worker.timing.token_timer import token_clock

PROMPT_TOKENS, NEW_TOKENS = 128, 8


def llama(layers: int, device: torch.device) -> Any:
    sizes: Any = {"hidden_size": 2048, "intermediate_size": 8192, "num_key_value_heads": 8}
    config = transformers.LlamaConfig(
        **sizes, vocab_size=128_256, num_hidden_layers=layers, tie_word_embeddings=True
    )
    with device:
        model: Any = transformers.LlamaForCausalLM(config)
    return model.to(torch.float32 if device.type == "cpu" else torch.bfloat16).eval()


def main() -> int:
    parser = argparse.ArgumentParser()
    parser.add_argument("--device", default="cuda")
    parser.add_argument("--layers", type=int, default=16)
    parser.add_argument("--rounds", type=int, default=30)
    options = parser.parse_args()
    device = open_device(options.device)
    model, clock = llama(options.layers, device.torch_device), token_clock(device)
    ids = torch.randint(1000, (1, PROMPT_TOKENS), device=device.torch_device)
    ours: list[list[float]] = []
    by_hand: list[list[float]] = []

    def plain(**more: Any) -> Any:
        exactly = {"min_new_tokens": NEW_TOKENS, "max_new_tokens": NEW_TOKENS, "pad_token_id": 0}
        return model.generate(ids, attention_mask=torch.ones_like(ids), **exactly, **more)

    def stamped() -> Any:
        clock.begin(0)
        output = plain()
        clock.end()
        return output

    def synchronized() -> Any:
        stamps = [time.perf_counter()]

        def stamp(input_ids: Any, scores: Any) -> Any:
            device.synchronize()
            stamps.append(time.perf_counter())
            return scores

        output = plain(logits_processor=[stamp])
        by_hand.append([(after - before) * 1e3 for before, after in itertools.pairwise(stamps)])
        return output

    sides: dict[str, Callable[[], Any]] = {
        "plain": plain,
        "control": plain,
        "stamped": stamped,
        "synchronized": synchronized,
    }
    times: dict[str, list[float]] = {name: [] for name in sides}
    expected, is_same = plain(), True
    for _ in range(options.rounds):
        for name in random.sample(list(sides), len(sides)):
            if name == "stamped":
                clock.install()
            device.synchronize()
            began = time.perf_counter()
            output = sides[name]()
            device.synchronize()
            times[name].append(time.perf_counter() - began)
            clock.remove()
            is_same &= torch.equal(output, expected)
        ours += [request.cost_ms for request in clock.take()]
    costs = {name: np.median(np.divide(times[name], times["plain"])) for name in sides}
    print(f"A request takes {costs['stamped']:.3f} times (control {costs['control']:.3f}).")
    is_met = is_same and costs["stamped"] < 1.01
    for name, part in (("First token", slice(1)), ("Each token", slice(1, None))):
        our_ms, their_ms = (np.median(np.array(each)[:, part], axis=1) for each in (ours, by_hand))
        ratio = np.median(our_ms / their_ms)
        print(f"{name}: {np.median(our_ms):.2f} ms, {ratio:.3f} times the stopwatch's.")
        is_met &= abs(ratio - 1) < 0.05
    print(f"Same tokens: {is_same}. Targets: {'met' if is_met else 'MISSED'}")
    return 0 if is_met else 1


if __name__ == "__main__":
    sys.exit(main())
