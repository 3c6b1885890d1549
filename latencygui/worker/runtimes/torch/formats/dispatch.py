"""Tells a checkpoint's format, and sends it to the reader for that.

To add a format, write its reader in this folder, list it in `PROGRAM_OPENERS` or `WEIGHTS_READERS`,
and let `detect_format` return its name. Its suffix goes in `_WEIGHTS_SUFFIXES` (folders.py) and
`MODEL_FILTERS` (ui/dialogs/files.py). A library's folder is one more case in `open_checkpoint`.
"""

import dataclasses
import os
from pathlib import Path
from typing import BinaryIO

from latencygui.records.model import ModelRequest
from latencygui.worker.runtimes.torch.built import Built, Progress
from latencygui.worker.runtimes.torch.failures import refusal, truncated
from latencygui.worker.runtimes.torch.formats import files, folders, programs
from latencygui.worker.runtimes.torch.formats.from_weights import Checkpoint
from latencygui.worker.runtimes.torch.formats.pickles.reader import PickleReader
from latencygui.worker.runtimes.torch.formats.safetensors_file import SafetensorsReader
from latencygui.worker.runtimes.torch.formats.timm_folder import describes_timm, read_timm
from latencygui.worker.runtimes.torch.formats.transformers_folder import build_transformers

# These files carry their own forward pass.
PROGRAM_OPENERS = {"torchscript": programs.open_torchscript, "export": programs.open_export}
# These files hold weights, which still need an architecture, or a pickled module.
WEIGHTS_READERS: dict[str, type[files.WeightsReader]] = {
    "safetensors": SafetensorsReader,
    "zip": PickleReader,  # torch.save
    "legacy": PickleReader,  # torch.save before 1.6
    "tar": PickleReader,  # torch.save in its first releases
    "pickle": PickleReader,  # pickle.dump
}

_LEGACY_MAGIC = bytes.fromhex("8a0a6cfc9c46f9206aa85019")


def open_checkpoint(path: Path, request: ModelRequest, progress: Progress) -> Built:
    """Opens a file or a folder. Links stay unresolved: in a hub's cache their targets lie alone."""
    is_folder = os.path.isdir(path)  # noqa: PTH112  (Path would raise for a name that is too long)
    folder = path if is_folder else path.parent
    config = folders.read_json(folder / "config.json")
    is_timm = describes_timm(config)
    is_transformers = not is_timm and isinstance(config.get("model_type"), str)
    if is_folder or ((is_timm or is_transformers) and folders.is_companion(path)):
        path = folders.main_weights_file(folder)

    # Another checkpoint that merely lies in the folder is not what the config describes.
    is_described = folders.has_standard_name(path) and not request.arch
    if is_transformers and is_described:
        progress("Reading the folder")
        # We read the weights, since transformers would keep them mapped to their file.
        shards = folders.shards_of(path)
        return build_transformers(path, shards, read_shards(shards, request), config, progress)
    if is_timm and not request.arch and (is_described or folders.weights_files(folder) == [path]):
        arch, inputs = read_timm(folder, config)
        built = _open_file(path, dataclasses.replace(request, arch=arch, remember=False), progress)
        built.arch_choices = ()
        if inputs:
            built.usual_inputs, built.input_origin = inputs, "from config.json"
        return built
    return _open_file(path, request, progress)


def _open_file(path: Path, request: ModelRequest, progress: Progress) -> Built:
    progress("Reading the file")
    shards = folders.shards_of(path)
    with files.opened(shards[0]) as file:
        format = detect_format(shards[0], file)
        if format in PROGRAM_OPENERS:
            built = PROGRAM_OPENERS[format](shards[0], file, request, progress)
            if request.arch:
                note = "This file carries its own code, so the chosen architecture is not used."
                built.notes.insert(0, note)
            return built
        reader = WEIGHTS_READERS[format](shards[0], file, format, request)
        read = reader.read if len(shards) == 1 else lambda source: read_shards(shards, request)
        return Checkpoint(reader, read, progress).build()


def read_shards(shards: list[Path], request: ModelRequest) -> files.Content:
    def read(path: Path) -> files.Content:
        with files.opened(path) as file:
            format = detect_format(path, file)
            if format in PROGRAM_OPENERS:
                cure = "Move it to a folder of its own."
                raise refusal(path, "is a program, not a state_dict", cure)
            return WEIGHTS_READERS[format](path, file, format, request).read()

    return read(shards[0]) if len(shards) == 1 else folders.join_shards(shards, read)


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
        raise refusal(path, "is a NumPy archive, not a PyTorch checkpoint", files.OPEN_ORIGINAL)
    raise refusal(path, "is a zip archive, but not one that PyTorch wrote", files.UNPACK)
