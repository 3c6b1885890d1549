"""Networks for cold starts. Importing this file is slow on purpose."""

import os
import sys
import time

import torch
from torch import nn

DELAYS_MS = {"import-model": 300, "construct": 400, "first-call": 500}
IS_PLANTED = "PLANT_DELAYS" in os.environ


def delay(phase):
    time.sleep(DELAYS_MS[phase] / 1e3 if IS_PLANTED else 0)


delay("import-model")


class Slow(nn.Module):
    def __init__(self):
        super().__init__()
        self.layer = nn.Conv2d(3, 4, 3)
        self.was_called = False
        if not self.layer.weight.is_meta:  # as initialising the weights would
            delay("construct")

    def forward(self, x):
        assert not any(name.startswith("latencygui") for name in sys.modules)
        if not self.was_called:
            self.was_called = True
            delay("first-call")
        print("a model may print")
        return self.layer(x)


class Plain(nn.Module):
    def __init__(self):
        super().__init__()
        self.layer = nn.Conv2d(3, 4, 3)

    def forward(self, x):
        return self.layer(x)


class WrongOnMeta(Plain):
    """Its gain is in no state_dict, and adding a meta tensor in place silently does nothing."""

    def __init__(self):
        super().__init__()
        self.gain = torch.ones(4, 1, 1)

    def forward(self, x):
        return self.layer(x).add_(self.gain)


class Broken(Plain):
    def forward(self, x):
        raise ValueError("no such luck")
