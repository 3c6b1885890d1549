"""Tells a file's format from its content, and refuses what cannot be a model."""

import contextlib
import os
import stat
import zipfile
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO, Literal

from latencygui.records.errors import Failure

Format = Literal["zip", "legacy", "tar", "pickle", "safetensors", "torchscript", "export"]

MAX_MEMBERS = 1_000_000
MAX_DESCRIPTION_BYTES = 256 * 2**20  # the pickle or JSON that describes the tensors
MAX_INFLATION = 100  # torch.save does not compress, and real weights shrink by a tenth
_ANY_INFLATION_BYTES = 256 * 2**20

_LEGACY_MAGIC = bytes.fromhex("8a0a6cfc9c46f9206aa85019")
_AGAIN = "Download, copy or save it again."
_UNPACK = "Unpack it, and open the checkpoint inside."
_OTHER_TOOL = "Open the PyTorch checkpoint that it was made from."
_FOREIGN = (
    (b"version https://git-lfs", "a Git LFS pointer, not the weights", "Run `git lfs pull`."),
    (b"\x89HDF", "an HDF5 (Keras) file, not a PyTorch one", "Convert the model to PyTorch."),
    (b"GGUF", "a GGUF file, not a PyTorch one", _OTHER_TOOL),
    (b"\x93NUMPY", "a NumPy array, not a model", "Give it as an input, with --input."),
    (b"\x1f\x8b", "a gzip archive", _UNPACK),
    (b"\xfd7zXZ", "an xz archive", _UNPACK),
    (b"BZh", "a bzip2 archive", _UNPACK),
    (b"7z\xbc\xaf", "a 7-Zip archive", _UNPACK),
    (b"Rar!", "a RAR archive", _UNPACK),
    (b"\x28\xb5\x2f\xfd", "a Zstandard archive", _UNPACK),
    (b"\x89PNG", "an image, not a model", "Give it as an input, with --input."),
    (b"\xff\xd8\xff", "an image, not a model", "Give it as an input, with --input."),
)


def refusal(path: Path, cause: str, cure: str, detail: str = "") -> Failure:
    return Failure("unreadable", f"{path.name} {cause}. {cure}", detail)


def truncated(path: Path, detail: str = "") -> Failure:
    return refusal(path, "is truncated or damaged: it ends too early", _AGAIN, detail)


@contextlib.contextmanager
def opened(path: Path) -> Iterator[BinaryIO]:
    """Refuses the result if the file is written to meanwhile, as `last.pt` is in training."""
    try:
        if not stat.S_ISREG(path.stat().st_mode):  # opening a pipe would wait for ever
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


def sniff(path: Path, file: BinaryIO) -> Format:
    file.seek(0)
    head = file.read(512)
    size = file.seek(0, os.SEEK_END)
    file.seek(0)
    if not head:
        raise refusal(path, "is an empty file (0 bytes)", _AGAIN)
    if head.startswith(b"PK\x03\x04"):
        return _sniff_zip(path, file)
    header_size = int.from_bytes(head[:8], "little")
    if head[8:9] == b"{" and header_size <= MAX_DESCRIPTION_BYTES:
        if 8 + header_size > size:
            raise truncated(path)
        check_unpacked_size(path, size)
        return "safetensors"
    if head[0] == 0x80 and head[1:2] in (b"\x02", b"\x03", b"\x04", b"\x05"):
        check_unpacked_size(path, size)
        return "legacy" if _LEGACY_MAGIC in head[:24] else "pickle"
    if head[257:262] == b"ustar":
        if head.startswith((b"sys_info", b"././@PaxHeader")) and b"sys_info" in file.read(2048):
            return "tar"
        raise refusal(path, "is a tar archive", _UNPACK)
    raise _not_a_model(path, head)


