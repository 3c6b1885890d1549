"""Notes each layer's output shape and FLOPs, in one untimed call."""

import functools
import re
from collections import Counter
from collections.abc import Sequence
from typing import Any

import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils.flop_counter import flop_registry

from latencygui.probes.layers.worker.attribution import PhaseSpan
from latencygui.probes.layers.worker.shortening import with_token_limit
from latencygui.worker.runtimes.torch.module_hooks import CalledModule, ModuleHooks
from latencygui.worker.timing.caller import Caller
from latencygui.worker.timing.outputs import first_tensor

Key = tuple[str, str]  # a layer's phase, if it has one, and its label

_HEAVY = re.compile(r"rnn|lstm|gru|attention|transformer|conv(?!ert)|linear(?!\dd)|mm$|fft")


@functools.cache
def _is_heavy(operator: str) -> bool:
    """Tells whether an operator does so much arithmetic that FLOPs without it would mislead."""
    return bool(_HEAVY.search(operator)) and "bilinear" not in operator


class LayerCounter(TorchDispatchMode):
    """Uses FlopCounterMode's formulas, but our layers: its own cannot tell callers apart."""

    def __init__(self, hooks: ModuleHooks, phases: Sequence[PhaseSpan]) -> None:
        super().__init__()
        self._hooks, self._phases = hooks, phases
        self._phase = phases[0].id if phases else ""
        self.shapes: dict[Key, tuple[int, ...]] = {}
        self.flops: Counter[Key] = Counter()
        self.uncounted: dict[Key, str] = {}  # a heavy operator with no formula

    def count_call(self, caller: Caller, token_limit: int) -> None:
        caller.restore_all_inputs()
        args, kwargs = caller.variants[0]
        with self._hooks.installed(self._note_shape) as model, self:
            with_token_limit(model, token_limit, self._note_token)(*args, **kwargs)
        caller.device.synchronize()

    def _note_token(self, made: int) -> None:
        if self._phases:
            is_last = made >= sum(phase.tokens for phase in self._phases)
            self._phase = "afterwards" if is_last else "decoding"

    def _note_shape(self, called: CalledModule, output: Any) -> None:
        tensor = first_tensor(output)
        if tensor is not None and not tensor.is_nested:
            self.shapes.setdefault((self._phase, called.label), tuple(tensor.shape))

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if torch.is_inference_mode_enabled() and func._overloadpacket not in flop_registry:
            with self:  # Without autograd, conv2d and linear arrive whole, and have no formula.
                if (output := func.decompose(*args, **kwargs)) is not NotImplemented:
                    return output
        output = func(*args, **kwargs)
        operator, key = func._overloadpacket, (self._phase, self._hooks.current.label)
        if formula := flop_registry.get(operator):
            self.flops[key] += int(formula(*args, **kwargs, out_val=output))
        elif _is_heavy(operator.__name__):
            self.uncounted[key] = str(operator)
        return output
