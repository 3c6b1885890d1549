"""Reads the config.json that timm saves beside a model's weights."""

import re
from pathlib import Path
from typing import Any

from latencygui.worker.runtimes.torch.architectures.libraries import Architecture
from latencygui.worker.runtimes.torch.failures import reported_as, require
from latencygui.worker.runtimes.torch.inputs.arguments import Arguments, Synthetic

# These arguments of timm.create_model would fetch or unpickle something.
_NOT_ARCHITECTURE = re.compile(r"pretrained|checkpoint|cache")


def describes_timm(config: dict[str, Any]) -> bool:
    return "architecture" in config and ("pretrained_cfg" in config or "num_features" in config)


def is_about_architecture(options: dict[str, Any]) -> bool:
    return all(key.isidentifier() and not _NOT_ARCHITECTURE.search(key) for key in options)


def read_timm(folder: Path, config: dict[str, Any]) -> tuple[str, Arguments | None]:
    """Returns the architecture as --arch takes it, and the input if the config gives its size."""
    timm = require("timm", f"The timm model in {folder.name}")
    what = "This timm folder's config.json is damaged"
    with reported_as("unreadable", what, "Download it again."):
        options = dict(config.get("model_args") or {})
        preset = config.get("pretrained_cfg", config)
        size = tuple(map(int, preset.get("input_size") or ()))
        if not re.fullmatch(r"[\w.]+", config["architecture"]) or min(size, default=1) < 1:
            raise ValueError("it has an impossible architecture or input size")
        if not is_about_architecture(options):
            raise ValueError("its model_args are not all about the architecture")
        if "num_classes" in config:
            options["num_classes"] = int(config["num_classes"])
        if size and size[0] != 3:
            options["in_chans"] = size[0]
        if size and preset.get("fixed_input_size"):
            options.setdefault("img_size", size[1:])
    name = config["architecture"]
    tagged = f"{name}.{preset.get('tag')}"
    if tagged in timm.list_pretrained(f"{name}.*"):
        name = tagged  # Some architectures take their defaults from the tag.
    inputs = Arguments((Synthetic((1, *size)),)) if size else None
    return str(Architecture("timm", name, options)), inputs
