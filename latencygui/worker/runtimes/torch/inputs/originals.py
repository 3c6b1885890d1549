"""Notices what a model changes in its inputs, and puts it back in place."""

import contextlib
import io
import operator
import sys
from collections import deque
from collections.abc import Iterator, Sequence
from types import FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np
import torch

from latencygui.records.errors import Failure
from latencygui.worker.runtimes.torch.find_tensors import DEEPEST
from latencygui.worker.runtimes.torch.inputs.arguments import Arguments

_CODE = (type, ModuleType, FunctionType, MethodType)
# Other objects of the standard library, such as pools and loggers, are not ours to rewind.
_MACHINERY = sys.stdlib_module_names - {"types", "argparse", "collections"}


class _Tensor:
    def __init__(self, tensor: torch.Tensor) -> None:
        self._tensor = tensor
        self._view = tensor.detach()  # keeps the shape and the storage, whatever the model does
        self.values = self._view.to("cpu", copy=True)  # where it takes no memory from a GPU
        self._version = self._read_version()
        # To copy all of a large cache for one row would push the weights out of the CPU's caches.
        self._written: tuple[slice, ...] | None = None  # () is all of it

    def has_changed(self, compare_values: bool, may_wait: bool) -> bool:
        is_marked = self._read_version() != self._version or self._is_replaced()
        if not (may_wait or self._view.is_cpu):
            self._written = () if is_marked else self._written
        # A write through `.data` or numpy leaves the version as it was.
        elif self._written != () and (is_marked or compare_values or self._written):
            box = self._differing_box()
            if box is not None:
                self._written = box if self._written in (None, box) else ()
            elif is_marked and self._written is None:
                self._written = ()
        return self._written is not None

    def restore(self, may_wait: bool) -> None:
        if not may_wait:  # a copy from the host would wait for the queue
            self.values = self.values.to(self._view.device)
        with torch.inference_mode():
            self._view[self._written].copy_(self.values[self._written])
        if self._is_replaced():
            self._tensor.data = self._view

    def _differing_box(self) -> tuple[slice, ...] | None:
        now, before = self._view.cpu(), self.values.cpu()
        if torch.equal(now, before):
            return None
        differs = (now != before) & ((now == now) | (before == before))  # NaN is unlike itself
        if not differs.any():
            return None
        box = []
        for axis, size in enumerate(differs.shape):
            places = differs.movedim(axis, 0).reshape(size, -1).any(1).nonzero()
            box.append(slice(int(places[0]), int(places[-1]) + 1))
        return tuple(box)

    def _read_version(self) -> int:
        return 0 if self._tensor.is_inference() else self._tensor._version

    def _is_replaced(self) -> bool:
        now, before = ((t.data_ptr(), t.shape, t.stride()) for t in (self._tensor, self._view))
        return now != before


class _State:
    """Remembers the items of a container, the slots of an object, or the position in a file."""

    def __init__(self, holder: Any) -> None:
        self._holder, self.before = holder, self._read(holder)
        self._has_changed = False

    def has_changed(self, compare_values: bool, may_wait: bool) -> bool:
        now, before = self._read(self._holder), self.before
        is_same = operator.eq if isinstance(self._holder, io.IOBase) else operator.is_
        self._has_changed |= len(now) != len(before) or not all(
            map(is_same, now.values(), before.values())
        )
        return self._has_changed

    def restore(self, may_wait: bool) -> None:
        holder = self._holder
        if isinstance(holder, io.IOBase):
            holder.seek(self.before["position"])
        elif isinstance(holder, list | deque):
            holder.clear()
            holder.extend(self.before.values())
        elif isinstance(holder, dict):
            holder.clear()
            for key, value in self.before.items():  # a subclass may forbid `update`
                holder[key] = value
        else:
            for name, value in self.before.items():
                object.__setattr__(holder, name, value)

    @staticmethod
    def _read(holder: Any) -> dict[Any, Any]:
        if isinstance(holder, io.IOBase):
            return {"position": holder.tell()}
        if isinstance(holder, list | deque):
            return dict(enumerate(holder))
        if isinstance(holder, dict):
            return dict(holder)
        slots = (name for kind in type(holder).__mro__ for name in vars(kind).get("__slots__", ()))
        return {n: getattr(holder, n) for n in slots if n[:2] != "__" and hasattr(holder, n)}


class OriginalInputs:
    """Remembers inputs from before the first call. `may_wait` allows waiting for the device."""

    def __init__(self, variants: Sequence[tuple[tuple[Any, ...], dict[str, Any]]]) -> None:
        self._parts: list[tuple[int, str, _Tensor | _State]] = []
        self._changed = self._parts[:]
        seen: set[int] = set()
        for variant in variants:
            for position, (key, value) in enumerate(Arguments(*variant).items()):
                name = key or f"argument {position + 1}"
                if isinstance(value, Iterator) and not isinstance(value, io.IOBase):
                    cure = "Pass a list, or make the iterator inside the function."
                    text = f"The input {name} is an iterator, which a call uses up. {cure}"
                    raise Failure("needs-input", text)
                self._parts += ((position, name, p) for p in _mutable_parts(value, seen, DEEPEST))

    @property
    def copied_bytes(self) -> int:
        """Returns the memory that our copies take."""
        return sum(part.values.nbytes for _, _, part in self._parts if isinstance(part, _Tensor))

    def find_changes(self, compare_values: bool, may_wait: bool) -> None:
        self._changed = [
            each for each in self._parts if each[2].has_changed(compare_values, may_wait)
        ]

    def changed_names(self, first: int = 0) -> tuple[str, ...]:
        """Returns the arguments, from position `first` on, that a call was seen to change."""
        return tuple(dict.fromkeys(name for at, name, _ in self._changed if at >= first))

    def restore(self, first: int = 0, may_wait: bool = True) -> None:
        for position, _, part in self._changed:
            if position >= first:
                part.restore(may_wait)


def _mutable_parts(value: Any, seen: set[int], depth: int) -> Iterator[_Tensor | _State]:
    if not depth or id(value) in seen or isinstance(value, _CODE):
        return
    seen.add(id(value))
    inner: Sequence[Any] = ()
    if isinstance(value, np.ndarray):
        if value.flags.writeable:
            with contextlib.suppress(TypeError, ValueError):  # torch has no view of it
                yield _Tensor(torch.from_numpy(value))
    elif isinstance(value, torch.Tensor):
        if _is_writable(value):
            yield _Tensor(value)
    elif isinstance(value, io.IOBase):
        if not value.closed and value.seekable() and value.readable():
            yield _State(value)
    elif isinstance(value, tuple):
        inner = value
    elif isinstance(value, list | deque | dict) or _is_data(value):
        if type(value).__module__.startswith("PIL.") and hasattr(value, "load"):
            value.load()  # an image that is read lazily closes its file, and cannot go back
        yield (state := _State(value))
        inner = [*state.before.values(), getattr(value, "__dict__", None)]
    for item in inner:
        yield from _mutable_parts(item, seen, depth - 1)


def _is_data(value: Any) -> bool:
    """Tells a cache or a batch from a network that is passed in, and from Python's machinery."""
    if isinstance(value, torch.nn.Module):
        return next(value.parameters(), None) is None
    return str(type(value).__module__).partition(".")[0] not in _MACHINERY


def _is_writable(tensor: torch.Tensor) -> bool:
    if tensor.layout != torch.strided or tensor.is_nested or tensor.is_meta or tensor.is_quantized:
        return False
    # torch refuses to write to an expanded tensor, and a copy of one could be huge.
    return all(step or size < 2 for step, size in zip(tensor.stride(), tensor.shape, strict=True))
