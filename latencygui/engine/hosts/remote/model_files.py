"""Works out which files must go along with a model's weights, and no others."""

import contextlib
import json
import mmap
import os
import re
from pathlib import Path
from typing import Any

from latencygui.engine.hosts.remote.code_files import pickled_code
from latencygui.engine.hosts.remote.listing import NEVER_LISTED, at_most, files_under

ADAPTER_CONFIG, BASE_KEY = "adapter_config.json", "base_model_name_or_path"
_OF_A_WHOLE_FOLDER = ("modules.json", "model_index.json")  # Their parts lie in subfolders.
_LIBRARY_KEYS = {"model_type", "architectures", "architecture", "_class_name", "_model_class"}
_LIBRARY_FILE = re.compile(
    r"(.*(config|tokenizer|_tokens|vocab).*|normalizer|chat_template|tekken)\.json|bpe\.codes"
    r"|(vocab|merges|dict)\.txt|.*\.(model|spm|jinja|tiktoken)"
    r"|(modeling|configuration|tokenization)_.*\.py"
)
_LIBRARY_WEIGHTS = re.compile(
    r"(adapter_|(diffusion_)?pytorch_)?model(\.\w+)?(-\d+-of-\d+)?\.(safetensors|bin)(\.index.*)?"
)
_ANY_WEIGHTS = re.compile(r".*\.(safetensors|bin|pt[h2]?|ckpt|tar|pkl|onnx|index\.(\w+\.)?json)")
_SHARD = re.compile(r"(.*)-\d+-of-\d+\..*|([^.]*)\..*\.index\..*")
# An entry of a tensor's external_data, as protobuf writes it, up to the length of its value.
_ONNX_LOCATION = re.compile(rb"\n\x08location\x12([\x01-\x7f]|[\x80-\xff][\x01-\x7f])")


def model_files(path: Path) -> list[Path]:
    """Lists a checkpoint, or those in a folder, with what the loader would read beside them."""
    is_folder = path.is_dir()
    if path.suffix.lower() == ".onnx" and not is_folder:
        return [path, *_external_data(path)]
    folder = path if is_folder else path.parent
    stands_for_folder = is_folder or path.suffix == ".json" or _LIBRARY_WEIGHTS.fullmatch(path.name)
    if stands_for_folder and any((folder / name).is_file() for name in _OF_A_WHOLE_FOLDER):
        return at_most(files_under(folder), folder)

    beside = [each for each in folder.iterdir() if not NEVER_LISTED.fullmatch(each.name)]
    weights = _matching(beside, _ANY_WEIGHTS) if is_folder else [path, *_other_shards(path, beside)]
    files = {*weights, *(code for each in weights for code in pickled_code(each))}
    if _is_described(folder):
        files |= {*_matching(beside, _LIBRARY_FILE), *_matching(beside, _LIBRARY_WEIGHTS)}
    return at_most(sorted(files), folder)


def adapter_base(config: Path) -> Path | None:
    """Returns the folder of a PEFT adapter's base, if it names one that is on this machine."""
    name = str(read_json(config).get(BASE_KEY) or "")
    for start in (*config.parent.parents[:3], Path.cwd()) if name else ():
        folder = Path(os.path.normpath(start / name))
        if "model_type" in read_json(folder / "config.json"):
            return folder
    return None


def read_json(path: Path) -> dict[str, Any]:
    """Returns an empty dict if the file is absent or is no JSON object."""
    with contextlib.suppress(OSError, ValueError, RecursionError):
        if path.is_file() and isinstance(content := json.loads(path.read_bytes()), dict):
            return content
    return {}


def _matching(paths: list[Path], pattern: re.Pattern[str]) -> list[Path]:
    return [each for each in paths if pattern.fullmatch(each.name) and each.is_file()]


def _is_described(folder: Path) -> bool:
    has_library_config = _LIBRARY_KEYS & read_json(folder / "config.json").keys()
    return bool(has_library_config) or (folder / ADAPTER_CONFIG).is_file()


def _other_shards(path: Path, beside: list[Path]) -> list[Path]:
    """Finds those that are numbered as `path` is, and those that an index lists with it."""
    family = _shard_family(path)
    names = {each.name for each in beside if family and _shard_family(each) == family}
    for index in (each for each in beside if ".index." in each.name):
        places = read_json(index).get("weight_map")
        listed = {index.name, *map(str, places.values() if isinstance(places, dict) else ())}
        names |= listed if path.name in listed else set()
    return [each for each in beside if each.name in names and each.is_file()]


def _shard_family(path: Path) -> str:
    found = _SHARD.fullmatch(path.name)
    return (found[1] or found[2]).partition(".")[0] if found else ""


def _external_data(path: Path) -> list[Path]:
    names = set()
    with (
        contextlib.suppress(ValueError),  # An empty file cannot be mapped.
        path.open("rb") as file,
        mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content,
    ):
        for start, length in [(each.end(), each[1]) for each in _ONNX_LOCATION.finditer(content)]:
            size = sum((byte & 0x7F) << 7 * place for place, byte in enumerate(length))
            names.add(os.fsdecode(content[start : start + size]).replace("\0", ""))
    # The file chooses these names, so none may lead out of its folder, or a hub cache's.
    homes = (path.parent.resolve(), path.resolve().parent)
    named = (Path(os.path.normpath(path.parent / name)) for name in sorted(names))
    return [
        each
        for each in named
        if each.is_relative_to(path.parent) and os.path.isfile(each)
        if any(map(each.resolve().is_relative_to, homes))
    ]
