"""Writes scripts whose model notes how it is called. `# here` marks the line to name."""

import textwrap

SEEN = """\
import sys
import torch
from torch import nn

calls, ticks = [], []

class Net(nn.Module):
    def __init__(self, name="net", width=4):
        super().__init__()
        self.name, self.layer = name, nn.Linear(4, width)

    def forward(self, x, cache=None, scale=1):
        y = self.layer(x)
        calls.append({
            "name": self.name,
            "x": x.flatten()[0].item(),
            "cache": cache and len(cache),
            "scale": scale,
            "dtype": str(y.dtype),
            "training": self.training,
            "grad": y.requires_grad,
            "inference": torch.is_inference_mode_enabled(),
            "keeps_casts": torch.is_autocast_enabled("cpu") and torch.is_autocast_cache_enabled(),
            "threads": torch.get_num_threads(),
            "watched": bool(
                sys.getprofile()
                or torch.autograd._profiler_enabled()
                or torch._C._len_torch_dispatch_stack()
                or nn.modules.module._global_forward_hooks
            ),
        })
        if cache is not None:
            cache.append(x.add_(1))
        return y[:, :4]
"""
HEAD = """\
import sys, threading, time
import torch
from torch import nn
from seen import Net, ticks
net, x = Net(), torch.ones(2, 4)
"""


def write_script(folder, body, head=HEAD, name="script.py"):
    """Returns the MODEL of the marked line."""
    text = head + textwrap.dedent(body).lstrip("\n")
    (folder / "seen.py").write_text(SEEN)
    (folder / name).write_text(text)
    line = next(at for at, each in enumerate(text.splitlines(), 1) if each.endswith("# here"))
    return f"{folder / name}:{line}"
