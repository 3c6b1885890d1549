"""Puts a PEFT adapter, such as a LoRA, on the transformers model that it was trained on."""

import contextlib
import importlib
from dataclasses import replace
from pathlib import Path
from typing import Any

from latencygui.records.model import ModelRequest
from latencygui.worker.runtimes.torch.built import Built, Progress, seeded
from latencygui.worker.runtimes.torch.failures import (
    A_LINE,
    OR_A_LINE,
    listed,
    no_warnings,
    refusal,
    reported_as,
    require,
)
from latencygui.worker.runtimes.torch.formats import folders
from latencygui.worker.runtimes.torch.formats.readers import read_shards
from latencygui.worker.runtimes.torch.formats.transformers_folder import (
    build_transformers,
    describes_transformers,
)
from latencygui.worker.runtimes.torch.formats.weight_sets import choose_label

ADAPTER_FILES = ("adapter_model.safetensors", "adapter_model.bin")
# An adapter's task decides the head, whichever one its base was saved with.
_HEADS = {
    "CAUSAL_LM": "MODEL_FOR_CAUSAL_LM",
    "SEQ_2_SEQ_LM": "MODEL_FOR_SEQ_TO_SEQ_CAUSAL_LM",
    "SEQ_CLS": "MODEL_FOR_SEQUENCE_CLASSIFICATION",
    "TOKEN_CLS": "MODEL_FOR_TOKEN_CLASSIFICATION",
    "QUESTION_ANS": "MODEL_FOR_QUESTION_ANSWERING",
    "FEATURE_EXTRACTION": "MODEL",
}
_LAST_LAYERS = (".classifier.weight", ".classifier.out_proj.weight", ".score.weight")
_NOTES = {
    "adapter": "Its adapter runs as layers of its own, as it does when loaded. The weights "
    "'merged' have it folded into the base, and 'base' leaves it out.",
    "merged": "Its adapter is merged into the weights, as by merge_and_unload().",
    "base": "This is the base model, without the adapter.",
}
_PROMPT_NOTE = "Its adapter puts learned tokens before the input."


def has_adapter(folder: Path) -> bool:
    return "peft_type" in folders.read_json(folder / "adapter_config.json")


def open_adapter(folder: Path, request: ModelRequest, progress: Progress) -> Built:
    adapter = folders.read_json(folder / "adapter_config.json")
    is_prompt = bool(adapter.get("num_virtual_tokens"))  # It has no layers to merge.
    notes = {"adapter": _PROMPT_NOTE, "base": _NOTES["base"]} if is_prompt else _NOTES
    choice = choose_label(list(notes), request.weights or "adapter")
    base = _find_base(folder, adapter)
    config, path = folders.read_json(base / "config.json"), folders.main_weights_file(base)
    if choice == "base":
        built = build_transformers(path, config, request, progress)
    else:
        built = _adapted(folder, path, config, replace(request, weights=choice), progress)
    built.weights, built.weights_choices = choice, tuple(notes)
    built.notes.append(notes[choice])
    if (folder / "tokenizer_config.json").is_file():
        built.folder = str(folder)
    return built


def _adapted(
    folder: Path, base: Path, config: dict[str, Any], request: ModelRequest, progress: Progress
) -> Built:
    adapter = folders.read_json(folder / "adapter_config.json")
    if adapter.get("megatron_config") or adapter["peft_type"] == "XLORA":
        cause = "has an adapter that names other code or files to load, which is never done"
        raise refusal(folder, cause, f"Open {A_LINE}")
    path = next((folder / name for name in ADAPTER_FILES if (folder / name).exists()), None)
    if path is None:
        cure = "Put it back, or time the base alone with --weights base."
        raise refusal(folder, f"has an adapter_config.json, but no {ADAPTER_FILES[0]}", cure)
    progress("Importing peft")
    peft = require("peft", f"The adapter in {folder.name}")
    content = read_shards([path], request)
    if not isinstance(state := content.value, dict):
        raise refusal(path, "holds no state_dict", "Save the adapter again.")
    labels = [len(value) for key, value in state.items() if str(key).endswith(_LAST_LAYERS)]
    built = build_transformers(
        base,
        {**config, "architectures": _head(adapter, config)},
        request,
        progress,
        {"num_labels": labels[0]} if labels else {},
        supplied=[str(key).removeprefix("base_model.model.") for key in state],
    )

    progress("Applying the adapter")
    code = (
        f"model = peft.get_peft_model(model, peft.PeftConfig.from_pretrained({str(folder)!r}))\n"
        "report = peft.set_peft_model_state_dict(model, dict(checkpoint))\n"
    )
    if request.weights == "merged":
        code += "model = model.merge_and_unload()\n"
    elif adapter["peft_type"] == "LORA" and not adapter.get("alora_invocation_tokens"):
        code += "model = model.get_base_model()  # The adapter's layers are in it.\n"
    variables = {"peft": peft, "model": built.model, "checkpoint": state}
    cure = f"Check its base_model_name_or_path, {OR_A_LINE}"
    what = f"peft cannot {'merge' if request.weights == 'merged' else 'apply'} {path.name}"
    with reported_as("unreadable", what, cure), no_warnings(), seeded():
        exec(code, variables)
    if unused := [key for key in variables["report"].unexpected_keys if key != "prompt_embeddings"]:
        raise refusal(path, f"has weights that its base has no place for: {listed(unused)}", cure)

    assert built.steps is not None
    built.model, built.name = variables["model"], f"{built.name} with {adapter['peft_type']}"
    built.code += f"\nimport peft\n{content.code}{code}"
    built.steps = replace(
        built.steps,
        imports=f"{built.steps.imports}import peft\n{content.steps.imports}",
        construct=f"{built.steps.construct}\n{content.steps.read}{code}",
        unrestricted=built.steps.unrestricted + content.steps.unrestricted,
    )
    return built


def _head(adapter: dict[str, Any], config: dict[str, Any]) -> Any:
    """Returns the `architectures` that peft's own automatic classes would choose."""
    if table := _HEADS.get(str(adapter.get("task_type"))):
        require("transformers", "An adapter's base")
        auto = importlib.import_module("transformers.models.auto.modeling_auto")
        name = getattr(auto, f"{table}_MAPPING_NAMES").get(config["model_type"])
    else:
        saved = adapter.get("auto_mapping")
        name = saved.get("base_model_class") if isinstance(saved, dict) else None
    return [name] if isinstance(name, str) else config.get("architectures")


def _find_base(folder: Path, adapter: dict[str, Any]) -> Path:
    """Looks beside the adapter, where it says, and in the hub's cache. It downloads nothing."""
    name = str(adapter.get("base_model_name_or_path") or "")
    places = [folder, *(each / name for each in (*folder.parents[:3], Path.cwd()) if name)]
    with contextlib.suppress(Exception):  # It may be no repository's name, or not in the cache.
        hub = importlib.import_module("huggingface_hub")
        cached = hub.try_to_load_from_cache(name, "config.json", revision=adapter.get("revision"))
        places.append(Path(cached).parent)
    for place in places:
        is_model = describes_transformers(folders.read_json(place / "config.json"))
        if is_model and any(map(folders.has_standard_name, folders.weights_files(place))):
            return place
    cure = f"Set base_model_name_or_path in adapter_config.json to that model's folder, {OR_A_LINE}"
    if name.count("/") == 1 and name[0].isalnum():
        cure = f"If that is on the hub, open hf:{name} once to download it. {cure}"
    cause = f"is an adapter for the transformers model {name!r}, which is not on this machine"
    raise refusal(folder, cause, cure)
