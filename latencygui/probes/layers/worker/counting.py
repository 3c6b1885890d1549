"""Notes each layer's output shape and FLOPs, in one untimed call."""

import functools
import re
from collections import Counter
from typing import Any

import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils.flop_counter import flop_registry

from latencygui.worker.runtimes.torch.module_hooks import CalledModule, ModuleHooks
from latencygui.worker.timing.caller import Caller
from latencygui.worker.timing.outputs import first_tensor

_HEAVY = re.compile(r"rnn|lstm|gru|attention|transformer|conv(?!ert)|linear(?!\dd)|mm$|fft")


@functools.cache
def _is_heavy(operator: str) -> bool:
    """Tells whether an operator does so much arithmetic that FLOPs without it would mislead."""
    return bool(_HEAVY.search(operator)) and "bilinear" not in operator


class LayerCounter(TorchDispatchMode):
    """Uses FlopCounterMode's formulas, but our layers: its own cannot tell callers apart."""

    def __init__(self, hooks: ModuleHooks) -> None:
        super().__init__()
        self._hooks = hooks
        # All three go by a layer's label.
        self.shapes: dict[str, tuple[int, ...]] = {}
        self.flops: Counter[str] = Counter()
        self.uncounted: dict[str, str] = {}  # a heavy operator with no formula

    def count_call(self, caller: Caller) -> None:
        caller.restore_all_inputs()
        args, kwargs = caller.variants[0]
        with self._hooks.installed(self._note_shape) as model, self:
            model(*args, **kwargs)
        caller.device.synchronize()

    def _note_shape(self, called: CalledModule, output: Any) -> None:
        tensor = first_tensor(output)
        if tensor is not None and not tensor.is_nested:
            self.shapes.setdefault(called.label, tuple(tensor.shape))

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if torch.is_inference_mode_enabled() and func._overloadpacket not in flop_registry:
            with self:  # Without autograd, conv2d and linear arrive whole, and have no formula.
                if (output := func.decompose(*args, **kwargs)) is not NotImplemented:
                    return output
        output = func(*args, **kwargs)
        operator, label = func._overloadpacket, self._hooks.current.label
        if formula := flop_registry.get(operator):
            self.flops[label] += int(formula(*args, **kwargs, out_val=output))
        elif _is_heavy(operator.__name__):
            self.uncounted[label] = str(operator)
        return output
