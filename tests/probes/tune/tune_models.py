"""Models on which a speed-up is known to help, to be wrong, or to fail. Loaded as FILE.py:NAME."""

import collections
import ctypes
import time
import types

import torch
from torch import nn


class Trap(nn.Module):
    """Inference mode halves its time; every other speed-up goes wrong in a way of its own."""

    def __init__(self, is_nasty):
        super().__init__()
        self.is_nasty = is_nasty
        self.conv, self.norm = nn.Conv2d(3, 3, 1), nn.BatchNorm2d(3)

    def forward(self, x):
        y = self.norm(self.conv(x))
        if not isinstance(x, torch.Tensor):  # a symbolic trace, which freezes this branch
            return y.tanh()
        if self.is_nasty and x.dtype == torch.float16:
            raise TypeError("no halves")
        if self.is_nasty and y.dtype == torch.float16:  # tried last, which spares one restart
            ctypes.string_at(0)
        if self.is_nasty and not x.is_contiguous():
            ctypes.PyDLL(None).sleep(600)
        time.sleep(0.002 if torch.is_inference_mode_enabled() else 0.004)
        y = (y * 1e3 * 1e3).div(1e6)  # overflows in fp16
        return y.tanh() if x.mean() > -0.2 else y.sin()


def trap(is_nasty=False):
    return Trap(is_nasty), torch.randn(1, 3, 8, 8)


class Positions(nn.Module):
    """Makes its table at the first call, in its own precision, which bf16 cannot count in."""

    def __init__(self):
        super().__init__()
        self.register_buffer("rate", torch.ones(1))
        self.table = None

    def forward(self, x):
        if self.table is None:
            self.table = (torch.tensor(list(range(x.shape[0]))).to(self.rate) * self.rate).sin()
        return x + self.table.to(x.dtype)


def positions():
    return Positions(), torch.randn(1000)


def normed():
    layers = (nn.Conv2d(3, 3, 1), nn.BatchNorm2d(3), nn.utils.weight_norm(nn.Conv2d(3, 3, 1)))
    return nn.Sequential(*layers), torch.randn(1, 3, 8, 8)


class LateWeights(nn.Module):
    def forward(self, x):
        if not hasattr(self, "layer"):
            self.layer = nn.Linear(x.shape[-1], 4)
        return self.layer(x)


def late_weights():
    return LateWeights(), torch.randn(2, 8)


class Branching(nn.Module):
    """Reads its flag in a way that torch's sync detector misses, and a capture survives."""

    def __init__(self, is_hidden):
        super().__init__()
        self.is_hidden, self.flag = is_hidden, torch.zeros(1).pin_memory()
        self.layers = nn.Sequential(*(nn.Linear(64, 64) for _ in range(3)))

    def forward(self, x):
        if not self.is_hidden:
            self.flag[0] = x.mean().item()
        elif not torch.cuda.is_current_stream_capturing():
            self.flag.copy_(x.mean().view(1), non_blocking=True)
            torch.cuda.synchronize()
        y = self.layers(x * 3e5) / 3e5  # overflows in fp16
        return y if self.flag[0] > 0 else -y


def branching(is_hidden):
    return Branching(is_hidden), torch.randn(8, 64)


def caching(use_cache):
    """transformers returns its cache in a plain class, where a graph's code cannot copy it."""
    from transformers import GPT2Config, GPT2Model

    config = GPT2Config(vocab_size=50, n_embd=32, n_layer=2, n_head=2, use_cache=use_cache)
    return GPT2Model(config), {"input_ids": torch.randint(50, (1, 16))}


def masked():
    """Looks whether its mask is all ones, unless a graph is being captured."""
    from transformers import BertConfig, BertModel

    sizes = {"num_hidden_layers": 2, "num_attention_heads": 2, "intermediate_size": 32}
    ids = torch.randint(50, (1, 16))
    model = BertModel(BertConfig(vocab_size=50, hidden_size=32, **sizes))
    return model, {"input_ids": ids, "attention_mask": torch.ones_like(ids)}


class Ranking(nn.Module):
    """cuDNN wants its weights in one block, which a copy must not lose."""

    def __init__(self):
        super().__init__()
        self.lstm = nn.LSTM(256, 1024, 2)

    def forward(self, x):
        return self.lstm(x)[0].topk(3).values


def ranking():
    return Ranking(), torch.randn(20, 2, 256)


class Detector(nn.Linear):
    """Its scores vanish in half precision, which its boxes survive."""

    def __init__(self, has_number):
        super().__init__(8, 5)
        self.has_number = has_number

    def forward(self, x):
        y = super().forward(x).sigmoid()
        boxes, scores = y[:, :4] * 640, (y[:, 4:] + 4096) - 4096
        return (boxes, scores.max().item()) if self.has_number else torch.cat([boxes, scores], 1)


def detector(has_number):
    return Detector(has_number), torch.randn(50, 8)


class Normalizing(nn.Linear):
    def forward(self, x):
        return super().forward(x.mul_(1.001))


def normalizing():
    return Normalizing(8, 2), torch.randn(4, 8)


class Boxing(nn.Linear):
    def forward(self, x):
        return types.SimpleNamespace(y=super().forward(x))


def boxing():
    return Boxing(8, 2), torch.randn(4, 8)


def constant(bias):
    model = nn.Sequential(nn.Linear(8, 8), nn.Linear(8, 2))
    nn.init.zeros_(model[1].weight)
    nn.init.constant_(model[1].bias, bias)
    return model, torch.randn(4, 8)


def in_half():
    return nn.Linear(8, 2).half(), torch.randn(4, 8).half()


def uncached():
    """Takes 15 ms for a pass over 40 tokens or more, and is saved with its cache off."""
    import transformers

    sizes = {"vocab_size": 20, "n_embd": 32, "n_layer": 2, "n_head": 2, "eos_token_id": 1}
    config = transformers.GPT2Config(**sizes, bos_token_id=1, use_cache=False)
    model = transformers.GPT2LMHeadModel(config).eval()
    block = model.transformer.h[0]
    block.register_forward_pre_hook(lambda _, x: time.sleep(0.015 if x[0].shape[1] >= 40 else 0))
    return model


Parts = collections.namedtuple("Parts", "scores extra")


class Dawdling(nn.Linear):
    """Its time is Python's, which an export leaves behind."""

    def forward(self, x, unused, *, scale, shifts):
        time.sleep(0.003)
        y = super().forward(x) * scale + shifts["a"] - shifts["b"]
        return Parts(y, {"sum": y.sum(), "nothing": None})


def dawdling():
    shifts = {"a": torch.randn(4), "b": torch.randn(4)}
    inputs = {"x": torch.randn(2, 8), "unused": torch.ones(1), "scale": 3, "shifts": shifts}
    return Dawdling(8, 4), inputs


def slow():
    return lambda x: time.sleep(0.06) or x + 1, torch.randn(4)


def convolving():
    layers = (nn.Conv2d(3, 8, 3), nn.BatchNorm2d(8), nn.ReLU(), nn.Flatten(), nn.Linear(288, 4))
    return nn.Sequential(*layers), torch.randn(2, 3, 8, 8)
