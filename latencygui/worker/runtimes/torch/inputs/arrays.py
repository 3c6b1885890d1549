"""Reads the inputs that are NumPy's files or pictures."""

import math
import zipfile
from pathlib import Path
from typing import Any

import numpy as np
import torch

from latencygui.records.errors import Failure
from latencygui.records.inputs import MAX_ELEMENTS
from latencygui.worker.runtimes.torch.formats.files import check_archive
from latencygui.worker.runtimes.torch.inputs.arguments import Stored, Synthetic

_NUMPY = "__import__('numpy')"


def check_size(elements: int) -> None:
    if elements > MAX_ELEMENTS:
        raise Failure(
            "usage",
            f"The inputs have {elements:,} elements in all, and the limit is {MAX_ELEMENTS:,}. "
            "Give smaller or fewer inputs.",
        )


def read_array(path: Path, dtype: torch.dtype | None) -> Stored:
    mapped = np.load(path, mmap_mode="r", allow_pickle=False)
    check_size(mapped.size)
    code = f"torch.from_numpy({_NUMPY}.load({str(path)!r}))"
    return Stored(torch.from_numpy(np.array(mapped)), code, dtype)


def read_archive(path: Path, dtype: torch.dtype | None) -> dict[str, Stored]:
    """Reads the arrays of a .npz, by their names."""
    check_archive(path)
    with zipfile.ZipFile(path) as archive:
        check_size(sum(_count_elements(archive, name) for name in archive.namelist()))
    code = f"{_NUMPY}.load({str(path)!r})"
    with np.load(path, allow_pickle=False) as arrays:
        if not arrays.files:
            raise ValueError("it holds no array")
        return {
            name: Stored(torch.from_numpy(array), f"torch.from_numpy({code}[{name!r}])", dtype)
            for name, array in arrays.items()
        }


def _count_elements(archive: zipfile.ZipFile, name: str) -> int:
    with archive.open(name) as member:
        is_first = np.lib.format.read_magic(member) == (1, 0)
        formats: Any = np.lib.format
        read = formats.read_array_header_1_0 if is_first else formats.read_array_header_2_0
        return math.prod(read(member)[0])


def read_image(path: Path, like: Synthetic | None, dtype: torch.dtype | None) -> Stored:
    """Reads an image into [0, 1] at its own size, as resizing would time something else."""
    from PIL import Image

    mode = "L" if like is not None and like.shape[1:2] == (1,) else "RGB"
    code = f"__import__('PIL.Image').Image.open({str(path)!r})"
    with Image.open(path) as image:
        check_size(3 * image.width * image.height)
        if image.mode.startswith("I;16"):  # Converting would clip these at 255.
            code = f"({_NUMPY}.array({code}) >> 8).astype('uint8')"
            pixels = (np.array(image) >> 8).astype("uint8")
        else:
            code, pixels = (
                f"{_NUMPY}.array({code}.convert({mode!r}))",
                np.array(image.convert(mode)),
            )
    stored = Stored(torch.from_numpy(pixels), f"torch.from_numpy({code})", dtype)
    return as_picture(stored, 1 if mode == "L" else 3)


def is_picture(value: Any, like: Synthetic | None) -> bool:
    """Tells whether bytes lie as a picture's do, for a model that takes channels first."""
    if not isinstance(value, Stored) or value.tensor.dtype != torch.uint8:
        return False
    if like is None or like.is_integer or len(like.shape) != 4 or like.shape[1] not in (1, 3):
        return False
    shape = value.shape
    has_channels_last = len(shape) in (3, 4) and shape[-1] in (1, 3, 4) and shape[-3] > 4
    return len(shape) == 2 or has_channels_last


def as_picture(pixels: Stored, channels: int) -> Stored:
    """Turns the bytes of HxW, HxWxC or NxHxWxC into NxCxHxW in [0, 1], or bytes if asked for."""
    steps = {2: "[None, :, :, None]", 3: "[None]", 4: ""}[len(pixels.shape)]
    steps += ".permute(0, 3, 1, 2)"
    own = pixels.shape[-1] if len(pixels.shape) > 2 else 1
    if own == 1 and channels == 3:
        steps += ".expand(-1, 3, -1, -1)"
    elif own != channels:
        steps += "[:, :3]" if channels == 3 else "[:, :3].float().mean(1, keepdim=True)"
    steps += ".contiguous()"
    steps += ".div(255)" if pixels.dtype is None or pixels.dtype.is_floating_point else ""
    tensor = eval(f"pixels{steps}", {"pixels": pixels.tensor})  # We wrote this code.
    return Stored(tensor, pixels.code + steps, pixels.dtype)
