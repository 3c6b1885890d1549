"""Lets a library load the folder that it wrote, under the rules that our own readers keep."""

from pathlib import Path
from typing import Any

import torch

from latencygui.records.model import ModelRequest
from latencygui.worker.runtimes.torch.built import Built, Progress, seeded
from latencygui.worker.runtimes.torch.failures import OR_A_LINE, no_warnings, reported_as, require
from latencygui.worker.runtimes.torch.formats import folders
from latencygui.worker.runtimes.torch.formats.readers import check_weights
from latencygui.worker.runtimes.torch.load_steps import Steps


def load_with_library(
    package: str,
    code: str,
    folder: Path,
    weights: list[Path],
    request: ModelRequest,
    progress: Progress,
    otherwise: str = "",
) -> tuple[Built, dict[str, Any]]:
    """Runs `code`, which reads `weights` and defines `model`, and also returns its variables."""
    progress("Reading the folder")
    for shard in (shard for path in weights for shard in folders.shards_of(path)):
        check_weights(shard, request)
    progress(f"Importing {package}")
    library = require(package, f"The model in {folder.name}", otherwise)
    progress("Building the model")
    variables: dict[str, Any] = {"torch": torch, package: library}
    what, cure = f"{package} cannot load {folder.name}", f"Upgrade it, {OR_A_LINE}"
    with reported_as("unreadable", what, cure), no_warnings(), seeded():
        exec(code, variables)
    model = variables["model"]
    for tensor in (*model.parameters(), *model.buffers()):
        tensor.data = tensor.data.clone()  # It may be mapped from a file that will be saved over.
    steps = Steps(imports=f"import {package}\n", construct=code)
    return Built(model, type(model).__name__, steps.imports + code, steps=steps), variables
