"""Sends a checkpoint to the library that wrote its folder, or to the reader for its format.

To add a format, write its reader in this folder, list it in `PROGRAM_OPENERS` or `WEIGHTS_READERS`
(readers.py), and let `detect_format` return its name. Its suffix goes in `_WEIGHTS_SUFFIXES`
(folders.py) and `MODEL_FILTERS` (ui/dialogs/files.py). A library's folder is one more entry in
`_ASSEMBLIES` or `_NETWORKS`.
"""

import dataclasses
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

from latencygui.records.model import ModelRequest
from latencygui.worker.runtimes.torch.built import Built, Progress
from latencygui.worker.runtimes.torch.formats import files, folders
from latencygui.worker.runtimes.torch.formats.diffusers_folder import (
    build_diffusers,
    describes_diffusers,
    open_pipeline,
    parts_of_pipeline,
)
from latencygui.worker.runtimes.torch.formats.from_weights import Checkpoint
from latencygui.worker.runtimes.torch.formats.peft_folder import (
    ADAPTER_FILES,
    has_adapter,
    open_adapter,
)
from latencygui.worker.runtimes.torch.formats.readers import (
    PROGRAM_OPENERS,
    WEIGHTS_READERS,
    detect_format,
    read_shards,
)
from latencygui.worker.runtimes.torch.formats.sentence_folder import open_sentences, stages_of
from latencygui.worker.runtimes.torch.formats.smp_folder import build_smp, describes_smp
from latencygui.worker.runtimes.torch.formats.timm_folder import describes_timm, read_timm
from latencygui.worker.runtimes.torch.formats.transformers_folder import (
    build_transformers,
    describes_transformers,
)

# These folders put a model together from several files. Each has a test, and its opener.
_ASSEMBLIES: dict[Callable[[Path], Any], Callable[[Path, ModelRequest, Progress], Built]] = {
    parts_of_pipeline: open_pipeline,
    stages_of: open_sentences,
    has_adapter: open_adapter,
}
# These folders hold one network. Each has a test of its config.json, and its builder.
_NETWORKS: dict[Callable[[dict[str, Any]], bool], Callable[..., Built]] = {
    describes_diffusers: build_diffusers,
    describes_smp: build_smp,
    describes_transformers: build_transformers,
}


def open_checkpoint(path: Path, request: ModelRequest, progress: Progress) -> Built:
    """Opens a file or a folder. Links stay unresolved: in a hub's cache their targets lie alone."""
    is_folder = os.path.isdir(path)  # noqa: PTH112  (Path would raise for a name that is too long)
    folder = path if is_folder else path.parent
    assemble = next((opener for fits, opener in _ASSEMBLIES.items() if fits(folder)), None)
    if assemble and not request.arch and (is_folder or _belongs_to_folder(path)):
        return assemble(folder, request, progress)

    config = folders.read_json(folder / "config.json")
    is_timm = describes_timm(config)
    build = next((builder for fits, builder in _NETWORKS.items() if fits(config)), None)
    if is_folder or ((is_timm or build) and folders.is_companion(path)):
        path = folders.main_weights_file(folder)

    # Another checkpoint that merely lies in the folder is not what the config describes.
    is_described = folders.has_standard_name(path) and not request.arch
    if build and is_described and not is_timm:
        return build(path, config, request, progress)
    if is_timm and not request.arch and (is_described or folders.weights_files(folder) == [path]):
        arch, inputs = read_timm(folder, config)
        built = _open_file(path, dataclasses.replace(request, arch=arch, remember=False), progress)
        built.arch_choices = ()
        if inputs:
            built.usual_inputs, built.input_origin = inputs, "from config.json"
        return built
    return _open_file(path, request, progress)


def _belongs_to_folder(path: Path) -> bool:
    return (
        folders.is_companion(path) or path.name in ADAPTER_FILES or folders.has_standard_name(path)
    )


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
