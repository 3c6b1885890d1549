"""Describes inputs before they are made, so that they can be sized, varied and written as code."""

from __future__ import annotations

import functools
import math
from collections import UserDict
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from typing import Any, Literal

import torch

from latencygui.worker.runtimes.torch.inputs.containers import parts_of, with_parts
from latencygui.worker.runtimes.torch.inputs.stretching import FILLS, REPEAT, Fill


@dataclass(frozen=True)
class Synthetic:
    """Describes a tensor whose values are made up."""

    shape: tuple[int, ...]
    dtype: torch.dtype | None = None  # None follows the model
    fill: Literal["normal", "uniform", "ones"] = "normal"
    below: int = 2  # for integers
    example_id: int | None = None  # of the tensor that it stands for
    layout: torch.memory_format = torch.contiguous_format

    @classmethod
    def like(cls, tensor: torch.Tensor) -> Synthetic:
        """Describes an example. Integers stay inside its range, as they may be indices."""
        described = functools.partial(cls, tuple(tensor.shape), example_id=id(tensor))
        if tensor.is_floating_point():
            return described()
        if tensor.is_complex() or tensor.is_meta or tensor.numel() == 0:
            return described(tensor.dtype)
        if bool((tensor == 1).all()):
            return described(tensor.dtype, "ones")
        return described(tensor.dtype, below=max(int(tensor.max()) + 1, 1))

    def make(
        self, device: torch.device, floating: torch.dtype, generator: torch.Generator
    ) -> torch.Tensor:
        dtype = self.dtype or floating
        if device.type == "meta":
            return torch.empty(self.shape, dtype=dtype, device=device)
        # Drawing on the CPU gives any device the same values, and runs no kernel there early.
        function, leading = self._torch_call()
        options = {} if function == "ones" else {"generator": generator}
        values = getattr(torch, function)(*leading, self.shape, device="cpu", **options)
        return values.contiguous(memory_format=self._layout).to(dtype).to(device)

    def code(self, floating: torch.dtype) -> str:
        function, leading = self._torch_call()
        parts = [*map(str, leading), repr(self.shape)]
        if function != "ones":
            parts.append("generator=generator")
        values = f"torch.{function}({', '.join(parts)})"
        if self._layout != torch.contiguous_format:
            values += f".contiguous(memory_format={self._layout})"
        return f"{values}.to(device, {self.dtype or floating})"

    @property
    def _layout(self) -> torch.memory_format:
        """Returns the layout, unless another number of axes has been given since."""
        axes = 4 if self.layout == torch.channels_last else 5
        return self.layout if len(self.shape) == axes else torch.contiguous_format

    @property
    def is_integer(self) -> bool:
        return not (self.dtype is None or self.dtype.is_floating_point or self.dtype.is_complex)

    def _torch_call(self) -> tuple[str, tuple[int, ...]]:
        if self.fill == "ones":
            return "ones", ()
        if self.is_integer:
            return "randint", (self.below,)
        return ("rand" if self.fill == "uniform" else "randn"), ()


@dataclass(frozen=True)
class Stored:
    """Holds a tensor from the user's file, with the expression that reads it."""

    tensor: torch.Tensor
    code: str
    dtype: torch.dtype | None = None  # None lets a floating tensor follow the model
    setup: str = ""  # statements that `code` needs

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(self.tensor.shape)


@dataclass(frozen=True)
class Stretched:
    """Describes the user's tensor at another size, with values like its own, and its layout."""

    example: Stored | torch.Tensor
    shape: tuple[int, ...]
    fill: Fill = REPEAT


Leaf = Synthetic | Stored | Stretched | torch.Tensor
LEAVES = (Synthetic, Stored, Stretched, torch.Tensor)


