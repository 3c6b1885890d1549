"""Builds a model that transformers saved, by its own classes and never by a repository's code."""

import json
import re
from collections.abc import Collection
from dataclasses import replace
from pathlib import Path
from typing import Any

from latencygui.records.model import ModelRequest
from latencygui.records.source import NamedCall
from latencygui.worker.runtimes.torch.built import Built, Progress, seeded
from latencygui.worker.runtimes.torch.failures import (
    OR_A_LINE,
    Misfit,
    listed,
    refusal,
    reported_as,
    require,
)
from latencygui.worker.runtimes.torch.formats.folders import indexed_files, read_json, shards_of
from latencygui.worker.runtimes.torch.formats.readers import read_shards
from latencygui.worker.runtimes.torch.formats.weight_sets import find_weight_sets
from latencygui.worker.runtimes.torch.inputs.configured import transformers_input
from latencygui.worker.runtimes.torch.load_steps import Steps

# transformers would download and run a kernel that the config names as `owner/repository`.
REMOTE_KERNEL = re.compile(r'_implementation\w*": (\{[^}]*|"[^"]*)/')


def describes_transformers(config: dict[str, Any]) -> bool:
    return isinstance(config.get("model_type"), str)


def build_transformers(
    path: Path,
    config: dict[str, Any],
    request: ModelRequest,
    progress: Progress,
    changes: dict[str, Any] | None = None,
    supplied: Collection[str] = (),
) -> Built:
    """Takes `changes` to the configuration, and the keys that an adapter will have `supplied`."""
    progress("Reading the folder")
    folder, shards, changes = path.parent, shards_of(path), changes or {}
    # We read the weights, since transformers would keep them mapped to their file.
    content = read_shards(shards, request)
    weights = find_weight_sets(path, content.value)[0].as_weights()
    progress("Importing transformers")
    transformers = require("transformers", f"The model in {folder.name}")
    class_name = checked_class_name(transformers, folder, config)

    progress(f"Building {class_name or 'the model'}")
    is_new = int(transformers.__version__.partition(".")[0]) >= 5
    dtype_option = "dtype" if is_new else "torch_dtype"
    cure = "Check that config.json belongs to these weights, or upgrade transformers."
    with reported_as("unreadable", f"transformers cannot load {folder.name}", cure), seeded():
        if class_name:
            kind = getattr(transformers, class_name)
            settings = kind.config_class.from_pretrained(str(folder), **changes)
        else:
            settings = transformers.AutoConfig.from_pretrained(str(folder), trust_remote_code=False)
            kind = transformers.MODEL_MAPPING[type(settings)]
        model, report = kind.from_pretrained(
            None,
            config=settings,
            state_dict=weights.state,
            output_loading_info=True,
            ignore_mismatched_sizes=True,  # They are reported below, by name.
            **{dtype_option: "auto"},
        )
    has_settings = model.can_generate() and (folder / "generation_config.json").is_file()
    if has_settings:
        with reported_as("unreadable", f"Cannot read {folder.name}'s generation_config.json", cure):
            model.generation_config = transformers.GenerationConfig.from_pretrained(str(folder))
    code = imports = f"import transformers\nkind = transformers.{kind.__name__}\n"
    is_default = content.steps.formats == {"safetensors"} and shards == _default_files(
        folder, config
    )
    if is_default and not changes:
        code += f"model = kind.from_pretrained({str(folder)!r}, {dtype_option}='auto')"
        steps = Steps(imports, code.removeprefix(imports), formats=content.steps.formats)
    else:
        build = (
            f"config = {NamedCall('kind.config_class.from_pretrained', (str(folder),), changes)}\n"
        )
        arguments = f"None, config=config, state_dict={weights.stored_code}, {dtype_option}='auto'"
        arguments += ", ignore_mismatched_sizes=True" if changes else ""
        build += f"model = kind.from_pretrained({arguments})"
        if has_settings:
            reading = f"transformers.GenerationConfig.from_pretrained({str(folder)!r})"
            build += f"\nmodel.generation_config = {reading}"
        code += content.code + build
        steps = replace(content.steps, imports=imports + content.steps.imports, construct=build)
    built = Built(model, kind.__name__, code, steps=steps, folder=str(folder))
    _check_report(built, folder, report, supplied)
    if "auto_map" in config:
        built.notes.append("This is transformers' own class: the folder's code is never run.")
    if plan := transformers_input(model, read_json(folder / "preprocessor_config.json")):
        built.usual_inputs, built.input_origin = plan, "from the model's configuration"
    return built


def _default_files(folder: Path, config: dict[str, Any]) -> list[Path]:
    """Lists the safetensors that `from_pretrained(folder)` would read, if it reads nothing else.

    Cold start runs that call, which must not be led to a pickle that we have not checked.
    """
    if "transformers_weights" in config or (folder / "adapter_config.json").exists():
        return []
    if (folder / "model.safetensors").is_file():
        return [folder / "model.safetensors"]
    return [folder / name for name in indexed_files(folder / "model.safetensors.index.json")]


def checked_class_name(transformers: Any, folder: Path, config: dict[str, Any]) -> str | None:
    """Returns the class that the config names, if any, since AutoModel would drop the head."""
    cure = f"If you trust that code, build it in a FILE.py:NAME of your own, {OR_A_LINE}"
    if REMOTE_KERNEL.search(json.dumps(config)):
        raise refusal(folder, "asks for a kernel from another repository, which is never run", cure)
    names = config.get("architectures")
    name = str(names[0]) if isinstance(names, list) and names else None
    if name is None and "auto_map" not in config:
        return None
    with reported_as("unreadable", f"transformers cannot provide {name}", "Upgrade transformers."):
        found = getattr(transformers, name, None) if name and name.isidentifier() else None
    if isinstance(found, type) and issubclass(found, transformers.PreTrainedModel):
        return str(name)
    if "auto_map" in config:
        cause = "needs its repository's own code (trust_remote_code), which is never run"
        raise refusal(folder, cause, cure)
    cause = f"needs the class {name}, which transformers {transformers.__version__} lacks"
    cure = f"Upgrade transformers, or name the class with --arch FILE.py:NAME, {OR_A_LINE}"
    raise refusal(folder, cause, cure)


def _check_report(
    built: Built, folder: Path, report: dict[str, Any], supplied: Collection[str]
) -> None:
    """Refuses or notes the weights that from_pretrained did not find, and so made random."""
    missing = sorted(key for key in report["missing_keys"] if not key.endswith("batches_tracked"))
    missing = [key for key in missing if key not in supplied]
    unexpected = sorted(report["unexpected_keys"])
    mismatched = sorted(
        key
        if isinstance(key, str)
        else f"{key[0]}: {tuple(key[1])} in the file, {tuple(key[2])} in the model"
        for key in report["mismatched_keys"]
        if (key if isinstance(key, str) else key[0]) not in supplied
    )
    if mismatched or len(missing) > len(built.model.state_dict()) / 2:
        raise Misfit(built.name, [], missing, unexpected, mismatched).failure(
            f"The weights in {folder.name} do not fit the {built.name} of its config.json: "
            f"{listed(mismatched) or listed(missing) + ' are missing'}. Restore the right "
            "config.json, or name the architecture with --arch."
        )
    if missing:
        built.random_weights = True
        built.notes.append(f"Missing from the file, and so random: {listed(missing)}.")
    if unused := [key for key in unexpected if key.endswith("weight")]:
        built.notes.append(f"In the file, but no part of {built.name}: {listed(unused)}.")
