"""Watches one call, to learn which inputs are ids and how high they may go."""

import contextlib
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch.utils._python_dispatch import TorchDispatchMode

from latencygui.records.inputs import InputSpec
from latencygui.worker.runtimes.torch.inputs.arguments import Arguments
from latencygui.worker.runtimes.torch.inputs.fills import is_index, may_be_ids
from latencygui.worker.runtimes.torch.inputs.lengths import Named
from latencygui.worker.timing.trial_call import trial_call

ENOUGH_IDS = 8  # to show the range that they come from
MOST_LOOKUPS = 1000


class IdLookups(TorchDispatchMode):
    def __init__(self) -> None:
        super().__init__()
        self.has_bags = False
        self._seen: list[tuple[torch.Tensor, int]] = []  # the ids, and the rows of their table

    def watch(self, call: Callable[..., Any], example: Arguments) -> None:
        if any(map(is_index, example.leaves())):
            # Met under our mode, compiled code would be left uncompiled for good.
            eager = torch.compiler.set_stance("force_eager")
            # The sweep itself reports a model that fails.
            with contextlib.suppress(Exception, SystemExit), eager, self:
                trial_call(call, example)

    def __torch_dispatch__(
        self, operator: Any, types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        name, ids, axis = operator.name().removeprefix("aten::"), None, 0
        self.has_bags |= "embedding_bag" in name
        if name.startswith(("embedding", "_embedding_bag")):
            ids = args[1]
        elif name == "index_select":
            _, axis, ids = args
        elif name == "index.Tensor" and len(args[1]) == 1:
            (ids,) = args[1]
        if ids is not None and is_index(ids) and len(self._seen) < MOST_LOOKUPS:
            self._seen.append((ids.to("cpu", torch.int64, copy=True), args[0].shape[axis]))
        return operator(*args, **kwargs or {})

    def highest_ids(self, named: Named, typed: Sequence[InputSpec]) -> dict[int, torch.Tensor]:
        """Returns the limit of each id, by the place of each tensor that is looked up as it is."""
        found = {}
        first = next((place for place, (_, each) in enumerate(named) if is_index(each)), None)
        for place, (name, tensor) in enumerate(named):
            if not may_be_ids(name, tensor):
                continue
            own = tensor.cpu().long()
            if own.numel() > 1 and (own.max() <= 1 or (place != first and _counts_up(own))):
                continue  # a mask, or positions
            highest = unknown = torch.full_like(own, torch.iinfo(torch.int64).max)
            for ids, rows in self._seen:
                if torch.isin(ids, own).all():
                    shows_range = ids.numel() >= ENOUGH_IDS and not _counts_up(ids)
                    top = int(ids.max()) if shows_range else rows - 1
                    highest = torch.where(torch.isin(own, ids), highest.clamp(max=top), highest)
            if highest is not unknown:
                highest = torch.where(highest == unknown, own, highest)
                if bounds := [it.below for it in typed if it.below and it.shape == own.shape]:
                    highest = highest.clamp(max=max(bounds) - 1)
                found[place] = highest.to(tensor)
        return found


def _counts_up(ids: torch.Tensor) -> bool:
    """Tells whether each id is one more than the last, as positions and a placeholder's ids are."""
    return ids.shape[-1] > 1 and bool((ids.diff() == 1).all())
