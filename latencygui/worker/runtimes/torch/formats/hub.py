"""Downloads the configuration, the tokenizer and one set of weights for `hf:REPO`."""

import glob
from pathlib import Path

from latencygui.records.errors import Failure
from latencygui.worker.runtimes.torch.built import Progress
from latencygui.worker.runtimes.torch.failures import reported_as, require
from latencygui.worker.runtimes.torch.formats.folders import INDEX_PATTERNS, indexed_files

_FOR_PROMPTS = (
    *("generation_config.json", "tokenizer*.json", "*tokens*.json", "normalizer.json"),
    *("vocab.json", "vocab.txt", "merges.txt", "*.model", "*.spm"),
)


def download(repo: str, progress: Progress) -> Path:
    hub = require("huggingface_hub", f"hf:{repo}")
    progress(f"Fetching {repo}")
    cure = "Check the name, the network and your access to the repository."

    def fetch(patterns: list[str]) -> Path:
        with reported_as("unreadable", f"Cannot fetch {repo}", cure):
            return Path(hub.snapshot_download(repo, allow_patterns=patterns, ignore_patterns="*/*"))

    folder = fetch(["config.json", "preprocessor_config.json", *_FOR_PROMPTS, *INDEX_PATTERNS])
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
