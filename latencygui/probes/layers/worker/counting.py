"""One untimed call that notes each layer's output shape and FLOPs."""

import re
from collections import Counter
from dataclasses import dataclass, field
from typing import Any

from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils.flop_counter import flop_registry

from latencygui.probes.layers.worker.hooks import Hooks, Layer
from latencygui.worker.timing.caller import Caller
from latencygui.worker.timing.outputs import first_tensor

# Operators that do real arithmetic, so that a count without them would mislead.
_HEAVY = re.compile(r"rnn|lstm|gru|attention|transformer|conv(?!ert)|linear(?!\dd)|mm$|fft")


@dataclass
class Counts:
    """By a layer's label."""

    shapes: dict[str, list[int]] = field(default_factory=dict)
    flops: Counter[str] = field(default_factory=Counter)
    uncounted: dict[str, str] = field(default_factory=dict)  # an operator with no formula


class _FlopMode(TorchDispatchMode):
    """Uses FlopCounterMode's formulas, but our layers: its own cannot tell callers apart."""

    def __init__(self, hooks: Hooks, counts: Counts) -> None:
        super().__init__()
        self._hooks, self._counts = hooks, counts
        self._is_heavy: dict[Any, bool] = {}

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        output = func(*args, **kwargs)
        operator, label = func._overloadpacket, self._hooks.current.label
        if formula := flop_registry.get(operator):
            self._counts.flops[label] += int(formula(*args, **kwargs, out_val=output))
            return output
        if operator not in self._is_heavy:
            name = operator.__name__
            self._is_heavy[operator] = bool(_HEAVY.search(name)) and "bilinear" not in name
        if self._is_heavy[operator]:
            self._counts.uncounted[label] = str(operator)
        return output


def count(caller: Caller, hooks: Hooks) -> Counts:
    counts = Counts()

    def note_shape(layer: Layer, output: Any) -> None:
        tensor = first_tensor(output)
        if tensor is not None and not tensor.is_nested:
            counts.shapes.setdefault(layer.label, list(tensor.shape))

    caller.restore_all_inputs()
    args, kwargs = caller.variants[0]
    with hooks.installed(note_shape) as model, _FlopMode(hooks, counts):
        model(*args, **kwargs)
    caller.device.synchronize()
    return counts
