"""Opens a checkpoint file for the reader of any format, and refuses what cannot be one."""

import contextlib
import os
import stat
import zipfile
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from types import ModuleType
from typing import Any, BinaryIO

from latencygui.records.errors import Failure
from latencygui.records.model import ModelRequest
from latencygui.worker.runtimes.torch.failures import GET_AGAIN, refusal, truncated
from latencygui.worker.runtimes.torch.load_steps import Steps

MAX_MEMBERS = 1_000_000
MAX_DESCRIPTION_BYTES = 256 * 2**20  # This limits a pickle or a JSON header.
MAX_INFLATION = 100  # torch.save does not compress, and real weights shrink by a tenth.
_ANY_INFLATION_BYTES = 256 * 2**20

PICKLE_STARTS = (b"\x80\x02", b"\x80\x03", b"\x80\x04", b"\x80\x05")
UNPACK = "Unpack it, and open the checkpoint inside."
OPEN_ORIGINAL = "Open the PyTorch checkpoint that it was made from."
_FOREIGN_FILES = (
    (b"version https://git-lfs", "a Git LFS pointer, not the weights", "Run `git lfs pull`."),
    (b"\x89HDF", "an HDF5 (Keras) file, not a PyTorch one", "Convert the model to PyTorch."),
    (b"GGUF", "a GGUF file, not a PyTorch one", OPEN_ORIGINAL),
    (b"\x93NUMPY", "a NumPy array, not a model", "Give it as an input, with --input."),
    (b"\x1f\x8b", "a gzip archive", UNPACK),
    (b"\xfd7zXZ", "an xz archive", UNPACK),
    (b"BZh", "a bzip2 archive", UNPACK),
    (b"7z\xbc\xaf", "a 7-Zip archive", UNPACK),
    (b"Rar!", "a RAR archive", UNPACK),
    (b"\x28\xb5\x2f\xfd", "a Zstandard archive", UNPACK),
    (b"\x89PNG", "an image, not a model", "Give it as an input, with --input."),
    (b"\xff\xd8\xff", "an image, not a model", "Give it as an input, with --input."),
)


@dataclass(frozen=True)
class Content:
    """Holds what was read from a file of weights, and code that reads the same."""

    value: Any
    code: str  # defines `checkpoint`
    steps: Steps
    is_exact: bool = True  # whether a module inside can be run as it came out
    settings: Any = None  # This is the metadata that a safetensors file has beside its tensors.


class WeightsReader:
    """Reads an open file of weights. Each such format has a subclass."""

    names: Sequence[str] = ()  # the classes and functions that it uses, beyond torch's safe ones

    def __init__(self, path: Path, file: BinaryIO, format: str, request: ModelRequest) -> None:
        self.path, self.file, self.format, self.request = path, file, format, request

    def read(self, source: ModuleType | None = None, exactly: bool = False) -> Content:
        """Reads with the classes of the user's file, `source`. `exactly` rules out stand-ins."""
        raise NotImplementedError


@contextlib.contextmanager
def opened(path: Path) -> Iterator[BinaryIO]:
    """Opens a file, and fails if it is written to meanwhile, as `last.pt` is in training."""
    try:
        if not stat.S_ISREG(path.stat().st_mode):  # Opening a pipe would wait for ever.
            raise refusal(path, "is not a regular file", "Choose a checkpoint file.")
        file = path.open("rb")
    except FileNotFoundError as error:
        raise Failure("unreadable", f"{path} does not exist. Check the path.") from error
    except PermissionError as error:
        cure = "Ask its owner for access, or change its permissions."
        raise refusal(path, "cannot be read: permission denied", cure) from error
    except (OSError, ValueError) as error:
        raise refusal(path, f"cannot be read: {error}", "Check the path.") from error
    with file:
        before = os.fstat(file.fileno())
        try:
            yield file
        finally:
            after = os.fstat(file.fileno())
            if (before.st_size, before.st_mtime_ns) != (after.st_size, after.st_mtime_ns):
                cure = "Open it again once it has been saved."
                raise refusal(path, "changed while it was being read", cure)


