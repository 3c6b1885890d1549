"""Downloads the configuration, the tokenizer and one set of weights for `hf:REPO`."""

import contextlib
import glob
from collections.abc import Callable
from pathlib import Path

from latencygui.records.errors import Failure
from latencygui.worker.runtimes.torch.built import Progress
from latencygui.worker.runtimes.torch.failures import reported_as, require
from latencygui.worker.runtimes.torch.formats.diffusers_folder import (
    describes_diffusers,
    parts_of_pipeline,
)
from latencygui.worker.runtimes.torch.formats.folders import (
    INDEX_PATTERNS,
    indexed_files,
    read_json,
)
from latencygui.worker.runtimes.torch.formats.peft_folder import ADAPTER_FILES, has_adapter
from latencygui.worker.runtimes.torch.formats.sentence_folder import stages_of
from latencygui.worker.runtimes.torch.formats.weight_sets import choose_label

_FOR_PROMPTS = (
    *("generation_config.json", "tokenizer*.json", "*tokens*.json", "normalizer.json"),
    *("vocab.json", "vocab.txt", "merges.txt", "*.model", "*.spm", "chat_template.jinja"),
)
_DESCRIPTIONS = (
    *("config.json", "preprocessor_config.json", "adapter_config.json", "model_index.json"),
    *("modules.json", "sentence_*config.json", "config_sentence_transformers.json"),
)
_NAMES = (("model", ".safetensors"), ("pytorch_model", ".bin"))
_DIFFUSERS_NAMES = (
    ("diffusion_pytorch_model", ".safetensors"),
    ("diffusion_pytorch_model", ".bin"),
)


def download(repo: str, part: str | None, progress: Progress) -> Path:
    """Returns the repository's folder. Of a pipeline it gets only the weights of one `part`."""
    hub = require("huggingface_hub", f"hf:{repo}")
    progress(f"Fetching {repo}")
    cure = "Check the name, the network and your access to the repository."
    root, listed = "", None
    with contextlib.suppress(Exception):  # The cache may have it, or the download will say why not.
        listed = hub.list_repo_files(repo)

    def fetch(patterns: list[str], inside: str = "") -> Path:
        nonlocal root
        allowed = [f"{glob.escape(inside)}/{each}" if inside else each for each in patterns]
        wanted = {"allow_patterns": allowed, "ignore_patterns": "*/*/*" if inside else "*/*"}
        # Most names that we try are absent, and asking for each would take a request.
        if not root or listed is None or any(hub.utils.filter_repo_objects(listed, **wanted)):
            with reported_as("unreadable", f"Cannot fetch {repo}", cure):
                root = hub.snapshot_download(repo, **wanted)
        return Path(root, inside)

    described = [*_DESCRIPTIONS, *_FOR_PROMPTS, *INDEX_PATTERNS]
    folder, places = fetch(described), [""]
    for name in read_json(folder / "model_index.json"):
        if name.isidentifier() and not name.startswith("_"):
            fetch(["config.json", *INDEX_PATTERNS], name)
    if parts := parts_of_pipeline(folder):
        places = [choose_label(parts, part or parts[0])]
    elif stages := stages_of(folder):
        places = [str(stage.get("path") or "") for stage in stages]
        for place in filter(None, places):
            fetch(described, place)
    has_weights = [_fetch_weights(fetch, folder, place) for place in places]
    if has_adapter(folder):
        has_weights.append(any((fetch([name]) / name).exists() for name in ADAPTER_FILES))
    if not any(has_weights):
        cure = "Download a checkpoint and open it."
        raise Failure("unreadable", f"{repo} has no model.safetensors or pytorch_model.bin. {cure}")
    return folder


def _fetch_weights(fetch: Callable[[list[str], str], Path], root: Path, place: str) -> bool:
    folder = root / place
    config = read_json(folder / "config.json")
    names = _DIFFUSERS_NAMES if describes_diffusers(config) else _NAMES
    for variant in ("", ".fp16", ".bf16"):
        for stem, suffix in names:
            # Shards may have any names, which only their index gives.
            shards = indexed_files(folder / f"{stem}{suffix}.index{variant}.json")
            numbered = [f"{stem}{variant}-*-of-*{suffix}"]
            for patterns in ([stem + variant + suffix], list(map(glob.escape, shards)) or numbered):
                if any(file.match(patterns[0]) for file in fetch(patterns, place).glob("*")):
                    return True
    return False
