"""Marks each module's call in the profiler's trace, and names the modules that were called."""

from __future__ import annotations

import contextlib
import re
import threading
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import nn
from torch.nn.modules.module import register_module_forward_hook, register_module_forward_pre_hook

from latencygui.probes.layers.worker.attribution import LAYER
from latencygui.worker.runtimes.torch.placement import held_modules

ROOT_PATH = "(model)"
# A tenth of the cost of the public record_function, which would be charged to the layers.
mark: Callable[[str], Any] = getattr(
    torch._C._profiler, "_RecordFunctionFast", torch.profiler.record_function
)


@dataclass(eq=False)
class Layer:
    """A module under one caller: a module that two others call is two layers."""

    module: Any
    caller: Layer | None
    label: str
    called: dict[Any, Layer] = field(default_factory=dict)


def why_not_hooks(model: Any) -> str | None:
    """What kind of model this is, if its modules cannot be told apart."""
    roots = held_modules(model).values()
    if isinstance(model, torch.jit.ScriptModule | torch.jit.ScriptFunction):
        return "TorchScript"
    parts = [model, *(part for root in roots for part in root.modules())]
    marks = ("_torchdynamo_orig_callable", "_compiled_call_impl", "dynamo_ctx")
    if any(getattr(part, "__dict__", {}).get(name) for part in parts for name in marks):
        return "compiled"
    return None if roots else "a plain function"


class Hooks:
    """The hooks are torch's global ones: a module's own would turn off the fused path of
    nn.TransformerEncoderLayer, and so time a different model."""

    def __init__(self, model: Any) -> None:
        self._model = model
        self._roots = held_modules(model)
        self._known = {id(part) for root in self._roots.values() for part in root.modules()}
        self._outside = Layer(None, None, "")
        self._open: list[tuple[Layer, Any]] = [(self._outside, None)]
        self.layers: dict[str, Layer] = {}

    @property
    def current(self) -> Layer:
        return self._open[-1][0]

    @contextlib.contextmanager
    def installed(
        self, on_output: Callable[[Layer, Any], None] | None = None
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
            layer = caller.called.get(key) or self._add(caller, key, module)
            marker = mark(layer.label)
            stack.append((layer, marker))
            marker.__enter__()

        def leave(module: Any, args: Any, output: Any) -> None:
            if is_compiling() or get_thread() != thread:
                return
            layer, marker = stack.pop()
            marker.__exit__(None, None, None)
            if on_output:
                on_output(layer, output)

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
        if isinstance(self._model, torch.fx.GraphModule):
            is_hooked = True
        with (
            register_module_forward_pre_hook(enter),
            register_module_forward_hook(leave, always_call=True),
        ):
            yield self._model if is_hooked else call_function

    def _add(self, caller: Layer, key: Any, module: Any) -> Layer:
        layer = caller.called[key] = Layer(module, caller, f"{LAYER}{len(self.layers)}")
        self.layers[layer.label] = layer
        return layer

    def paths(self) -> dict[str, str]:
        """A path of its own for each label, by the name that its caller has for it."""
        paths: dict[str, str] = {}
        taken: set[str] = set()
        names: dict[Layer, dict[int, str]] = {}
        for label, layer in self.layers.items():
            path = first = self._path(layer, paths, names)
            copies = 1
            while path in taken:
                copies += 1
                path = f"{first} ({copies})"
            paths[label] = path
            taken.add(path)
        return paths

    def _path(self, layer: Layer, paths: dict[str, str], names: dict[Layer, dict[int, str]]) -> str:
        caller = holder = layer.caller
        if caller is None or caller is self._outside:
            return ROOT_PATH
        while holder is not None and holder is not self._outside:
            if holder not in names:
                names[holder] = self._names_in(holder.module)
            if name := names[holder].get(id(layer.module)):
                path = _joined(paths[holder.label], name)
                return path if holder is caller else f"{path} (in {paths[caller.label]})"
            holder = holder.caller
        return _joined(paths[caller.label], f"<{type(layer.module).__name__}>")

    def _names_in(self, holder: Any) -> dict[int, str]:
        if isinstance(holder, nn.Module):
            return {id(part): name for name, part in holder.named_modules()}
        names: dict[int, str] = {}
        for expression, root in self._roots.items():
            variable = re.findall(r"\['(\w+)'\]", expression)
            prefix = variable[-1] if variable else type(root).__name__
            names |= {id(part): name for name, part in root.named_modules(prefix=prefix)}
        return names


def _joined(path: str, name: str) -> str:
    return name if path == ROOT_PATH else f"{path}.{name}"
