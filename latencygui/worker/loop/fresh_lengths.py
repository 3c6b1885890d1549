"""Times prompts of lengths that this process has not met, each followed by its repeat."""

import statistics
from collections.abc import Iterator

import torch

from latencygui.records.generation import FreshLengths
from latencygui.worker.runtimes.torch.inputs.arguments import Arguments
from latencygui.worker.timing.caller import Caller
from latencygui.worker.timing.token_timer import shortened, time_request

PROMPTS, MOST_TOKENS = 3, 16

# A library's plans belong to the process, and so do these context lengths.
_seen: set[int] = set()


def note_lengths(prompt_tokens: int, new_tokens: int) -> None:
    _seen.update(range(prompt_tokens, prompt_tokens + new_tokens))


def time_fresh_lengths(
    caller: Caller, prompt_tokens: int, new_tokens: int, longest: int | None
) -> FreshLengths | None:
    """Returns None where the prompt is not an input of the call, or no new length is left."""
    args, kwargs = shortened(caller.variants[0], MOST_TOKENS)
    request, tokens = Arguments(args, kwargs), kwargs.get("max_new_tokens", new_tokens)
    if not any(_is_prompt(each, prompt_tokens) for each in request.leaves()):
        return None
    lengths, pairs = [], []
    for length in _unseen(prompt_tokens, tokens, longest):
        positions = torch.arange(length) * prompt_tokens // length
        resized = request.map(
            lambda x, at=positions: x[:, at.to(x.device)] if _is_prompt(x, prompt_tokens) else x  # type: ignore[misc]
        )
        note_lengths(length, tokens)
        fresh, again = (time_request(caller, (resized.args, resized.kwargs)) for _ in range(2))
        if fresh and again and len(fresh.cost_ms) > 1 and len(again.cost_ms) > 1:
            pairs.append((fresh.cost_ms, again.cost_ms))
        lengths.append(length)
        if len(lengths) == PROMPTS:
            break
    if not pairs:
        return None
    sides = list(zip(*pairs, strict=True))
    tokens_ms = [statistics.median(ms for each in side for ms in each[1:]) for side in sides]
    first_ms = [statistics.median(each[0] for each in side) for side in sides]
    return FreshLengths(tuple(lengths), *tokens_ms, *first_ms)


def _is_prompt(tensor: torch.Tensor, length: int) -> bool:
    return tensor.ndim == 2 and tensor.shape[1] == length and not tensor.is_floating_point()


def _unseen(near: int, tokens: int, longest: int | None) -> Iterator[int]:
    """Yields the nearest lengths from which so many tokens meet only new context lengths."""
    lengths = range(1, min(longest or 10**9, near + 100 * tokens) + 1)
    for length in sorted(lengths, key=lambda each: abs(each - near)):
        if _seen.isdisjoint(range(length, length + tokens)):
            yield length