def _not_a_model(path: Path, head: bytes) -> Failure:
    for magic, what, cure in _FOREIGN:
        if head.startswith(magic):
            return refusal(path, f"is {what}", cure)
    text = head.removeprefix(b"\xef\xbb\xbf").lstrip().lower()
    if text.startswith(b"<") and any(tag in text for tag in (b"<!doctype", b"<html", b"<?xml")):
        cure = "The download link led to a page: follow it in a browser and save the file itself."
        return refusal(path, "is a saved web page (HTML), not a checkpoint", cure)
    # A protobuf that starts with its IR version, then a producer, a graph or an operator set.
    if len(head) > 3 and head[0] == 8 and head[1] < 32 and head[2] in b"\x12\x1a\x22\x28\x3a\x42":
        return refusal(path, "is an ONNX model, which PyTorch cannot run", _OTHER_TOOL)
    if head[4:8] == b"TFL3":
        return refusal(path, "is a TensorFlow Lite model, not a PyTorch one", _OTHER_TOOL)
    if not head.strip(b"\0"):
        return refusal(path, "starts with zeros only, like an unfinished download", _AGAIN)
    return refusal(
        path,
        "is not a PyTorch checkpoint",
        "Open a file written by torch.save, torch.jit.save, torch.export.save or safetensors.",
    )


def _sniff_zip(path: Path, file: BinaryIO) -> Format:
    top = [member.filename for member in _members(path, file)]
    names = [name.partition("/")[2].lower() for name in top]
    is_compiled = any(name.startswith("data/aotinductor/") for name in names)
    if is_compiled and not any(name.startswith("models/") for name in names):
        cure = "Open the program that torch.export.save wrote before it was compiled."
        raise refusal(path, "is a compiled AOTInductor package", cure)
    if "archive_format" in names or "serialized_exported_program.json" in top:
        return "export"
    if "constants.pkl" in names:
        return "torchscript"
    if "data.pkl" in names:
        return "zip"
    if all(name.endswith(".npy") for name in top):
        raise refusal(path, "is a NumPy archive, not a PyTorch checkpoint", _OTHER_TOOL)
    raise refusal(path, "is a zip archive, but not one that PyTorch wrote", _UNPACK)


def _members(path: Path, file: BinaryIO) -> list[zipfile.ZipInfo]:
    try:
        with zipfile.ZipFile(file) as archive:
            members = archive.infolist()
    except Exception as error:  # zipfile raises many kinds for a damaged directory
        raise truncated(path, repr(error)) from error
    if len(members) > MAX_MEMBERS:
        raise refusal(path, f"has more than {MAX_MEMBERS:,} parts", "Save only the weights.")
    unpacked, packed = sum(member.file_size for member in members), file.seek(0, os.SEEK_END)
    file.seek(0)
    if unpacked > max(_ANY_INFLATION_BYTES, MAX_INFLATION * packed):
        cause = (
            f"would unpack to {unpacked:,} bytes, over the limit of {MAX_INFLATION} times its size"
        )
        raise refusal(path, cause, "Save it again with torch.save, which does not compress.")
    if any(
        m.filename.endswith("/data.pkl") and m.file_size > MAX_DESCRIPTION_BYTES for m in members
    ):
        cause = f"holds over {MAX_DESCRIPTION_BYTES // 2**20} MiB of Python objects, the limit"
        raise refusal(path, cause, "Save only the weights.")
    check_unpacked_size(path, unpacked)
    return members


def check_archive(path: Path) -> None:
    """Applies the size limits to a file that may be a zip archive."""
    if zipfile.is_zipfile(path):
        with opened(path) as file:
            _members(path, file)


def check_unpacked_size(path: Path, size: int) -> None:
    try:
        memory = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
    except (AttributeError, ValueError):  # Windows
        memory = 2**40
    if size > memory:
        cause = (
            f"needs {size / 2**30:,.1f} GiB, over the limit of {memory / 2**30:.1f} GiB of memory"
        )
        raise refusal(path, cause, "Use a machine with more memory, or a smaller model.")


def damaged_member(path: Path) -> str | None:
    """The first part of a zip archive that fails its checksum, which torch does not look at."""
    with zipfile.ZipFile(path) as archive:
        for member in archive.infolist():
            if member.CRC == 0:  # saved without checksums
                continue
            try:
                with archive.open(member) as part:
                    while part.read(2**20):
                        pass
            except (zipfile.BadZipFile, zlib.error, EOFError):
                return member.filename
    return None