def identity(leaf: Leaf) -> Hashable:
    """Returns a key that is equal only for a tensor that is passed twice.

    Such a tensor must stay one, since attention has a faster path for `q is k`.
    """
    if isinstance(leaf, Synthetic):
        return object() if leaf.example_id is None else leaf
    if isinstance(leaf, Stretched):
        return identity(leaf.example), leaf.shape
    return id(leaf.tensor if isinstance(leaf, Stored) else leaf)


@dataclass(frozen=True)
class Arguments:
    """Holds a call's arguments: tensors or their descriptions, nested in containers or not."""

    args: tuple[Any, ...] = ()
    kwargs: dict[str, Any] = field(default_factory=dict)

    @classmethod
    def of(cls, inputs: Any) -> Arguments:
        if isinstance(inputs, Arguments):
            return inputs
        if isinstance(inputs, dict | UserDict):  # A tokenizer's output is a UserDict.
            return cls((), dict(inputs))
        return cls(tuple(inputs) if isinstance(inputs, tuple) else (inputs,))

    def items(self) -> list[tuple[str | None, Any]]:
        return [*((None, value) for value in self.args), *self.kwargs.items()]

    def map(self, change: Callable[[Any], Any]) -> Arguments:
        return Arguments(map_leaves(self.args, change), map_leaves(self.kwargs, change))

    def map_once(self, change: Callable[[Any], torch.Tensor]) -> Arguments:
        """Changes each tensor once, so that one that is passed twice stays one."""
        made: dict[Hashable, torch.Tensor] = {}

        def changed(leaf: Any) -> torch.Tensor:
            if (key := identity(leaf)) not in made:
                made[key] = change(leaf)
            return made[key]

        return self.map(changed)

    def leaves(self) -> list[Any]:
        return leaves_of((self.args, self.kwargs))

    def count_elements(self) -> int:
        return sum(math.prod(leaf.shape) for leaf in self.leaves())


def map_leaves(value: Any, change: Callable[[Any], Any]) -> Any:
    if isinstance(value, LEAVES):
        return change(value)
    if (parts := parts_of(value)) is None:
        return value
    return with_parts(value, {key: map_leaves(part, change) for key, part in parts.items()})


def leaves_of(value: Any) -> list[Any]:
    if isinstance(value, LEAVES):
        return [value]
    return [leaf for part in (parts_of(value) or {}).values() for leaf in leaves_of(part)]


def make_arguments(
    plan: Arguments,
    device: torch.device,
    floating: torch.dtype | None,
    generator: torch.Generator,
    own_stay: bool = False,
) -> Arguments:
    """Makes a plan's tensors. `floating` is None where the user's own keep their dtypes.

    With `own_stay` those also keep their devices.
    """

    def make(leaf: Leaf) -> torch.Tensor:
        if isinstance(leaf, Synthetic):
            return leaf.make(device, floating or torch.float32, generator)
        if isinstance(leaf, Stretched):
            fill = FILLS[REPEAT if device.type == "meta" else leaf.fill]
            return fill(make(leaf.example), leaf.shape)
        tensor = leaf.tensor.detach() if isinstance(leaf, Stored) else leaf
        if device.type == "meta":  # A forked trial must not touch a GPU.
            return torch.empty(tensor.shape, dtype=leaf_dtype(leaf, floating), device=device)
        if isinstance(leaf, Stored):
            return tensor.to(leaf_dtype(leaf, floating), copy=True).to(device)
        # The user's own tensor where it can be, since its strides are part of the workload.
        return tensor.to(tensor.device if own_stay else device, leaf_dtype(leaf, floating))

    return plan.map_once(make)


def leaf_dtype(leaf: Stored | torch.Tensor, floating: torch.dtype | None) -> torch.dtype:
    if isinstance(leaf, Stored):
        return leaf.dtype or leaf_dtype(leaf.tensor, floating)
    return floating if floating and leaf.is_floating_point() else leaf.dtype


def dtype_name(dtype: torch.dtype) -> str:
    return str(dtype).removeprefix("torch.")
