"""safetensors files, and weights that are split over several files.

Tensors are read into their own memory. The safetensors package maps the file instead, and
saving over a mapped file changes the weights or kills the process.
"""

import json
import math
import os
import re
from dataclasses import replace
from pathlib import Path
from typing import Any, BinaryIO

import torch

from latencygui.records.model import ModelRequest
from latencygui.worker.runtimes.torch.failures import listed
from latencygui.worker.runtimes.torch.formats.detect_format import (
    MAX_DESCRIPTION_BYTES,
    check_unpacked_size,
    opened,
    refusal,
    sniff,
    truncated,
)
from latencygui.worker.runtimes.torch.formats.unpickling import Content, PickleFile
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
INDEX_PATTERNS = ("*.index.json", "*.index.*.json")  # The second is a variant's, such as fp16.
_SHARD = re.compile(r"(.*-)([0-9]{3,6})(-of-([0-9]{3,6})\..+)")

Layout = dict[str, tuple[torch.dtype, list[int], int]]


def _read_header(path: Path, file: BinaryIO) -> tuple[Layout, Any]:
    """Read each tensor's dtype, shape and place, checked against the file, and the metadata."""
    size = file.seek(0, os.SEEK_END)
    file.seek(0)
    start = 8 + int.from_bytes(file.read(8), "little")
    layout: Layout = {}
    covered = 0
    try:
        header = json.loads(file.read(start - 8))
        metadata = header.pop("__metadata__", None)
        for key, entry in sorted(header.items(), key=lambda item: item[1]["data_offsets"]):
            dtype = _dtype(path, entry["dtype"])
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
        raise refusal(path, cause, "Download, copy or save it again.") from error
    if start + covered > size:
        raise truncated(path)
    return layout, metadata


def _dtype(path: Path, name: str) -> torch.dtype:
    if dtype := getattr(torch, _DTYPES.get(name, ""), None):
        return dtype  # type: ignore[no-any-return]
    cause = f"holds tensors of dtype {name:.20}, which torch {torch.__version__} does not have"
    raise refusal(path, cause, "Use a torch that has it, or save the weights in another dtype.")


def _read_safetensors(path: Path, file: BinaryIO, layout: Layout) -> dict[str, torch.Tensor]:
    state = {}
    for key, (dtype, shape, offset) in layout.items():
        state[key] = tensor = torch.empty(shape, dtype=dtype, device="cpu")
        if tensor.numel():
            file.seek(offset)
            if file.readinto(tensor.view(-1).view(torch.uint8).numpy()) != tensor.nbytes:  # type: ignore[attr-defined]
                raise truncated(path)
    return state


def read_shards(shards: list[Path], request: ModelRequest) -> Content:
    if len(shards) == 1:
        return _read_shard(shards[0], request)
    check_unpacked_size(shards[0], sum(shard.stat().st_size for shard in shards))
    whole = Content({}, "all_shards = {}\n", Steps(read="all_shards = {}\n"))
    for shard in shards:
        part = _read_shard(shard, request)
        if not isinstance(part.value, dict):
            raise refusal(shard, "is a shard that holds no state_dict", "Download it again.")
        whole.value.update(part.value)
        whole.code += f"{part.code}all_shards.update(checkpoint)\n"
        whole.steps = Steps(
            part.steps.imports,
            f"{whole.steps.read}{part.steps.read}all_shards.update(checkpoint)\n",
            formats=whole.steps.formats | part.steps.formats,
            unrestricted=whole.steps.unrestricted + part.steps.unrestricted,
        )
    whole.code += "checkpoint = all_shards\n"
    whole.steps = replace(whole.steps, read=f"{whole.steps.read}checkpoint = all_shards\n")
    return whole


def _read_shard(path: Path, request: ModelRequest) -> Content:
    with opened(path) as file:
        format = sniff(path, file)
        if format in ("torchscript", "export"):
            raise refusal(path, "is a program, not a state_dict", "Move it to a folder of its own.")
        if format != "safetensors":
            return PickleFile(path, file, format, request).read()
        code = "import safetensors.torch\n"
        code += f"checkpoint = safetensors.torch.load_file({str(path)!r})\n"
        steps = Steps(read=code, formats=frozenset([format]))
        layout, metadata = _read_header(path, file)
        return Content(_read_safetensors(path, file, layout), code, steps, settings=metadata)


def read_json(path: Path) -> dict[str, Any]:
    """Empty if the file is absent or is no JSON object."""
    try:
        is_usable = path.is_file() and path.stat().st_size <= MAX_DESCRIPTION_BYTES
        content = json.loads(path.read_bytes()) if is_usable else None
    except (OSError, ValueError, RecursionError):
        return {}
    return content if isinstance(content, dict) else {}


def indexes_in(folder: Path) -> list[Path]:
    return [index for pattern in INDEX_PATTERNS for index in sorted(folder.glob(pattern))]


def indexed_files(index: Path) -> list[str]:
    places = read_json(index).get("weight_map")
    return sorted(set(map(str, places.values()))) if isinstance(places, dict) else []


def shards_of(path: Path) -> list[Path]:
    """All the files that hold the weights, given one of them or their index."""
    names = [path.name]
    if numbered := _SHARD.fullmatch(path.name):
        before, number, after, count = numbered.groups()
        is_from_zero = path.with_name(f"{before}{0:0{len(number)}}{after}").exists()
        numbers = range(0 if is_from_zero else 1, int(count) + 1)
        names = [f"{before}{n:0{len(number)}}{after}" for n in numbers] or names
    is_index = any(map(path.match, INDEX_PATTERNS))
    for index in [path] if is_index else indexes_in(path.parent):
        files = indexed_files(index)
        if files and (is_index or path.name in files):
            names = files
    if any(Path(name).name != name for name in names):
        raise refusal(path, "has an index that points outside its folder", "Download it again.")
    shards = [path.with_name(name) for name in names]
    absent = [shard.name for shard in shards if not shard.exists()]
    if absent and shards != [path]:
        cause = f"is part of a set of {len(shards)}, with a missing shard: {listed(absent)}"
        raise refusal(path, cause, "Put every shard in the same folder.")
    with opened(shards[0]):  # names the cause if even that one cannot be read
        return shards
