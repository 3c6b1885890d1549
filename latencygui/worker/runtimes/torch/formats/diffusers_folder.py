"""Has diffusers load one network: a folder of its own, or a part of a pipeline."""

from pathlib import Path
from typing import Any

from latencygui.records.model import ModelRequest
from latencygui.worker.runtimes.torch.built import Built, Progress
from latencygui.worker.runtimes.torch.failures import (
    A_LINE,
    GET_AGAIN,
    OR_A_LINE,
    listed,
    refusal,
    reported_as,
    require,
)
from latencygui.worker.runtimes.torch.formats import folders
from latencygui.worker.runtimes.torch.formats.library_loading import load_with_library
from latencygui.worker.runtimes.torch.formats.transformers_folder import build_transformers
from latencygui.worker.runtimes.torch.formats.weight_sets import choose_label

_DENOISERS = ("unet", "transformer")


def describes_diffusers(config: dict[str, Any]) -> bool:
    return "_diffusers_version" in config and isinstance(config.get("_class_name"), str)


def parts_of_pipeline(folder: Path) -> list[str]:
    """Lists the networks of a pipeline, its denoiser first, and none for another folder."""
    index = folders.read_json(folder / "model_index.json")
    names = [name for name in index if name.isidentifier() and isinstance(index[name], list)]
    parts = [name for name in names if (folder / name / "config.json").is_file()]
    return sorted(parts, key=lambda name: name not in _DENOISERS)


def open_pipeline(folder: Path, request: ModelRequest, progress: Progress) -> Built:
    parts = parts_of_pipeline(folder)
    part = choose_label(parts, request.weights or parts[0])
    config = folders.read_json(folder / part / "config.json")
    path = folders.main_weights_file(folder / part)
    build = build_diffusers if describes_diffusers(config) else build_transformers
    built = build(path, config, request, progress)
    built.weights, built.weights_choices = part, tuple(parts)
    note = f"This is one call of the pipeline's {part}, and not a whole picture."
    if part in _DENOISERS:
        note += " A picture takes one for each step, with a batch of 2 if it is guided."
    built.notes.insert(0, note)
    return built


def build_diffusers(
    path: Path, config: dict[str, Any], request: ModelRequest, progress: Progress
) -> Built:
    folder, name = path.parent, str(config["_class_name"])
    progress("Importing diffusers")
    diffusers = require("diffusers", f"The model in {folder.name}")
    with reported_as("unreadable", f"diffusers cannot provide {name}", "Upgrade diffusers."):
        kind = getattr(diffusers, name, None) if name.isidentifier() else None
    if not (isinstance(kind, type) and issubclass(kind, diffusers.ModelMixin)):
        cause = f"needs the class {name}, which diffusers {diffusers.__version__} lacks"
        raise refusal(folder, cause, f"Upgrade diffusers, {OR_A_LINE}")
    if not path.name.startswith("diffusion_pytorch_model"):
        raise refusal(path, "has a name that diffusers does not look for", f"Open {A_LINE}")
    variant, is_safetensors = folders.variant_of(path), ".safetensors" in path.name
    options = f"variant={variant!r}, use_safetensors={is_safetensors}, output_loading_info=True"
    code = f"model, report = diffusers.{name}.from_pretrained({str(folder)!r}, {options})\n"
    # The library prefers an index to the single file, so both must pass.
    suffix = "safetensors" if is_safetensors else "bin"
    weights = [path, *folder.glob(f"diffusion_pytorch_model.{suffix}*.index*.json")]
    built, variables = load_with_library("diffusers", code, folder, weights, request, progress)
    if missing := sorted(variables["report"]["missing_keys"]):
        raise refusal(path, f"lacks weights of its {name}: {listed(missing)}", GET_AGAIN)
    if name.startswith(("Autoencoder", "VQModel")):
        built.notes.append("It encodes and then decodes. A pipeline often does only one of those.")
    return built
