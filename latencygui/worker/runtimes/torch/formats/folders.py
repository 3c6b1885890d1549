"""Finds the files in a folder that hold a model's weights, and joins those that are shards."""

import json
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

from latencygui.worker.runtimes.torch.failures import OR_A_LINE, listed, refusal
from latencygui.worker.runtimes.torch.formats import files
from latencygui.worker.runtimes.torch.load_steps import Steps

INDEX_PATTERNS = ("*.index.json", "*.index.*.json")  # The second is a variant's, such as fp16.
_SHARD = re.compile(r"(.*-)([0-9]{3,6})(-of-([0-9]{3,6})\..+)")
_WEIGHTS_SUFFIXES = (".safetensors", ".bin", ".pt", ".pth", ".ckpt", ".pt2", ".tar", ".pkl")
_STANDARD = re.compile(
    r"(model|(diffusion_)?pytorch_model)(?P<variant>\.(?!safetensors|bin)\w+)?(?P<shard>-\d+-of-\d+)?"
    r"\.(?P<format>safetensors|bin)(?P<index>\.index(?P<index_variant>\.\w+)?\.json)?"
)
_TRAINER_FILES = re.compile(r"(training_args|optimizer|scheduler|scaler|rng_state\w*)\.(bin|pth?)")


def read_json(path: Path) -> dict[str, Any]:
    """Returns an empty dict if the file is absent or is no JSON object."""
    content = read_any_json(path)
    return content if isinstance(content, dict) else {}


def read_any_json(path: Path) -> Any:
    try:
        is_usable = path.is_file() and path.stat().st_size <= files.MAX_DESCRIPTION_BYTES
        return json.loads(path.read_bytes()) if is_usable else None
    except (OSError, ValueError, RecursionError):
        return None


def _indexes_in(folder: Path) -> list[Path]:
    return [index for pattern in INDEX_PATTERNS for index in sorted(folder.glob(pattern))]


def indexed_files(index: Path) -> list[str]:
    places = read_json(index).get("weight_map")
    return sorted(set(map(str, places.values()))) if isinstance(places, dict) else []


def shards_of(path: Path) -> list[Path]:
    """Lists all the files that hold the weights, given one of them or their index."""
    names = [path.name]
    if numbered := _SHARD.fullmatch(path.name):
        before, number, after, count = numbered.groups()
        is_from_zero = path.with_name(f"{before}{0:0{len(number)}}{after}").exists()
        numbers = range(0 if is_from_zero else 1, int(count) + 1)
        names = [f"{before}{n:0{len(number)}}{after}" for n in numbers] or names
    is_index = any(map(path.match, INDEX_PATTERNS))
    for index in [path] if is_index else _indexes_in(path.parent):
        indexed = indexed_files(index)
        if indexed and (is_index or path.name in indexed):
            names = indexed
    if any(Path(name).name != name for name in names):
        raise refusal(path, "has an index that points outside its folder", "Download it again.")
    shards = [path.with_name(name) for name in names]
    absent = [shard.name for shard in shards if not shard.exists()]
    if absent and shards != [path]:
        cause = f"is part of a set of {len(shards)}, with a missing shard: {listed(absent)}"
        raise refusal(path, cause, "Put every shard in the same folder.")
    with files.opened(shards[0]):  # This names the cause if even that one cannot be read.
        return shards


def join_shards(shards: list[Path], read: Callable[[Path], files.Content]) -> files.Content:
    files.check_fits_memory(shards[0], sum(shard.stat().st_size for shard in shards))
    state, parts = {}, []
    for shard in shards:
        parts.append(part := read(shard))
        if not isinstance(part.value, dict):
            raise refusal(shard, "is a shard that holds no state_dict", "Download it again.")
        state.update(part.value)

    def joined(codes: list[str]) -> str:
        updates = "".join(f"{code}all_shards.update(checkpoint)\n" for code in codes)
        return f"all_shards = {{}}\n{updates}checkpoint = all_shards\n"

    steps = Steps(
        imports=parts[-1].steps.imports,
        read=joined([part.steps.read for part in parts]),
        formats=frozenset(format for part in parts for format in part.steps.formats),
        unrestricted=tuple(path for part in parts for path in part.steps.unrestricted),
    )
    return files.Content(state, joined([part.code for part in parts]), steps)


def has_standard_name(path: Path) -> bool:
    """Tells whether the libraries look for this name, or for an index that lists it."""
    indexes = [index for index in _indexes_in(path.parent) if path.name in indexed_files(index)]
    return any(_STANDARD.fullmatch(file.name) for file in (path, *indexes))


def variant_of(path: Path) -> str | None:
    """Returns the `fp16` or the like in a standard name."""
    name = _STANDARD.fullmatch(path.name)
    variant = name and (name["variant"] or name["index_variant"])
    return variant[1:] if variant else None


def is_companion(path: Path) -> bool:
    """Tells whether a file only lies beside the weights, as config.json or a README does."""
    with files.opened(path) as file:
        head = file.read(9)
    looks_like_weights = head.startswith((b"PK", b"\x80")) or head[7:9] == b"\0{"
    is_weights = path.suffix in _WEIGHTS_SUFFIXES or looks_like_weights or has_standard_name(path)
    return not is_weights or bool(_TRAINER_FILES.fullmatch(path.name))


def weights_files(folder: Path) -> list[Path]:
    try:
        found = sorted(file for file in folder.iterdir() if file.suffix in _WEIGHTS_SUFFIXES)
    except OSError as error:
        cause = f"cannot be read: {error.strerror}"
        raise refusal(folder, cause, "Check its permissions.") from error
    return [file for file in found if not _TRAINER_FILES.fullmatch(file.name)]


def main_weights_file(folder: Path) -> Path:
    names, indexes = [file.name for file in weights_files(folder)], _indexes_in(folder)
    # A hub's cache also holds the indexes of weights that were not fetched.
    used = [index.name for index in indexes if set(names) & set(indexed_files(index))]
    if standard := list(filter(None, map(_STANDARD.fullmatch, names + used))):
        return folder / min(standard, key=_preference).string
    if (folder / "data.pkl").exists():
        raise refusal(folder, "is a checkpoint that was unzipped", "Open the original file.")
    if indexes:
        return indexes[0]
    if not names and (graphs := sorted(each.name for each in folder.glob("*.onnx"))):
        raise refusal(folder, "is a folder of ONNX files", f"Open one of them: {listed(graphs)}.")
    if not names:
        raise refusal(
            folder, "is a folder with no weights file", f"Choose a checkpoint file, {OR_A_LINE}"
        )
    if len({re.sub(r"-\d+-of-\d+", "", name) for name in names}) > 1:
        cause = f"is a folder with several checkpoints: {listed(names)}"
        raise refusal(folder, cause, "Choose one.")
    return folder / names[0]


def _preference(name: re.Match[str]) -> tuple[bool, ...]:
    """Ranks weights files in the order in which transformers looks for them."""
    is_variant = bool(name["variant"] or name["index_variant"])
    return is_variant, name["format"] == "bin", bool(name["shard"]), bool(name["index"])
