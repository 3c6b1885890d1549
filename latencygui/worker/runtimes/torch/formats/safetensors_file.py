"""Reads a safetensors file into memory of its own.

The safetensors package maps the file instead, and saving over a mapped file changes the weights
or kills the process.
"""

import json
import math
import os
from types import ModuleType
from typing import Any

import torch

from latencygui.worker.runtimes.torch.failures import GET_AGAIN, refusal, truncated
from latencygui.worker.runtimes.torch.formats.files import Content, WeightsReader
from latencygui.worker.runtimes.torch.load_steps import Steps

# These are torch's names for safetensors' dtypes. An older torch lacks the newest.
_DTYPES = {
    "F64": "float64",
    "F32": "float32",
    "F16": "float16",
    "BF16": "bfloat16",
    "F8_E4M3": "float8_e4m3fn",
    "F8_E4M3FNUZ": "float8_e4m3fnuz",
    "F8_E5M2": "float8_e5m2",
    "F8_E5M2FNUZ": "float8_e5m2fnuz",
    "F8_E8M0": "float8_e8m0fnu",
    "F4": "float4_e2m1fn_x2",
    "C64": "complex64",
    "BOOL": "bool",
    **{f"I{bits}": f"int{bits}" for bits in (8, 16, 32, 64)},
    **{f"U{bits}": f"uint{bits}" for bits in (8, 16, 32, 64)},
}

Layout = dict[str, tuple[torch.dtype, list[int], int]]  # each tensor's dtype, shape and offset


class SafetensorsReader(WeightsReader):
    def read(self, source: ModuleType | None = None, exactly: bool = False) -> Content:
        layout, metadata = self._read_header()
        state = {}
        for key, (dtype, shape, offset) in layout.items():
            state[key] = tensor = torch.empty(shape, dtype=dtype, device="cpu")
            if tensor.numel():
                self.file.seek(offset)
                memory = tensor.view(-1).view(torch.uint8).numpy()
                if self.file.readinto(memory) != tensor.nbytes:  # type: ignore[attr-defined]
                    raise truncated(self.path)
        code = "import safetensors.torch\n"
        code += f"checkpoint = safetensors.torch.load_file({str(self.path)!r})\n"
        steps = Steps(read=code, formats=frozenset([self.format]))
        return Content(state, code, steps, settings=metadata)

    def _read_header(self) -> tuple[Layout, Any]:
        """Returns the layout, checked against the file's size, and the metadata."""
        size = self.file.seek(0, os.SEEK_END)
        self.file.seek(0)
        start = 8 + int.from_bytes(self.file.read(8), "little")
        layout: Layout = {}
        covered = 0
        try:
            header = json.loads(self.file.read(start - 8))
            metadata = header.pop("__metadata__", None)
            for key, entry in sorted(header.items(), key=lambda item: item[1]["data_offsets"]):
                dtype = self._dtype(entry["dtype"])
                shape, (begin, end) = entry["shape"], entry["data_offsets"]
                if not all(type(n) is int and 0 <= n < 2**62 for n in (*shape, begin, end)):
                    raise ValueError(f"{key} has an impossible size")
                if entry["dtype"] == "F4":  # The header counts values, and torch counts pairs.
                    shape = [*shape[:-1], shape[-1] // 2]
                if begin < covered or end - begin != math.prod(shape) * dtype.itemsize:
                    raise ValueError(f"the shape of {key} does not match its bytes")
                layout[key], covered = (dtype, shape, start + begin), end
        except (ValueError, LookupError, TypeError, AttributeError, RecursionError) as error:
            cause = f"has a damaged safetensors header ({error!r:.200})"
            raise refusal(self.path, cause, GET_AGAIN) from error
        if start + covered > size:
            raise truncated(self.path)
        return layout, metadata

    def _dtype(self, name: str) -> torch.dtype:
        if dtype := getattr(torch, _DTYPES.get(name, ""), None):
            return dtype  # type: ignore[no-any-return]
        cause = f"holds tensors of dtype {name:.20}, which torch {torch.__version__} does not have"
        cure = "Use a torch that has it, or save the weights in another dtype."
        raise refusal(self.path, cause, cure)
