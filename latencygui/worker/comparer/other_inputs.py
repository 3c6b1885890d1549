"""Makes up inputs like a model's own, since one input cannot show that two models agree."""

import functools
from collections.abc import Callable, Iterator, Sequence

import torch

from latencygui.worker.comparer import Expected, can_be_compared
from latencygui.worker.comparer.values import Values, is_continuous
from latencygui.worker.runtimes.torch.inputs.arguments import Arguments
from latencygui.worker.runtimes.torch.inputs.fills import is_index

Change = Callable[[torch.Tensor], torch.Tensor]

LEAST_MOVE = 1e-2  # An output that no input moves by this share is mostly the last layer's bias.
NOISE_SCALES = (1, 16, 256)
# Signs and means differ from one to the next, to take a data-dependent branch both ways.
_SIGN_CHANGES: tuple[Change, ...] = (
    lambda values: values,
    lambda values: values,
    torch.abs,
    lambda values: values.abs() / -2,
)


def fresh_inputs(own: Arguments) -> Iterator[Arguments]:
    """Yields up to four inputs that are drawn from the values of `own`, and differ from it."""
    generator = torch.Generator().manual_seed(1)
    for change in _SIGN_CHANGES:
        fresh = own.map_once(functools.partial(_draw_like, change, generator))
        pairs = zip(own.leaves(), fresh.leaves(), strict=True)
        if not all(one is other or torch.equal(one, other) for one, other in pairs):
            yield fresh


def noisy_inputs(own: Arguments) -> Iterator[Arguments]:
    """Yields ever stronger noise, for a model whose output the fresh inputs do not move."""
    generator = torch.Generator().manual_seed(2)

    def noise(scale: int, values: torch.Tensor) -> torch.Tensor:
        return scale * torch.randn(values.shape, generator=generator)

    if any(each.is_floating_point() for each in own.leaves()):
        for scale in NOISE_SCALES:
            change = functools.partial(noise, scale)
            yield own.map_once(functools.partial(_draw_like, change, generator))


def why_uninformative(results: Sequence[Values], tolerance: float = LEAST_MOVE) -> str:
    """Says why a wrong model could match these outputs of different inputs, if it could."""
    if not any(map(can_be_compared, results)):
        return "is empty, or only zeros or NaN"
    expected = Expected(results)
    moves = [expected.difference(each).error for each in results[1:]]
    return "hardly changes" if moves and max(moves) <= min(tolerance, LEAST_MOVE) else ""


def _draw_like(change: Change, generator: torch.Generator, tensor: torch.Tensor) -> torch.Tensor:
    """Draws from the tensor's own values, so that indices stay valid and pixels stay pixels."""
    if tensor.layout != torch.strided or not tensor.numel():
        return tensor
    values = tensor.detach().flatten()
    is_discrete = not is_continuous(tensor)
    if is_discrete and bool((values[1:] >= values[:-1]).all() | (values[1:] <= values[:-1]).all()):
        return tensor  # offsets, lengths and masks mean something only in order
    picks = torch.randint(len(values), (len(values),), generator=generator)
    drawn = values[picks.to(tensor.device)].view(tensor.shape)
    if is_index(tensor):  # each column may have a table of its own
        drawn = torch.minimum(drawn, tensor)
    return torch.empty_like(tensor).copy_(change(drawn) if tensor.is_floating_point() else drawn)
