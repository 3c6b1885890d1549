"""Calls a model to see what it computes, and leaves its inputs as they were."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch

from latencygui.worker.comparer.values import Values, copied, values_in
from latencygui.worker.runtimes.torch.inputs.arguments import Arguments
from latencygui.worker.runtimes.torch.inputs.originals import OriginalInputs
from latencygui.worker.timing.caller import finish


@dataclass(frozen=True)
class Trial:
    returned: Any  # the model's own object, which a later call may change
    output: Values
    written: dict[str, Values]  # each argument that the call changed, as the call left it


def trial_call(model: Callable[..., Any], inputs: Arguments) -> Trial:
    """Calls the model with a fixed seed, and returns copies of its values on the CPU."""
    given = inputs.map_once(torch.clone)
    originals = OriginalInputs([(given.args, given.kwargs)])  # a cache object is not cloned
    torch.manual_seed(0)
    try:
        returned = finish(model(*given.args, **given.kwargs))
        originals.find_changes(compare_values=True, may_wait=True)
        written = {
            name: copied(values_in(value, name))
            for place, (key, value) in enumerate(given.items())
            if (name := key or f"argument {place + 1}") in originals.changed_names()
        }
        return Trial(returned, copied(values_in(returned)), written)
    finally:
        originals.find_changes(compare_values=False, may_wait=True)
        originals.restore()
