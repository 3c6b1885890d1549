"""Models that transformers saved, loaded by its own classes and never by a repository's code."""

from __future__ import annotations

import json
import re
from pathlib import Path
from typing import Any

import torch

from latencygui.records.model import ModelRequest
from latencygui.worker.models import reviewed
from latencygui.worker.models.built import Built, Progress, seeded
from latencygui.worker.models.failures import listed, needs_architecture, reported_as, require
from latencygui.worker.models.known_inputs import transformers_input
from latencygui.worker.models.remembered import require_consent
from latencygui.worker.models.shards import read_header, read_json, shards_of
from latencygui.worker.models.sniffing import check_unpacked_size, opened, refusal, sniff
from latencygui.worker.models.unpickling import PickleFile, safety_notes

# transformers would download and run a kernel that the config names as `owner/repository`.
_REMOTE_KERNEL = re.compile(r'_implementation\w*": (\{[^}]*|"[^"]*)/')


def open_transformers(
    path: Path, config: dict[str, Any], request: ModelRequest, progress: Progress
) -> Built:
    folder = path.parent
    progress("Reading the folder")
    needs_pickle = _check_shards(path, request)
    progress("Importing transformers")
    transformers = require("transformers", f"The model in {folder.name}")
    class_name = _class_name(transformers, folder, config)

    is_new = int(transformers.__version__.partition(".")[0]) >= 5
    options: dict[str, Any] = {"dtype" if is_new else "torch_dtype": "auto"}
    if path.suffix == ".bin":
        options.update(use_safetensors=False, weights_only=not needs_pickle)
    if variant := re.fullmatch(r"\w+\.([^.-]+)(-.*)?\.\w+", path.name):
        options["variant"] = variant[1]
    progress(f"Building {class_name}")
    cure = "Check that config.json belongs to these weights, or upgrade transformers."
    with reported_as("unreadable", f"transformers cannot load {folder.name}", cure), seeded():
        model, report = getattr(transformers, class_name).from_pretrained(
            str(folder),
            local_files_only=True,
            trust_remote_code=False,
            output_loading_info=True,
            ignore_mismatched_sizes=True,  # reported below, by name
            **options,
        )
    arguments = ", ".join([repr(str(folder)), *(f"{k}={v!r}" for k, v in options.items())])
    code = f"import transformers\nmodel = transformers.{class_name}.from_pretrained({arguments})"
    built = Built(model, type(model).__name__, code)
    _check_report(built, folder, report)
    _detach_from_file(model)
    built.notes += safety_notes() if path.suffix == ".bin" else []
    if "auto_map" in config:
        built.notes.append("This is transformers' own class: the folder's code is never run.")
    if plan := transformers_input(model, read_json(folder / "preprocessor_config.json")):
        built.suggest, built.input_origin = lambda device: plan, "from the model's configuration"
    if model.can_generate():
        built.notes.append("A call is one forward pass, not a whole generation.")
    return built


def _check_shards(path: Path, request: ModelRequest) -> bool:
    """Gives our own refusals first. True if the user allowed a pickle that needs its code."""
    shards = shards_of(path)
    check_unpacked_size(path, sum(shard.stat().st_size for shard in shards))
    allowed = []
    for shard in shards:
        with opened(shard) as file:
            if (format := sniff(shard, file)) == "safetensors":
                read_header(shard, file)
            elif format not in ("zip", "legacy"):
                raise refusal(shard, "is no state_dict", "Move it out of this folder to open it.")
            elif names := PickleFile(shard, file, format, request).names:
                runs = [name for name in names if reviewed.substitute(name) is None]
                require_consent(request, shard, file, runs or names)
                allowed.append(shard)
    for shard in shards if allowed else ():  # safe loading is switched off for all or none
        if shard not in allowed:
            with opened(shard) as file:
                require_consent(request, shard, file, ["an unrestricted pickle"])
    return bool(allowed)


def _class_name(transformers: Any, folder: Path, config: dict[str, Any]) -> str:
    """AutoModel would drop the head, so it serves only where no class is named."""
    cure = "Build it in a FILE.py:NAME of your own if you trust that code."
    if _REMOTE_KERNEL.search(json.dumps(config)):
        raise refusal(folder, "asks for a kernel from another repository, which is never run", cure)
    names = config.get("architectures")
    name = str(names[0]) if isinstance(names, list) and names else None
    if name is None and "auto_map" not in config:
        return "AutoModel"
    with reported_as("unreadable", f"transformers cannot provide {name}", "Upgrade transformers."):
        found = getattr(transformers, name, None) if name and name.isidentifier() else None
    if isinstance(found, type) and issubclass(found, transformers.PreTrainedModel):
        return str(name)
    if "auto_map" in config:
        raise refusal(
            folder, "needs its repository's own code (trust_remote_code), which is never run", cure
        )
    cause = f"needs the class {name}, which transformers {transformers.__version__} lacks"
    raise refusal(
        folder, cause, "Upgrade transformers, or name the class with --arch FILE.py:NAME."
    )


def _check_report(built: Built, folder: Path, report: dict[str, Any]) -> None:
    """from_pretrained fills whatever it does not find with random numbers."""
    missing = sorted(key for key in report["missing_keys"] if not key.endswith("batches_tracked"))
    unexpected = sorted(report["unexpected_keys"])
    mismatched = sorted(
        key
        if isinstance(key, str)
        else f"{key[0]}: {tuple(key[1])} in the file, {tuple(key[2])} in the model"
        for key in report["mismatched_keys"]
    )
    if mismatched or len(missing) > len(built.model.state_dict()) / 2:
        raise needs_architecture(
            f"The weights in {folder.name} do not fit the {built.name} of its config.json: "
            f"{listed(mismatched) or listed(missing) + ' are missing'}. Restore the right "
            "config.json, or name the architecture with --arch.",
            class_name=built.name,
            missing=missing,
            unexpected=unexpected,
            mismatched=mismatched,
        )
    if missing:
        built.random_weights = True
        built.notes.append(f"Missing from the file, and so random: {listed(missing)}.")
    if unused := [key for key in unexpected if key.endswith("weight")]:
        built.notes.append(f"In the file, but no part of {built.name}: {listed(unused)}.")


def _detach_from_file(model: torch.nn.Module) -> None:
    """transformers leaves the weights mapped, and saving over the file would change them."""
    for tensor in (*model.parameters(), *model.buffers()):
        if not tensor.untyped_storage().resizable():  # memory that torch did not allocate
            tensor.data = tensor.data.clone()
