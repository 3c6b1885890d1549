"""Tells a file's format from its content, and lists the reader for each format."""

import os
from pathlib import Path
from typing import BinaryIO

from latencygui.records.model import ModelRequest
from latencygui.worker.runtimes.torch.failures import refusal, truncated
from latencygui.worker.runtimes.torch.formats import files, folders, package, programs
from latencygui.worker.runtimes.torch.formats.pickles.reader import PickleReader
from latencygui.worker.runtimes.torch.formats.safetensors_file import SafetensorsReader

# These files carry their own forward pass.
PROGRAM_OPENERS = {
    "torchscript": programs.open_torchscript,
    "export": programs.open_export,
    "aotinductor": package.open_package,
}
# These files hold weights, which still need an architecture, or a pickled module.
WEIGHTS_READERS: dict[str, type[files.WeightsReader]] = {
    "safetensors": SafetensorsReader,
    "zip": PickleReader,  # torch.save
    "legacy": PickleReader,  # torch.save before 1.6
    "tar": PickleReader,  # torch.save in its first releases
    "pickle": PickleReader,  # pickle.dump
}

_LEGACY_MAGIC = bytes.fromhex("8a0a6cfc9c46f9206aa85019")


def read_shards(shards: list[Path], request: ModelRequest) -> files.Content:
    def read(path: Path) -> files.Content:
        with files.opened(path) as file:
            format = detect_format(path, file)
            if format in PROGRAM_OPENERS:
                cure = "Move it to a folder of its own."
                raise refusal(path, "is a program, not a state_dict", cure)
            return WEIGHTS_READERS[format](path, file, format, request).read()

    return read(shards[0]) if len(shards) == 1 else folders.join_shards(shards, read)


def check_weights(path: Path, request: ModelRequest) -> None:
    """Refuses a file that a library is about to read, if we would. Only a pickle is read whole."""
    with files.opened(path) as file:
        if detect_format(path, file) == "safetensors" == path.suffix[1:]:
            return
    read_shards([path], request)


def holds_onnx(path: Path) -> bool:
    """Tells from its content whether a file is for ONNX Runtime, and so for none of our readers."""
    if not os.path.isfile(path):  # noqa: PTH113  (Path would raise for a name that is too long)
        return False
    with files.opened(path) as file:
        head = file.read(9)
    # The size of a safetensors header may start with the same bytes.
    return files.starts_like_onnx(head) and not head.endswith(b"\0\0\0\0{")


def detect_format(path: Path, file: BinaryIO) -> str:
    """Names the format from the file's content, or refuses a file that has none of them."""
    size = file.seek(0, os.SEEK_END)
    file.seek(0)
    head = file.read(512)
    file.seek(0)
    if head.startswith(b"PK\x03\x04"):
        return _detect_zip_format(path, file)
    header_size = int.from_bytes(head[:8], "little")
    if head[8:9] == b"{" and header_size <= files.MAX_DESCRIPTION_BYTES:
        if 8 + header_size > size:
            raise truncated(path)
        files.check_fits_memory(path, size)
        return "safetensors"
    if head.startswith(files.PICKLE_STARTS):
        files.check_fits_memory(path, size)
        return "legacy" if _LEGACY_MAGIC in head[:24] else "pickle"
    if head[257:262] == b"ustar":
        if head.startswith((b"sys_info", b"././@PaxHeader")) and b"sys_info" in file.read(2048):
            return "tar"
        raise refusal(path, "is a tar archive", files.UNPACK)
    raise files.not_a_checkpoint(path, head)


def _detect_zip_format(path: Path, file: BinaryIO) -> str:
    top = files.checked_member_names(path, file)
    names = [name.partition("/")[2].lower() for name in top]
    # Before torch 2.8 a package had no folder around its parts.
    is_compiled = any(name.startswith("data/aotinductor/") for name in [*names, *top])
    if is_compiled and not any(name.startswith("models/") for name in names):
        return "aotinductor"
    if "archive_format" in names or "serialized_exported_program.json" in top:
        return "export"
    if "constants.pkl" in names:
        return "torchscript"
    if "data.pkl" in names:
        return "zip"
    if all(name.endswith(".npy") for name in top):
        raise refusal(path, "is a NumPy archive, not a PyTorch checkpoint", files.OPEN_ORIGINAL)
    raise refusal(path, "is a zip archive, but not one that PyTorch wrote", files.UNPACK)
