"""Brings an example tensor to another shape. It is text, since the user is shown it too."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import torch

STRETCHED_CODE = """\
def stretched(t, shape):
    # Cuts it, or repeats each value in place: ids, masks and any order stay valid.
    if not t.is_contiguous() and t.is_contiguous(memory_format=torch.channels_last):
        n, c, h, w = shape
        return stretched(t.permute(0, 2, 3, 1), (n, h, w, c)).permute(0, 3, 1, 2)
    for axis, (old, new) in enumerate(zip(t.shape, shape)):
        if new != old:
            t = t.index_select(axis, torch.arange(new, device=t.device) * min(old, new) // new)
    return t
"""

_variables: dict[str, Any] = {"torch": torch}
exec(STRETCHED_CODE, _variables)
stretched: Callable[[torch.Tensor, tuple[int, ...]], torch.Tensor] = _variables["stretched"]
