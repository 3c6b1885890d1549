"""Notices what a model changes in its inputs, and puts it back in place."""

import contextlib
import operator
import sys
from collections import deque
from collections.abc import Iterator, Sequence
from types import FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np
import torch

from latencygui.worker.runtimes.torch.find_tensors import DEEPEST, tensors_in
from latencygui.worker.runtimes.torch.inputs.arguments import Arguments

_NOT_DATA = (type, ModuleType, FunctionType, MethodType, torch.nn.Module)
# Other objects of the standard library, such as pools and files, are not ours to rewind.
_MACHINERY = sys.stdlib_module_names - {"types", "argparse", "collections"}


class _Tensor:
    def __init__(self, tensor: torch.Tensor) -> None:
        self._tensor = tensor
        self._view = tensor.detach()  # keeps the shape and the storage, whatever the model does
        self._values = self._view.to("cpu", copy=True)  # where it takes no memory from a GPU
        self._version = self._read_version()

    def has_changed(self, compare_values: bool, may_wait: bool) -> bool:
        if self._read_version() != self._version or self._is_replaced():
            return True
        # A write through `.data` or numpy leaves the version as it was.
        if not compare_values or not (may_wait or self._view.is_cpu):
            return False
        now, before = self._view.cpu(), self._values
        return not (torch.equal(now, before) or torch.equal(now.nan_to_num(), before.nan_to_num()))

    def restore(self, may_wait: bool) -> None:
        if not may_wait:  # a copy from the host would wait for the queue
            self._values = self._values.to(self._view.device)
        with torch.inference_mode():
            self._view.copy_(self._values)
        if self._is_replaced():
            self._tensor.data = self._view

    def _read_version(self) -> int:
        return 0 if self._tensor.is_inference() else self._tensor._version

    def _is_replaced(self) -> bool:
        now, before = ((t.data_ptr(), t.shape, t.stride()) for t in (self._tensor, self._view))
        return now != before


class _Container:
    """Remembers a list, a deque or a dict, which may be the attributes of `owner`."""

    def __init__(self, container: Any, owner: Any) -> None:
        self._container, self._owner = container, owner
        self._before = dict(container) if isinstance(container, dict) else list(container)

    def has_changed(self, compare_values: bool, may_wait: bool) -> bool:
        now, before = _contents(self._container), _contents(self._before)
        if len(now) == len(before) and all(map(operator.is_, now, before)):
            return False
        # An object with no tensors, such as a tokenizer, is a tool that may warm itself up.
        return self._owner is None or bool(tensors_in(self._owner))

    def restore(self, may_wait: bool) -> None:
        self._container.clear()
        if isinstance(self._container, dict):
            for key, value in self._before.items():  # type: ignore[union-attr]
                self._container[key] = value
        else:
            self._container.extend(self._before)


class OriginalInputs:
    """Remembers inputs from before the first call. `may_wait` allows waiting for the device."""

    def __init__(self, variants: Sequence[tuple[tuple[Any, ...], dict[str, Any]]]) -> None:
        seen: set[int] = set()
        self._unchanged = [
            (position, name or f"argument {position + 1}", part)
            for variant in variants
            for position, (name, value) in enumerate(Arguments(*variant).items())
            for part in _mutable_parts(value, None, seen, DEEPEST)
        ]
        self._changed: list[tuple[int, str, _Tensor | _Container]] = []

    def find_changes(self, compare_values: bool, may_wait: bool) -> None:
        entries, self._unchanged = self._unchanged, []
        for entry in entries:
            has_changed = entry[2].has_changed(compare_values, may_wait)
            (self._changed if has_changed else self._unchanged).append(entry)

    def changed_names(self, first: int = 0) -> tuple[str, ...]:
        """Returns the arguments, from position `first` on, that a call was seen to change."""
        return tuple(dict.fromkeys(name for at, name, _ in self._changed if at >= first))

    def restore(self, first: int = 0, may_wait: bool = True) -> None:
        for position, _, part in self._changed:
            if position >= first:
                part.restore(may_wait)


def _contents(container: Any) -> list[Any]:
    return list(container.values() if isinstance(container, dict) else container)


def _mutable_parts(
    value: Any, owner: Any, seen: set[int], depth: int
) -> Iterator[_Tensor | _Container]:
    if not depth or id(value) in seen or isinstance(value, _NOT_DATA):
        return
    seen.add(id(value))
    if isinstance(value, np.ndarray):
        if value.flags.writeable:
            with contextlib.suppress(TypeError, ValueError):  # torch has no view of it
                yield _Tensor(torch.from_numpy(value))
    elif isinstance(value, torch.Tensor):
        if _is_writable(value):
            yield _Tensor(value)
    elif isinstance(value, list | tuple | deque | dict):
        if not isinstance(value, tuple):
            yield _Container(value, owner)
        for item in _contents(value):
            yield from _mutable_parts(item, owner, seen, depth - 1)
    elif hasattr(value, "__dict__") and type(value).__module__.split(".")[0] not in _MACHINERY:
        yield from _mutable_parts(vars(value), value if owner is None else owner, seen, depth)


def _is_writable(tensor: torch.Tensor) -> bool:
    if tensor.layout != torch.strided or tensor.is_nested or tensor.is_meta or tensor.is_quantized:
        return False
    # torch refuses to write to an expanded tensor, and a copy of one could be huge.
    return all(step or size < 2 for step, size in zip(tensor.stride(), tensor.shape, strict=True))
