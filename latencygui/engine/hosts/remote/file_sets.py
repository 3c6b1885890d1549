"""Works out which files must go along with a model or a script, and no others."""

import ast
import contextlib
import itertools
import json
import mmap
import os
import re
from collections.abc import Iterable, Iterator
from pathlib import Path

from latencygui.records.errors import Failure

MOST_FILES = 2000
_OF_A_WHOLE_FOLDER = ("modules.json", "model_index.json")  # Their parts lie in subfolders.
_LIBRARY_KEYS = {"model_type", "architectures", "architecture", "_class_name", "_model_class"}
_LIBRARY_FILE = re.compile(
    r"(.*config.*|tokenizer|special_tokens_map|added_tokens|vocab|normalizer)\.json"
    r"|(vocab|merges)\.txt|.*\.(model|spm|jinja|tiktoken)|(modeling|configuration|tokenization)_.*\.py"
)
_LIBRARY_WEIGHTS = re.compile(
    r"(adapter_|(diffusion_)?pytorch_)?model(\.\w+)?(-\d+-of-\d+)?\.(safetensors|bin)(\.index.*)?"
)
_SHARD = re.compile(r"(.*)-\d+-of-\d+\..*|([^.]*)\..*\.index\..*")
_LEFT_BY_TRAINING = re.compile(r"\..*|__pycache__|checkpoint-\d+|(optimizer|rng_state\w*)\.pth?")
# An entry of a tensor's external_data, as protobuf writes it, up to the length of its value.
_ONNX_LOCATION = re.compile(rb"\n\x08location\x12([\x01-\x7f]|[\x80-\xff][\x01-\x7f])")


def model_files(path: Path) -> list[Path]:
    """Lists a checkpoint with what the loader would read beside it."""
    folder = path.parent
    if path.is_dir():
        return _at_most(_files_under(path), path)
    if path.suffix.lower() == ".onnx":
        return [path, *_external_data(path)]
    stands_for_folder = path.suffix == ".json" or _LIBRARY_WEIGHTS.fullmatch(path.name)
    if stands_for_folder and any((folder / name).is_file() for name in _OF_A_WHOLE_FOLDER):
        return _at_most(_files_under(folder), folder)
    is_described, family = _is_described(folder), _shard_family(path)
    return [
        each
        for each in sorted(folder.iterdir())
        if each.is_file()
        if each == path
        or (family and _shard_family(each) == family)
        or (is_described and _LIBRARY_FILE.fullmatch(each.name))
        or (is_described and _LIBRARY_WEIGHTS.fullmatch(each.name))
    ]


def code_root(file: Path) -> Path:
    """Returns the folder from which a file is imported, above any package that it is in."""
    return next(each for each in file.parents if not (each / "__init__.py").is_file())


def code_files(root: Path, files: Iterable[Path]) -> list[Path]:
    """Lists Python files, with the modules and packages beside them that they import."""
    found: set[Path] = set()
    waiting = list(files)
    while waiting:
        if (file := waiting.pop()) not in found:
            found.add(file)
            for name in {*_imported_names(file), *file.relative_to(root).parts[:-1][:1]}:
                for folder in {root, file.parent}:
                    waiting += module_files(folder, name)
            _at_most(found, root)
    return sorted(found)


def module_files(folder: Path, name: str) -> list[Path]:
    module, inside = folder / f"{name}.py", _files_under(folder / name)
    package = _at_most((each for each in inside if each.suffix == ".py"), folder / name)
    return [module, *package] if module.is_file() else package


def _imported_names(file: Path) -> Iterator[str]:
    with contextlib.suppress(SyntaxError, ValueError, RecursionError):  # The worker will say so.
        for node in ast.walk(ast.parse(file.read_bytes())):
            if isinstance(node, ast.ImportFrom) and node.module:
                yield node.module.partition(".")[0]
            elif isinstance(node, ast.Import | ast.ImportFrom):
                yield from (alias.name.partition(".")[0] for alias in node.names)


def _files_under(folder: Path) -> Iterator[Path]:
    for parent, folders, names in os.walk(folder, followlinks=True):
        folders[:] = sorted(name for name in folders if not _LEFT_BY_TRAINING.fullmatch(name))
        paths = (Path(parent, name) for name in names if not _LEFT_BY_TRAINING.fullmatch(name))
        yield from filter(Path.is_file, paths)


def _at_most(files: Iterable[Path], folder: Path) -> list[Path]:
    listed = list(itertools.islice(files, MOST_FILES + 1))
    if len(listed) > MOST_FILES:
        text = f"{folder} has over {MOST_FILES:,} files to copy. Copy it there yourself."
        raise Failure("usage", text)
    return listed


def _is_described(folder: Path) -> bool:
    with contextlib.suppress(OSError, ValueError, TypeError):
        if _LIBRARY_KEYS & set(json.loads((folder / "config.json").read_bytes())):
            return True
    return (folder / "adapter_config.json").is_file()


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
        if each.is_relative_to(path.parent) and os.path.isfile(each)  # noqa: PTH113
        if any(map(each.resolve().is_relative_to, homes))
    ]
