"""Has sentence-transformers load its folder, with the layers that follow the transformer."""

import json
import re
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch

from latencygui.records.model import ModelRequest
from latencygui.worker.runtimes.torch.built import Built, Progress
from latencygui.worker.runtimes.torch.failures import A_LINE, refusal, require
from latencygui.worker.runtimes.torch.formats import folders
from latencygui.worker.runtimes.torch.formats.library_loading import load_with_library
from latencygui.worker.runtimes.torch.formats.transformers_folder import (
    REMOTE_KERNEL,
    build_transformers,
    checked_class_name,
    describes_transformers,
)
from latencygui.worker.runtimes.torch.formats.weight_sets import choose_label
from latencygui.worker.runtimes.torch.inputs.arguments import Arguments, Synthetic
from latencygui.worker.runtimes.torch.inputs.configured import TOKENS

_CHOICES = ("all", "transformer")
_OUTPUTS = {
    "SentenceTransformer": "sentence_embedding",
    "SparseEncoder": "sentence_embedding",
    "CrossEncoder": "scores",
}
# These would have the library import something, or read weights that we have not checked.
_UNCHECKED = re.compile(
    r'"(weights_only|use_safetensors|variant|gguf_file|transformers_weights|peft_type)":'
    r'|"trust_remote_code": true|"activation_f\w+": "(?!torch\.nn\.)[^"]*\.'
    f"|{REMOTE_KERNEL.pattern}"
)
# The library's own forward takes a dict, and writes its results into that.
_CODE = """\
class Sentences(torch.nn.Module):
    main_input_name = 'input_ids'
    def __init__(self, stages):
        super().__init__()
        self.stages, self.config = stages, stages[0].auto_model.config
        self.cuts_text_at = stages[0].max_seq_length
    def forward(self, input_ids, attention_mask=None):
        mask = torch.ones_like(input_ids) if attention_mask is None else attention_mask
        return self.stages({{'input_ids': input_ids, 'attention_mask': mask}})[{output!r}]
model = Sentences(sentence_transformers.{kind}({folder!r}, device='cpu', local_files_only=True))
"""


def stages_of(folder: Path) -> list[dict[str, Any]]:
    """Lists the modules that a sentence-transformers folder names, and none for another."""
    content = folders.read_any_json(folder / "modules.json")
    stages = content if isinstance(content, list) else []
    return stages if all(isinstance(each, dict) and "type" in each for each in stages) else []


def open_sentences(folder: Path, request: ModelRequest, progress: Progress) -> Built:
    stages = stages_of(folder)
    places = [_place(folder, stage) for stage in stages]
    names = [str(stage["type"]).rpartition(".")[2] for stage in stages]
    config = folders.read_json(places[0] / "config.json")
    if not describes_transformers(config):
        raise refusal(folder, f"starts with a {names[0]}, not a transformer", f"Open {A_LINE}")
    choice = choose_label(list(_CHOICES), request.weights or "all")
    if choice == "transformer":
        path = folders.main_weights_file(places[0])
        built = build_transformers(path, config, request, progress)
        built.notes.append(f"This is the transformer alone, of {', '.join(names)}.")
    else:
        _check(folder, stages, places)
        checked_class_name(require("transformers", folder.name), places[0], config)
        built = _build(folder, places, request, progress)
        built.notes.append(f"It runs {', '.join(names)}. Tokenizing is not timed.")
    built.weights, built.weights_choices = choice, _CHOICES
    return built


def _place(folder: Path, stage: dict[str, Any]) -> Path:
    name = str(stage.get("path") or "")
    if Path(name).name != name or name == "..":
        raise refusal(folder, "has a modules.json that points outside it", "Download it again.")
    return folder / name


def _check(folder: Path, stages: list[dict[str, Any]], places: list[Path]) -> None:
    cure = f"If you trust it, open {A_LINE}"
    for kind in (str(stage["type"]) for stage in stages):
        if not kind.startswith("sentence_transformers.") or kind.endswith((".Router", ".Asym")):
            raise refusal(folder, f"needs {kind}, which brings or names other code", cure)
    for file in (file for place in {folder, *places} for file in place.glob("*config*.json")):
        if found := _UNCHECKED.search(json.dumps(folders.read_json(file))):
            setting = found[0].strip('"').partition('"')[0]
            raise refusal(file, f"sets {setting}, which would load other code or files", cure)


def _build(folder: Path, places: list[Path], request: ModelRequest, progress: Progress) -> Built:
    settings = folders.read_json(folder / "config_sentence_transformers.json")
    kind = str(settings.get("model_type", "SentenceTransformer"))
    if kind not in _OUTPUTS:
        raise refusal(folder, f"holds a {kind}, whose output is not known", f"Open {A_LINE}")
    held = [place for place in places if place.is_dir() and folders.weights_files(place)]
    code = _CODE.format(output=_OUTPUTS[kind], kind=kind, folder=str(folder))
    weights = [folders.main_weights_file(place) for place in held]
    otherwise = "Without it, --weights transformer times the first stage alone."
    built, _ = load_with_library(
        "sentence_transformers", code, folder, weights, request, progress, otherwise
    )
    shape = (1, min(TOKENS, built.model.cuts_text_at or TOKENS))
    inputs = {
        "input_ids": Synthetic(
            shape, torch.int64, below=built.model.config.get_text_config().vocab_size
        ),
        "attention_mask": Synthetic(shape, torch.int64, "ones"),
    }
    return replace(
        built,
        name=kind,
        folder=str(places[0]),
        usual_inputs=Arguments((), inputs),
        input_origin="from the model's configuration",
    )
