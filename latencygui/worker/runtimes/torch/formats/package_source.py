"""Reads what an AOTInductor package takes from the C++ that it carries, and holds calls to that."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import torch

from latencygui.records.errors import Failure
from latencygui.worker.runtimes.torch.inputs.arguments import Synthetic, dtype_name

LAYOUTS = {4: torch.channels_last, 5: torch.channels_last_3d}
OPEN_SIDE = 128  # for an open dimension that is not the first


@dataclass(frozen=True)
class Size:
    least: int
    most: float
    symbol: str = ""  # Open sizes with one symbol must be equal.

    def __str__(self) -> str:
        if self.most == math.inf:
            return f"{self.least} or more"
        return str(self.least) if self.least == self.most else f"{self.least} to {self.most}"


@dataclass(frozen=True)
class PackageInput:
    number: int  # It counts the arguments that are constants too, from some start.
    dtype: torch.dtype
    sizes: tuple[Size, ...]
    strides: dict[int, int]  # those that are fixed, by their axes

    @property
    def layout(self) -> torch.memory_format:
        has_channels_last = self.strides.get(1) == 1 and self.sizes[1].most > 1
        layout = LAYOUTS.get(len(self.sizes)) if has_channels_last else None
        return layout or torch.contiguous_format

    def __str__(self) -> str:
        layout = "" if self.layout == torch.contiguous_format else f", {self.layout}"
        text = f"[{', '.join(map(str, self.sizes))}] of {dtype_name(self.dtype)}{layout}"
        return text.replace("torch.", "")

    def usual(self, name: str, floating: torch.dtype) -> Synthetic:
        shape = (
            int(min(max(size.least, OPEN_SIDE if axis else 1), size.most))
            for axis, size in enumerate(self.sizes)
        )
        fill: Any = "ones" if "mask" in name.lower() else "normal"
        dtype = None if self.dtype == floating else self.dtype
        # Only 0 is sure to be a valid index.
        return Synthetic(tuple(shape), dtype, fill, below=1, layout=self.layout)

    def takes(self, tensor: torch.Tensor, symbols: dict[str, int]) -> bool:
        if tensor.dtype != self.dtype or tensor.ndim != len(self.sizes):
            return False
        for axis, (size, found) in enumerate(zip(self.sizes, tensor.shape, strict=True)):
            stride = tensor.stride(axis)
            if not size.least <= found <= size.most:
                return False
            if size.symbol and symbols.setdefault(size.symbol, found) != found:
                return False
            if found > 1 and self.strides.get(axis, stride) != stride:
                return False
        return True


def read_inputs(source: str) -> list[PackageInput] | None:
    """Reads the checks that torch generates and leaves off. None means that it has none."""
    names = re.findall(r'inputs_info_\[\d+\]\.name = "(\w+)"', source)
    dtypes = dict(re.findall(r"(\w+)_expected_dtype = aoti_torch_dtype_(\w+)\(\)", source))
    if not all(isinstance(getattr(torch, dtypes.get(n, ""), None), torch.dtype) for n in names):
        return None
    inputs = [_read_input(source, name, getattr(torch, dtypes[name])) for name in names]
    return inputs if "__check_inputs_outputs" in source else None


def _read_input(source: str, name: str, dtype: torch.dtype) -> PackageInput:
    def fixed(what: str) -> dict[int, int]:
        found = re.findall(rf"if \((\d+) != {name}_{what}\[(\d+)\]\)", source)
        return {int(axis): int(value) for value, axis in found}

    def bounds(sign: str) -> dict[int, int]:
        found = re.findall(rf"if \({name}_size\[(\d+)\] {sign} (\d+)\)", source)
        return {int(axis): int(value) for axis, value in found}

    sizes, strides, lows, highs = fixed("size"), fixed("stride"), bounds("<"), bounds(">")
    defined = re.findall(rf"int64_t (\w+) = {name}_size\[(\d+)\];", source)
    symbols = {int(axis): symbol for symbol, axis in defined}
    if asserted := re.search(rf"assert_size_stride\({name}, \{{(.*?)\}}", source):
        symbols = dict(enumerate(asserted[1].split(", "))) | symbols

    def size(axis: int) -> Size:
        if axis in sizes:
            return Size(sizes[axis], sizes[axis])
        # torch traces an open size as 2 or more, and its programs then take 1 too.
        least = low if (low := lows.get(axis, 1)) > 2 else 1
        return Size(least, highs.get(axis, math.inf), symbols.get(axis, ""))

    rank = 1 + max([-1, *sizes, *strides, *lows, *highs, *symbols])
    number = int(found[0]) if (found := re.search(r"\d+", name)) else 0
    return PackageInput(number, dtype, tuple(map(size, range(rank))), strides)


def count_parameters(source: str) -> int:
    shapes = re.findall(r"constants_info_\[\d+\]\.shape = \{([\d, ]*)\}", source)
    return sum(math.prod(map(int, re.findall(r"\d+", shape))) for shape in shapes)


class CheckedLoader:
    """Stands in for a package's loader, whose code would read past an input of another shape."""

    def __init__(
        self, loader: Any, inputs: Sequence[PackageInput], device: str, about: str
    ) -> None:
        self._loader, self._inputs, self._device, self._about = loader, inputs, device, about
        self._passed: set[tuple[object, ...]] = set()
        self.get_call_spec = loader.get_call_spec

    def boxed_run(self, tensors: list[torch.Tensor]) -> Any:
        return self._loader.boxed_run(self._checked(tensors))

    def run(self, tensors: list[torch.Tensor]) -> Any:  # An older torch calls this one.
        return self._loader.run(self._checked(tensors))

    def _checked(self, tensors: list[torch.Tensor]) -> list[torch.Tensor]:
        key = tuple([(each.shape, each.stride(), each.dtype, each.device) for each in tensors])
        if key not in self._passed:
            symbols: dict[str, int] = {}
            if len(tensors) != len(self._inputs) or not all(
                wanted.takes(each, symbols) and each.device.type == self._device
                for wanted, each in zip(self._inputs, tensors, strict=True)
            ):
                given = (f"{list(each.shape)} of {dtype_name(each.dtype)}" for each in tensors)
                text = f"The package was not built for {'; '.join(given) or 'no input'}."
                raise Failure("needs-input", f"{text} {self._about}")
            self._passed.add(key)
        return tensors
