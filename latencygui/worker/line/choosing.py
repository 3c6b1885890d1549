"""Chooses among the modules that a line calls: the one with the most weights."""

import contextlib
import gc
import traceback
from pathlib import Path
from types import FrameType, MethodType
from typing import Any

import torch
from torch import nn

from latencygui.worker.line.interception import Call, place_of
from latencygui.worker.line.statement import Statement, has_loop_inside_autocast
from latencygui.worker.runtimes.torch.caught_call import CaughtCall, Modes, Signature
from latencygui.worker.runtimes.torch.inputs.arguments import Arguments
from latencygui.worker.runtimes.torch.inputs.originals import OriginalInputs
from latencygui.worker.runtimes.torch.placement import held_modules
from latencygui.worker.runtimes.torch.weights import weights_of
from latencygui.worker.script.own_files import own_path


class Choice:
    """Takes a call before it runs if no better one can follow, and else keeps the best so far."""

    def __init__(self, statement: Statement) -> None:
        self._statement = statement
        self._best: CaughtCall | None = None
        self._best_size = -1
        self._inputs: OriginalInputs | None = None
        self._training: list[tuple[nn.Module, bool]] = []
        self._seen: dict[int, tuple[Any, str]] = {}  # each with its name, by its id

    def consider(self, call: Call, frame: FrameType | None) -> bool:
        """Returns whether the choice is made. `frame` is the line's, if that is on this thread."""
        size = _size_of(call.model)
        if id(call.model) in self._seen and size:  # The line loops, as one that trains does.
            return True
        called = self._statement.called_values(frame) if frame else {}
        named = {name.removesuffix(".forward"): _module_in(each) for name, each in called.items()}
        for name, each in named.items():
            if isinstance(each, nn.Module) and each is not call.model:
                self._seen.setdefault(-id(each), (each, name))  # It has not been called yet.
        name = next((name for name, each in named.items() if each is call.model), "")
        self._seen[id(call.model)] = call.model, name or kind_of(call.model)
        if size <= self._best_size:
            return False
        self._best, self._best_size, self._inputs = _caught(call, frame, name), size, None
        known = [each for each in named.values() if each is call.model or _is_module(each)]
        if name and len(known) == self._statement.call_count and size >= _largest(known):
            return True
        if size and size >= _largest([m for m in gc.get_objects() if _is_module(m)]):
            return True
        self._inputs = OriginalInputs([(call.args, call.kwargs)])
        parts = (part for root in held_modules(call.model).values() for part in root.modules())
        self._training = [(part, part.training) for part in parts if hasattr(part, "training")]
        return False

    def outcome(self) -> CaughtCall:
        """Returns the chosen call, with its inputs and its mode as they were when it was made."""
        best = self._best
        assert best is not None
        if self._inputs:
            self._inputs.find_changes(compare_values=True, may_wait=True)
            self._inputs.restore()
            for part, was_training in self._training:
                part.training = was_training
            best.has_run = True
        others = {id(each): name for each, name in self._seen.values() if each is not best.module}
        best.passed_over = list(dict.fromkeys(others.values()))
        return best


def kind_of(model: Any) -> str:
    """Names a module by its class, also inside torch's wrappers, and a function by its name."""
    if not isinstance(model, nn.Module):
        return str(getattr(model, "__name__", type(model).__name__))
    if isinstance(model, torch.jit.ScriptModule):
        return str(model.original_name)
    return type(vars(model).get("_modules", {}).get("_orig_mod", model)).__name__


def _caught(call: Call, frame: FrameType | None, variable: str) -> CaughtCall:
    module = call.model
    stack = [each for each, _ in traceback.walk_stack(call.frames[0])]
    own = [(Path(file), line) for file, line in map(place_of, stack) if own_path(file)]
    site = frame or next(
        each for each in call.frames if each.f_code.co_name != "_wrapped_call_impl"
    )
    is_module = isinstance(module, nn.Module)
    parameters = sum(map(_elements, module.parameters())) if is_module else 0
    return CaughtCall(
        module=module,
        method=_method_called(call),
        inputs=Arguments(call.args, call.kwargs),
        kind=kind_of(module),
        variable=variable,
        modes=Modes.of_this_thread(keeps_casts=has_loop_inside_autocast(own)),
        signature=Signature(call.route, place_of(site), type(module).__name__, parameters),
        is_inside_compiled=any(
            each.f_globals.get("__name__") == "torch._dynamo.eval_frame"
            for each in stack[stack.index(site) :]
        ),
    )


def _method_called(call: Call) -> str:
    """Names what the script calls, if to call the module itself would do more than that."""
    if call.route == "compiled":
        return ""
    module = call.model
    has_own_call = not type(module).__call__.__module__.startswith("torch.")
    if call.route == "call":
        return "_wrapped_call_impl" if has_own_call else ""
    does_more = module._forward_hooks or module._forward_pre_hooks or module._compiled_call_impl
    return "forward" if has_own_call or does_more else ""


def _module_in(value: Any) -> Any:
    """Returns what a value leads to, if it is a bound `forward` or stands for a function."""
    if isinstance(value, nn.Module):
        return value
    inner = getattr(value, "__wrapped__", value)
    return inner.__self__ if type(inner) is MethodType and inner.__name__ == "forward" else inner


def _is_module(value: Any) -> bool:
    return issubclass(type(value), nn.Module)  # isinstance would wake a lazy object.


def _largest(modules: list[Any]) -> int:
    held = {id(part) for each in modules for part in vars(each).get("_modules", {}).values()}
    return max((_size_of(each) for each in modules if id(each) not in held), default=0)


def _size_of(model: Any) -> int:
    with contextlib.suppress(Exception):  # It may be half built.
        return sum(_elements(each) for each in weights_of(model) if isinstance(each, torch.Tensor))
    return 0


def _elements(tensor: torch.Tensor) -> int:
    return 1 if nn.parameter.is_lazy(tensor) else tensor.numel()
