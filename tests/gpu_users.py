"""Models that use more of a GPU than they show. Loaded as FILE.py:NAME."""

import types
from unittest import mock

import torch
from torch import nn

from latencygui.worker.devices import gpu_use


def hidden():
    """Without a GPU, its calls show in a made-up count of allocations."""
    if torch.cuda.is_available():
        pipeline = types.SimpleNamespace(x=torch.ones(4096, 4096, device="cuda"))
        return (lambda: pipeline.x @ pipeline.x), ()
    calls = []
    mock.patch.object(gpu_use, "_activity", lambda: (len(calls), False)).start()
    return (lambda x: calls.append(x) or x + 1), torch.ones(1, 2)


def holding(share):
    """Without a GPU, it only claims to hold that share of one."""
    model = nn.Linear(2, 2)
    if torch.cuda.is_available():
        size = int(share * torch.cuda.get_device_properties(0).total_memory)
        model.ballast = torch.empty(size, dtype=torch.uint8, device="cuda")
    else:
        mock.patch("latencygui.worker.session.held_share", lambda: share).start()
    return model, torch.ones(1, 2)
