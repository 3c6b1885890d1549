"""Models that need no file."""

from __future__ import annotations

import torch

from latencygui.records.errors import Failure
from latencygui.worker.models.built import SEED_CODE, Built, run_recipe
from latencygui.worker.models.synthetic import Arguments, Synthetic

_ROLLOUT = """\
widths = [4] + [64] * 13 + [4]
layers = []
for before, after in zip(widths, widths[1:]):
    layers += [torch.nn.Conv2d(before, after, 3, padding=1), torch.nn.Tanh()]
model = torch.nn.Sequential(*layers[:-1])
"""
# Large enough on a GPU that computing takes far longer than launching.
_ROLLOUT_SIDES = {"cuda": 1024, "cpu": 48}


def build_demo(name: str) -> Built:
    if name != "rollout":
        raise Failure("usage", f"There is no demo called {name!r}. Try demo:rollout.")
    return Built(
        run_recipe(_ROLLOUT),
        "rollout",
        SEED_CODE + _ROLLOUT,
        random_weights=True,
        notes=["A demo with random weights: 14 convolutions, made to be fed their own output."],
        feedback=True,
        suggest=_rollout_input,
        input_origin="the demo's size for this device",
    )


def _rollout_input(device: torch.device) -> Arguments:
    side = _ROLLOUT_SIDES.get(device.type, 512)
    return Arguments((Synthetic((1, 4, side, side)),))
