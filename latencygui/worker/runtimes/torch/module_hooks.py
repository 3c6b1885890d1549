"""Marks each module's call in the profiler's trace, and names the modules that were called."""

from __future__ import annotations

import contextlib
import functools
import re
import threading
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import nn
from torch.nn.modules.module import register_module_forward_hook, register_module_forward_pre_hook

from latencygui.worker.runtimes.torch.placement import held_modules

ROOT_PATH = "(model)"
# This has a tenth of the cost of the public record_function, which would be charged to the layers.
mark = torch._C._profiler._RecordFunctionFast


@dataclass(eq=False)
class CalledModule:
    """Stands for a module under one caller, so a module that two others call has two."""

    module: Any
    caller: CalledModule | None
    label: str  # of its marks in the trace
    callees: dict[Any, CalledModule] = field(default_factory=dict)

    @property
    def type_name(self) -> str:
        return getattr(self.module, "original_name", None) or type(self.module).__name__

    @property
    def is_torchscript(self) -> bool:
        return isinstance(self.module, torch.jit.ScriptModule)

    @property
    def parameter_count(self) -> int:
        sizes = {
            id(parameter): parameter.numel()
            for module in held_modules(self.module).values()
            for parameter in module.parameters()
            if not nn.parameter.is_lazy(parameter)
        }
        return sum(sizes.values())


def has_global_hooks() -> bool:
    """Tells whether someone has hooked the calls of every module in this process."""
    hooks = nn.modules.module
    return bool(hooks._global_forward_hooks or hooks._global_forward_pre_hooks)


def why_not_hooks(model: Any) -> str | None:
    """Says what kind of model this is, if its modules cannot be told apart."""
    roots = held_modules(model).values()
    if isinstance(model, torch.jit.ScriptModule | torch.jit.ScriptFunction):
        return "TorchScript"
    parts = [model, *(part for root in roots for part in root.modules())]
    marks = ("_torchdynamo_orig_callable", "_compiled_call_impl", "dynamo_ctx")
    if any(getattr(part, "__dict__", {}).get(name) for part in parts for name in marks):
        return "compiled"
    return None if roots else "a plain function"


class ModuleHooks:
    """Follows the calls of a model's modules through torch's global hooks.

    A module's own would turn off the fused path of nn.TransformerEncoderLayer, and so time a
    different model.
    """

    def __init__(self, model: Any, label_prefix: str) -> None:
        self._model, self._label_prefix = model, label_prefix
        self._roots = held_modules(model)
        self._known = {id(part) for root in self._roots.values() for part in root.modules()}
        self._outside = CalledModule(None, None, "")
        self._open: list[tuple[CalledModule, Any]] = [(self._outside, None)]
        self.by_label: dict[str, CalledModule] = {}

    @property
    def current(self) -> CalledModule:
        return self._open[-1][0]

    def is_flat(self, called_paths: Sequence[str]) -> bool:
        """Tells whether the model is a graph or a function that turned out to call no module."""
        model = self._model
        may_be_flat = isinstance(model, torch.fx.GraphModule) or not isinstance(model, nn.Module)
        # An exported program's one called module only checks its inputs.
        return may_be_flat and set(called_paths[1:]) <= {"_guards_fn"}

    @contextlib.contextmanager
    def installed(
        self, on_output: Callable[[CalledModule, Any], None] | None = None
    ) -> Iterator[Callable[..., Any]]:
        """Yields what to call in place of the model."""
        thread, get_thread, stack = threading.get_ident(), threading.get_ident, self._open
        known, is_compiling = self._known, torch.compiler.is_compiling

        def enter(module: Any, args: Any) -> None:
            if is_compiling() or get_thread() != thread:
                return
            caller = stack[-1][0]
            # A module that is made anew in every call is known by its class.
            key = id(module) if id(module) in known else type(module)
            called = caller.callees.get(key) or self._add(caller, key, module)
            marker = mark(called.label)
            stack.append((called, marker))
            marker.__enter__()

        def leave(module: Any, args: Any, output: Any) -> None:
            if is_compiling() or get_thread() != thread:
                return
            called, marker = stack.pop()
            marker.__exit__(None, None, None)
            if on_output:
                on_output(called, output)

        def call_function(*args: Any, **kwargs: Any) -> Any:
            enter(self._model, args)
            output = None
            try:
                output = self._model(*args, **kwargs)
                return output
            finally:
                leave(self._model, args, output)

        # A class with a __call__ of its own may never reach the hooks.
        is_hooked = type(self._model).__call__ is nn.Module.__call__
        is_hooked = is_hooked or isinstance(self._model, torch.fx.GraphModule)
        with (
            register_module_forward_pre_hook(enter),
            register_module_forward_hook(leave, always_call=True),
        ):
            yield self._model if is_hooked else call_function

    def _add(self, caller: CalledModule, key: Any, module: Any) -> CalledModule:
        called = CalledModule(module, caller, f"{self._label_prefix}{len(self.by_label)}")
        caller.callees[key] = self.by_label[called.label] = called
        return called

    def paths(self) -> dict[str, str]:
        """Returns a path of its own for each label, by the name that its caller has for it."""
        paths: dict[str, str] = {}
        taken: set[str] = set()
        names_in = functools.cache(self._names_in)
        for label, called in self.by_label.items():
            path = first = self._path(called, paths, names_in)
            copies = 1
            while path in taken:
                copies += 1
                path = f"{first} ({copies})"
            paths[label] = path
            taken.add(path)
        return paths

    def _path(self, called: CalledModule, paths: dict[str, str], names_in: Callable) -> str:
        caller = holder = called.caller
        if caller is None or caller is self._outside:
            return ROOT_PATH
        while holder is not None and holder is not self._outside:
            if name := names_in(holder).get(id(called.module)):
                path = _joined(paths[holder.label], name)
                return path if holder is caller else f"{path} (in {paths[caller.label]})"
            holder = holder.caller
        return _joined(paths[caller.label], f"<{type(called.module).__name__}>")

    def _names_in(self, holder: CalledModule) -> dict[int, str]:
        """Returns the names that `holder` has for its modules, by their ids."""
        if isinstance(holder.module, nn.Module):
            return {id(part): name for name, part in holder.module.named_modules()}
        names: dict[int, str] = {}
        for expression, root in self._roots.items():
            variable = re.findall(r"\['(\w+)'\]", expression)
            prefix = variable[-1] if variable else type(root).__name__
            names |= {id(part): name for name, part in root.named_modules(prefix=prefix)}
        return names


def _joined(path: str, name: str) -> str:
    return name if path == ROOT_PATH else f"{path}.{name}"
