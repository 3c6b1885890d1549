"""Makes decoders from the code that Tune shows, perhaps with a planted fault, and checks them."""

import copy

import torch

from latencygui.probes.tune.worker.token_checker import TokenChecker
from latencygui.records.decoder_code import decoder_code
from latencygui.worker.runtimes.torch.faster_generate import as_module

FAULTS = {
    "frozen position": ('self.inputs["position_ids"].add_(1)', "pass"),
    "frozen slot": ("self.position.add_(1)", "pass"),
    # This is right until a graph freezes it.
    "position in Python": (
        'self.inputs["position_ids"].add_(1)',
        'self.inputs["position_ids"] = self.inputs["position_ids"] + 1',
    ),
    "stale cache": ("slots.load(layer, filled)", "slots.keys.any() or slots.load(layer, filled)"),
    "stale encoder": (
        "slots.load(layer, layer.keys.shape[2])",
        "slots.keys.any() or slots.load(layer, layer.keys.shape[2])",
    ),
    "padding seen": ("self.is_text[:, :filled] = mask", "pass"),
    "no end": ("if is_over:", "if False:"),
    "no sampling": ("if config.do_sample:", "if False:"),
}


def decoder(model, *names, fault=None):
    code = decoder_code(names)
    if fault:
        assert FAULTS[fault][0] in code
        code = code.replace(*FAULTS[fault])
    return as_module(code).speed_up(copy.deepcopy(model))


def request_for(model, length=20, new_tokens=8):
    options = {"min_new_tokens": new_tokens, "max_new_tokens": new_tokens}
    if model.main_input_name == "input_features":
        return {"input_features": torch.randn(1, 80, 200).to(model.device, model.dtype), **options}
    ids = torch.randint(3, model.config.vocab_size, (1, length)).to(model.device)
    return {"input_ids": ids, "attention_mask": torch.ones_like(ids), **options}


def check(model, *names, fault=None, dtype=None):
    own, generate = request_for(model), decoder(model, *names, fault=fault)
    generate(**own)
    return TokenChecker(model, model.generate, own, None).check(generate, dtype or model.dtype)
