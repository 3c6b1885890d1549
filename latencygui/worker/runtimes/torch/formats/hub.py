"""Folders of weights, above all those of timm and transformers, and `hf:REPO`."""

import dataclasses
import glob
import re
from pathlib import Path
from typing import Any

from latencygui.records.errors import Failure
from latencygui.records.model import ModelRequest
from latencygui.worker.runtimes.torch.architectures.libraries import Architecture
from latencygui.worker.runtimes.torch.built import Built, Progress
from latencygui.worker.runtimes.torch.failures import listed, reported_as, require
from latencygui.worker.runtimes.torch.formats.checkpoints import open_checkpoint
from latencygui.worker.runtimes.torch.formats.detect_format import opened, refusal
from latencygui.worker.runtimes.torch.formats.shards import (
    INDEX_PATTERNS,
    indexed_files,
    indexes_in,
    read_json,
)
from latencygui.worker.runtimes.torch.formats.transformers_folder import open_transformers
from latencygui.worker.runtimes.torch.inputs.arguments import Arguments, Synthetic

_WEIGHTS_SUFFIXES = (".safetensors", ".bin", ".pt", ".pth", ".ckpt", ".pt2", ".tar", ".pkl")
_STANDARD = re.compile(
    r"(model|pytorch_model)(?P<variant>\.(?!safetensors|bin)\w+)?(?P<shard>-\d+-of-\d+)?"
    r"\.(?P<format>safetensors|bin)(?P<index>\.index(?P<index_variant>\.\w+)?\.json)?"
)
_TRAINER_FILES = re.compile(r"(training_args|optimizer|scheduler|scaler|rng_state\w*)\.(bin|pth?)")
_CONFIGS = ["config.json", "preprocessor_config.json"]
# Arguments of timm.create_model that would fetch or unpickle something.
_NOT_ARCHITECTURE = re.compile(r"pretrained|checkpoint|cache")


def download(repo: str, progress: Progress) -> Path:
    hub = require("huggingface_hub", f"hf:{repo}")
    progress(f"Fetching {repo}")
    cure = "Check the name, the network and your access to the repository."

    def fetch(patterns: list[str]) -> Path:
        with reported_as("unreadable", f"Cannot fetch {repo}", cure):
            return Path(hub.snapshot_download(repo, allow_patterns=patterns, ignore_patterns="*/*"))

    folder = fetch([*_CONFIGS, *INDEX_PATTERNS])
    for variant in ("", ".fp16", ".bf16"):
        for stem, suffix in (("model", ".safetensors"), ("pytorch_model", ".bin")):
            # Shards may have any names, which only their index gives.
            shards = indexed_files(folder / f"{stem}{suffix}.index{variant}.json")
            numbered = [f"{stem}{variant}-*-of-*{suffix}"]
            for patterns in ([stem + variant + suffix], list(map(glob.escape, shards)) or numbered):
                folder = fetch(patterns)
                if any(file.match(patterns[0]) for file in folder.iterdir()):
                    return folder
    raise Failure(
        "unreadable",
        f"{repo} has no model.safetensors or pytorch_model.bin. Download a checkpoint and open it.",
    )


def open_path(path: Path, request: ModelRequest, progress: Progress) -> Built:
    """Symbolic links stay unresolved: in a hub's cache, their targets have no neighbours."""
    try:
        is_folder = path.is_dir()
    except (OSError, ValueError):
        is_folder = False  # opening it will name the cause
    folder = path if is_folder else path.parent
    config = read_json(folder / "config.json")
    is_timm = "architecture" in config and bool({"pretrained_cfg", "num_features"} & config.keys())
    is_transformers = not is_timm and isinstance(config.get("model_type"), str)

    if is_folder or ((is_timm or is_transformers) and _is_companion(path)):
        path = _weights_in(folder)
    # Another checkpoint that merely lies in the folder is not what the config describes.
    is_described = _is_standard(path) and not request.arch
    if is_transformers and is_described:
        return open_transformers(path, config, request, progress)
    if is_timm and not request.arch and (is_described or _weights_files(folder) == [path]):
        return _open_timm(path, config, request, progress)
    return open_checkpoint(path, request, progress)


def _is_standard(path: Path) -> bool:
    """Tell whether the libraries look for this name, or for an index that lists it."""
    indexes = [index for index in indexes_in(path.parent) if path.name in indexed_files(index)]
    return any(_STANDARD.fullmatch(file.name) for file in (path, *indexes))


def _is_companion(path: Path) -> bool:
    with opened(path) as file:
        head = file.read(9)
    looks_like_weights = head.startswith((b"PK", b"\x80")) or head[7:9] == b"\0{"
    is_weights = path.suffix in _WEIGHTS_SUFFIXES or looks_like_weights or _is_standard(path)
    return not is_weights or bool(_TRAINER_FILES.fullmatch(path.name))


def _weights_files(folder: Path) -> list[Path]:
    try:
        files = sorted(file for file in folder.iterdir() if file.suffix in _WEIGHTS_SUFFIXES)
    except OSError as error:
        raise refusal(
            folder, f"cannot be read: {error.strerror}", "Check its permissions."
        ) from error
    return [file for file in files if not _TRAINER_FILES.fullmatch(file.name)]


def _weights_in(folder: Path) -> Path:
    files = _weights_files(folder)
    indexes = indexes_in(folder)
    # A hub's cache also holds the indexes of weights that were not fetched.
    used = [index for index in indexes if {file.name for file in files} & {*indexed_files(index)}]
    if standard := [name for file in files + used if (name := _STANDARD.fullmatch(file.name))]:
        return folder / min(standard, key=_preference).string
    if (folder / "data.pkl").exists():
        raise refusal(folder, "is a checkpoint that was unzipped", "Open the original file.")
    if indexes:
        return indexes[0]
    if not files:
        raise refusal(folder, "is a folder with no weights file", "Choose a checkpoint file.")
    if len({re.sub(r"-\d+-of-\d+", "", file.name) for file in files}) > 1:
        names = listed([file.name for file in files])
        raise refusal(folder, f"is a folder with several checkpoints: {names}", "Choose one.")
    return files[0]


def _preference(name: re.Match[str]) -> tuple[bool, ...]:
    """Rank weights files in the order in which transformers looks for them."""
    is_variant = bool(name["variant"] or name["index_variant"])
    return is_variant, name["format"] == "bin", bool(name["shard"]), bool(name["index"])


def _open_timm(
    path: Path, config: dict[str, Any], request: ModelRequest, progress: Progress
) -> Built:
    timm = require("timm", f"The timm model in {path.parent.name}")
    with reported_as(
        "unreadable", "This timm folder's config.json is damaged", "Download it again."
    ):
        options = dict(config.get("model_args") or {})
        preset = config.get("pretrained_cfg", config)
        size = tuple(map(int, preset.get("input_size") or ()))
        if not re.fullmatch(r"[\w.]+", config["architecture"]) or min(size, default=1) < 1:
            raise ValueError("it has an impossible architecture or input size")
        if not all(key.isidentifier() and not _NOT_ARCHITECTURE.search(key) for key in options):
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
        name = tagged  # some architectures take their defaults from the tag
    arch = str(Architecture("timm", name, options))
    built = open_checkpoint(path, dataclasses.replace(request, arch=arch, remember=False), progress)
    built.arch_choices = ()
    if size:
        built.suggest = lambda device: Arguments((Synthetic((1, *size)),))
        built.input_origin = "from config.json"
    return built
