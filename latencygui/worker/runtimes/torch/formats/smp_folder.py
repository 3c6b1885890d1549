"""Builds the network that segmentation-models-pytorch describes in its config.json."""

import dataclasses
import re
from pathlib import Path
from typing import Any

import torch

from latencygui.records.model import ModelRequest
from latencygui.records.source import NamedCall
from latencygui.worker.runtimes.torch.architectures.fitting import fit_own
from latencygui.worker.runtimes.torch.architectures.libraries import construct
from latencygui.worker.runtimes.torch.built import Built, Progress
from latencygui.worker.runtimes.torch.failures import OR_A_LINE, reported_as, require
from latencygui.worker.runtimes.torch.formats import folders
from latencygui.worker.runtimes.torch.formats.readers import read_shards
from latencygui.worker.runtimes.torch.formats.timm_folder import is_about_architecture
from latencygui.worker.runtimes.torch.formats.weight_sets import find_weight_sets
from latencygui.worker.runtimes.torch.load_steps import Steps

_PACKAGE = "segmentation_models_pytorch"


def describes_smp(config: dict[str, Any]) -> bool:
    return isinstance(config.get("_model_class"), str) and "encoder_name" in config


def build_smp(
    path: Path, config: dict[str, Any], request: ModelRequest, progress: Progress
) -> Built:
    folder, name = path.parent, config["_model_class"]
    content = read_shards(folders.shards_of(path), request)
    progress(f"Importing {_PACKAGE}")
    smp = require(_PACKAGE, f"The model in {folder.name}")
    options = {key: value for key, value in config.items() if not key.startswith("_")}
    options["encoder_weights"] = None  # It would download what the file then replaces.
    imports = f"import {_PACKAGE} as smp\n"
    code = f"model = {NamedCall(f'smp.{name}', kwargs=options)}"
    progress(f"Building {name}")
    what, cure = f"{_PACKAGE} cannot build {folder.name}", f"Upgrade it, {OR_A_LINE}"
    with reported_as("unreadable", what, cure):
        kind = getattr(smp, name)
        # timm, which makes some encoders, would fetch one whose name has a colon.
        is_plain = re.fullmatch(r"[\w.-]+", config["encoder_name"])
        if not (issubclass(kind, torch.nn.Module) and is_plain and is_about_architecture(options)):
            raise ValueError("its config.json is not all about the architecture")
        model = construct(imports + code)
    built = Built(model, name, imports + content.code + code, steps=Steps(imports, construct=code))
    built = fit_own(built, find_weight_sets(path, content.value)[0].as_weights())
    assert built.steps is not None
    built.steps = dataclasses.replace(
        content.steps,
        imports=imports + content.steps.imports,
        construct=code,
        apply=built.steps.apply,
    )
    return built
