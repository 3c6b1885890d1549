"""Finds a sequence model's batch axis, which is the one whose entries leave each other alone."""

import contextlib
import math
from collections.abc import Callable, Iterable
from typing import Any

import torch

from latencygui.worker.runtimes.torch.inputs.arguments import Arguments
from latencygui.worker.runtimes.torch.layer_kinds import has_sequence_first_layer
from latencygui.worker.timing.trial_call import trial_call

# A leak is how far a change to one entry moves the others' outputs, as a share of its own.
NO_LEAK = 1e-5
NOISY_LEAK = 0.05  # quantized layers scale a whole batch together
CLEARLY = 10


def find_batch_axis(
    model: Any,
    call: Callable[..., Any],
    main: torch.Tensor,
    place: int,
    with_several: Callable[[int], Iterable[Arguments]],
) -> int | None:
    """Returns the batch axis, 0 or 1, or None if it cannot rule out a sequence-first model.

    `with_several` yields inputs to try, in which the main one has two or more entries along an
    axis. The main input is at `place` among the tensors.
    """
    has_such_layer = has_sequence_first_layer(model)
    may_be_sequence = main.ndim == 3 or not main.is_floating_point()
    if main.ndim not in (2, 3) or not (has_such_layer or (may_be_sequence and len(main) > 1)):
        return 0
    looks_sequence_first = main.ndim == 3 and main.shape[1] == 1 < main.shape[0]
    first = _leak(call, with_several(0), place, 0)
    if first is not None and first < NO_LEAK and not looks_sequence_first:
        return 0
    second = _leak(call, with_several(1), place, 1)
    if first is not None and second is not None:
        least, most = sorted((first, second))
        if least < NOISY_LEAK and most > max(NO_LEAK, CLEARLY * least):
            return 0 if first < second else 1
    if first is None and second == math.inf:
        return 0
    return None if looks_sequence_first or has_such_layer else 0


def _leak(model: Any, trials: Iterable[Arguments], place: int, axis: int) -> float | None:
    """Measures how far the first or last entry sways the others' outputs. None means unknown."""
    for inputs in trials:
        with contextlib.suppress(Exception, SystemExit):  # it refuses these inputs
            main, before = inputs.leaves()[place], trial_call(model, inputs).output
            leaks = []
            for entry in (0, main.shape[axis] - 1):
                after = trial_call(model, _change_entry(inputs, main, axis, entry)).output
                for path, old in before.items():
                    new = after.get(path)
                    if isinstance(old, torch.Tensor) and isinstance(new, torch.Tensor):
                        leaks += _tensor_leak(old, new, entry, main.shape[axis])
            return max(leaks, default=None)
    return math.inf


def _change_entry(inputs: Arguments, main: torch.Tensor, axis: int, entry: int) -> Arguments:
    changed = main.detach().clone()
    part = changed.select(axis, entry)
    # Lower ids are valid too.
    part.copy_(torch.rand_like(part) if part.is_floating_point() else part.long() // 2)
    return inputs.map(lambda tensor: changed if tensor is main else tensor)


def _tensor_leak(old: torch.Tensor, new: torch.Tensor, entry: int, entries: int) -> list[float]:
    """Measures one output's leak, taking the axis that leaks least for that of the entries."""
    if old.shape != new.shape or old.numel() < 2:  # a loss sums over the batch too
        return []
    moved = (old != new) if old.dtype == torch.bool else (old - new).abs().nan_to_num(0, 0, 0)
    leaks = [math.inf]
    for axis, length in enumerate(moved.shape):
        if length % entries == 0:
            by_entry = moved.movedim(axis, 0).reshape(entries, -1).amax(1).tolist()
            if own := by_entry.pop(entry):
                leaks.append(max(by_entry) / own)
    return [min(leaks)] if moved.any() else []
