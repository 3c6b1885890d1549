"""Models whose curves are known. Loaded as FILE.py:NAME."""

import os
import signal
import time

import torch

WIDTH = 1000


def staircase(fatal=64):
    """8 ms up to batch 4, then 2 ms an item. Refuses batch 3; killed from batch `fatal`."""

    def model(x, weight):
        if len(x) == 3:
            raise ValueError("<b>three</b> is refused")
        if len(x) >= fatal:
            os.kill(os.getpid(), signal.SIGKILL)
        time.sleep(max(len(x), 4) * 0.002)
        return x * weight

    return model, (torch.ones(1, WIDTH), torch.ones(1, WIDTH))


def stuck():
    """Never returns from batch 4 on."""
    return (lambda x: time.sleep(0.002 if len(x) < 4 else 1e6)), torch.ones(1, 2)


def late_shortage():
    """Size 64 runs out of memory only in the rounds, after a larger size has been warmed up."""
    seen = set()

    def model(ids, mask):
        assert ids.shape == mask.shape
        seen.add(length := ids.shape[1])
        if length == 64 and 128 in seen:
            torch.empty(1 << 50)
        time.sleep(length / 8000)

    return model, {"ids": torch.arange(24).view(2, 12), "mask": torch.ones(2, 12, dtype=bool)}


def by_threads():
    """Takes 12 ms over the number of threads, and 10 ms more after a pause."""
    ended = [0.0]

    def model(x):
        is_cold = time.perf_counter() - ended[0] > 0.025
        time.sleep(0.012 / torch.get_num_threads() + 0.01 * is_cold)
        ended[0] = time.perf_counter()

    return model, torch.ones(5, 2)


class Greedy(torch.nn.Module):
    """From batch 512 it asks for more memory than any GPU has."""

    def __init__(self):
        super().__init__()
        self.layers = torch.nn.Sequential(
            torch.nn.Conv2d(16, 64, 3, padding=1), torch.nn.Tanh(), torch.nn.Conv2d(64, 16, 3)
        )

    def forward(self, x):
        y = self.layers(x)
        if len(x) >= 512:
            torch.empty(1 << 42, device=x.device)
        return y


def greedy():
    return Greedy(), torch.randn(1, 16, 128, 128)


class Packed(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.embed, self.gru = torch.nn.Linear(4, 4), torch.nn.GRU(4, 4)

    def forward(self, x, again, lengths):
        assert x is again and int(lengths.max()) == len(x)
        pack = torch.nn.utils.rnn.pack_padded_sequence
        return self.gru(pack(self.embed(x), lengths.cpu(), enforce_sorted=False))[1]


def packed():
    x = torch.randn(8, 2, 4)
    return Packed(), (x, x, torch.tensor([8, 3]))


def looking_up():
    """Takes 2 ms for each distinct id, as if its table were out of the cache."""
    table = torch.nn.EmbeddingBag(100_000, 2)

    def model(ids):
        time.sleep(0.002 * len(ids.unique()))
        return table(ids)

    return model, torch.tensor([[70_000]])


def needs_its_end():
    def model(ids):
        assert (ids[:, -1] == 999).all()

    return model, torch.tensor([[500, 300, 999]])
