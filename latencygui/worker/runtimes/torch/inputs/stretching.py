"""Brings an example tensor to another shape. It is text, since the user is shown it too."""

from collections.abc import Callable
from typing import Any, Literal, get_args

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
# A repeated id is read from the cache, and a repeated token goes to the same expert.
NEW_IDS_CODE = """\
def new_ids(t, shape, highest=None):
    # An id that recurs in t, such as padding, stays. Each other gives way to any id up to itself.
    _, which, counts = t.unique(return_inverse=True, return_counts=True)
    limits = stretched((t if highest is None else highest) * (counts[which] == 1), shape)
    generator = torch.Generator().manual_seed(limits.numel() + int(t.max()))
    drawn = torch.randint(1 << 62, shape, generator=generator).to(t.device)
    drawn = drawn.remainder_(limits.clamp(min=1)).add_(1).to(t.dtype)
    return torch.where(limits > 0, drawn, stretched(t, shape))
"""
NEW_NOISE_CODE = """\
def new_noise(t, shape):
    # Draws it anew, within the range of t. Whole numbers, such as padding, stay.
    is_whole, repeated = t == t.round(), stretched(t.detach(), shape)
    values = t.detach()[~is_whole].float()
    generator = torch.Generator(t.device).manual_seed(repeated.numel())
    drawn = torch.empty_like(repeated)
    drawn.normal_(values.mean().item(), values.std().item(), generator=generator)
    drawn.clamp_(values.min().item(), values.max().item())
    return torch.where(stretched(is_whole, shape), repeated, drawn, out=drawn)
"""

# These are the names of the functions above.
Fill = Literal["stretched", "new_ids", "new_noise"]
REPEAT: Fill = "stretched"

_variables: dict[str, Any] = {"torch": torch}
exec(STRETCHED_CODE + NEW_IDS_CODE + NEW_NOISE_CODE, _variables)
FILLS: dict[Fill, Callable[..., torch.Tensor]] = {name: _variables[name] for name in get_args(Fill)}
stretched = FILLS[REPEAT]