def starts_like_onnx(head: bytes) -> bool:
    """Looks for an IR version, and then a producer, a graph or an operator set."""
    return (
        len(head) > 2
        and head[0] == 8
        and head[1] < 32
        and head[2] in b"\x12\x1a\x22\x28\x32\x3a\x42"
    )


def not_a_checkpoint(path: Path, head: bytes) -> Failure:
    """Says what a file is instead, by its first bytes."""
    if not head:
        return refusal(path, "is an empty file (0 bytes)", GET_AGAIN)
    for magic, what, cure in _FOREIGN_FILES:
        if head.startswith(magic):
            return refusal(path, f"is {what}", cure)
    text = head.removeprefix(b"\xef\xbb\xbf").lstrip().lower()
    if text.startswith(b"<") and any(tag in text for tag in (b"<!doctype", b"<html", b"<?xml")):
        cure = "The download link led to a page: follow it in a browser and save the file itself."
        return refusal(path, "is a saved web page (HTML), not a checkpoint", cure)
    if starts_like_onnx(head):
        return refusal(path, "is an ONNX model, which PyTorch cannot run", OPEN_ORIGINAL)
    if head[4:8] == b"ORTM":
        return refusal(path, "is in ONNX Runtime's own format", "Open the .onnx that it came from.")
    if path.name.lower().endswith((".onnx.data", ".onnx_data")):
        return refusal(path, "holds only an ONNX model's weights", "Open the .onnx beside it.")
    if head[4:8] == b"TFL3":
        return refusal(path, "is a TensorFlow Lite model, not a PyTorch one", OPEN_ORIGINAL)
    if not head.strip(b"\0"):
        return refusal(path, "starts with zeros only, like an unfinished download", GET_AGAIN)
    if path.suffix.lower() == ".onnx":
        return refusal(path, "is cut off or damaged, or no ONNX model", GET_AGAIN)
    return refusal(
        path,
        "is not a PyTorch checkpoint",
        "Open a file written by torch.save, torch.jit.save, torch.export.save or safetensors.",
    )


def checked_member_names(path: Path, file: BinaryIO) -> list[str]:
    """Lists the members of a zip archive that keeps within the size limits."""
    try:
        with zipfile.ZipFile(file) as archive:
            members = archive.infolist()
    except Exception as error:  # zipfile raises many kinds for a damaged directory.
        raise truncated(path, repr(error)) from error
    if len(members) > MAX_MEMBERS:
        raise refusal(path, f"has more than {MAX_MEMBERS:,} parts", "Save only the weights.")
    unpacked, packed = sum(member.file_size for member in members), file.seek(0, os.SEEK_END)
    file.seek(0)
    if unpacked > max(_ANY_INFLATION_BYTES, MAX_INFLATION * packed):
        limit = f"the limit of {MAX_INFLATION} times its size"
        cure = "Save it again with torch.save, which does not compress."
        raise refusal(path, f"would unpack to {unpacked:,} bytes, over {limit}", cure)
    pickles = (member for member in members if member.filename.endswith("/data.pkl"))
    if any(member.file_size > MAX_DESCRIPTION_BYTES for member in pickles):
        cause = f"holds over {MAX_DESCRIPTION_BYTES // 2**20} MiB of Python objects, the limit"
        raise refusal(path, cause, "Save only the weights.")
    check_fits_memory(path, unpacked)
    return [member.filename for member in members]


def check_archive(path: Path) -> None:
    """Applies the size limits to a file that may be a zip archive."""
    if zipfile.is_zipfile(path):
        with opened(path) as file:
            checked_member_names(path, file)


def check_fits_memory(path: Path, size: int) -> None:
    try:
        memory = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
    except (AttributeError, ValueError):  # Windows
        memory = 2**40
    if size > memory:
        limit = f"the limit of {memory / 2**30:.1f} GiB of memory"
        cure = "Use a machine with more memory, or a smaller model."
        raise refusal(path, f"needs {size / 2**30:,.1f} GiB, over {limit}", cure)
