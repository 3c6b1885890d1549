"""Rewrites the architecture index in resources/ from the installed torchvision and timm.

    python packaging/make_index.py

Downloads nothing and takes about a quarter of an hour.
"""

from __future__ import annotations

import gzip
import json
import lzma
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import timm
import torch
import torchvision
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

sys.path.insert(0, str(Path(__file__).resolve().parent.parent))

from latencygui.records.folders import resource
from latencygui.worker.runtimes.torch.architectures import index
from latencygui.worker.runtimes.torch.architectures.libraries import (
    Architecture,
    construct,
    describe,
    recipe,
    task_of,
)
from latencygui.worker.runtimes.torch.inputs.arguments import make_arguments

Entry = tuple[dict[str, Any], index.Shapes]


def architectures() -> Iterator[Architecture]:
    """Every builder, and the options that change its keys or its inner shapes."""
    for name in torchvision.models.list_models():
        plain = Architecture("torchvision", name)
        plain = plain.having(quantize=True) if name.startswith("quantized_") else plain
        yield plain
        if name.removeprefix("quantized_") in ("googlenet", "inception_v3"):
            yield plain.having(aux_logits=False)
        if task_of(name) == "segmentation" and not name.startswith("lraspp"):
            yield plain.having(aux_loss=True)
        if name.startswith("ssdlite"):
            yield plain.having(reduced_tail=False)
    for name in timm.list_models():
        yield Architecture("timm", name)


def entries(architecture: Architecture, model: Any) -> Iterator[Entry]:
    state = model.state_dict()
    shapes = index.shapes_of(state)
    stems = (key for key in state if key.endswith("weight") and len(shapes[key]) >= 4)
    description = {**vars(architecture), "stem": next(stems, None), "channels": 3}
    if architecture.library == "torchvision":
        weights = torchvision.models.get_model_weights(architecture.name).DEFAULT
        yield {**description, "classes": len(weights.meta.get("categories", ()))}, shapes
        return
    description["channels"] = model.pretrained_cfg.get("input_size", (3,))[0]
    classes = getattr(model, "num_classes", 0)
    yield {**description, "classes": classes}, shapes

    # The same model as a feature extractor if it has a head, and fine-tuned if it has none.
    other = architecture.having(num_classes=0 if classes else 1000)
    other_shapes = index.shapes_of(construct(recipe(other), hollow=True).state_dict())
    if other_shapes.keys() != shapes.keys():
        yield {**description, **vars(other), "classes": other.options["num_classes"]}, other_shapes


class Operators(TorchDispatchMode):
    """Lists the operators that a call runs, with their sizes, strides and paddings."""

    def __init__(self) -> None:
        super().__init__()
        self.seen: list[str] = []

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if not func.is_view:
            # Floats, such as a norm's epsilon, cost the same whatever they are.
            leaves = [leaf for leaf in tree_leaves((args, kwargs)) if not isinstance(leaf, float)]
            self.seen.append(f"{func}{[getattr(leaf, 'shape', leaf) for leaf in leaves]}")
        return func(*args, **kwargs or {})


def digests(entry: dict[str, Any]) -> dict[str, str]:
    """Describe what tells a model from others that have the same tensors."""
    architecture = Architecture(entry["library"], entry["name"], entry["options"])
    if entry["classes"]:  # The file's own class count will replace the usual one.
        architecture = architecture.having(num_classes=11)
    meta = torch.device("meta")
    model: Any = construct(recipe(architecture), hollow=True).to(meta).eval()
    modules = index.layout_of(model.state_dict()._metadata)
    suggest = describe(architecture, model, "").suggest
    assert suggest is not None
    call = make_arguments(suggest(meta), meta, torch.float32, torch.Generator())
    try:
        with torch.no_grad(), Operators() as operators:
            model(*call.args)
    except (NotImplementedError, RuntimeError) as error:  # A detector needs values.
        print(f"{architecture} counts as unlike any other: {error!r:.100}", file=sys.stderr)
        return {"modules": modules}
    return {"modules": modules, "work": index.layout_of(operators.seen)}


def with_digests(line: str, keys: list[str]) -> str:
    """Add the digests to a line of the index, if its tensors fit another model too."""
    layout, description, sizes = line.split("\t")
    shapes = ([int(size) for size in text.split("x") if size] for text in sizes.split(" "))
    state = {
        key: torch.empty(shape, device="meta") for key, shape in zip(keys, shapes, strict=True)
    }
    if len(index.find_matches(state)) < 2:
        return line
    entry = json.loads(description)
    return f"{layout}\t{json.dumps(entry | digests(entry))}\t{sizes}"


def write_index(lines: list[str]) -> None:
    resource(index.INDEX_FILE).write_bytes(gzip.compress("\n".join(lines).encode(), mtime=0))


def main() -> None:
    lines, layouts, listing = [], {}, []
    for architecture in architectures():
        try:
            model = construct(recipe(architecture), hollow="quantize" not in architecture.options)
            for description, shapes in entries(architecture, model):
                layout = index.layout_of(shapes)
                layouts[layout] = " ".join([layout, *shapes])
                lines.append(f"{layout}\t{json.dumps(description)}\t{index.encode_shapes(shapes)}")
        except Exception as error:
            print(f"left out {architecture}: {error!r}", file=sys.stderr)
            continue
        if architecture.library == "torchvision" and not architecture.options:
            count = sum(parameter.numel() for parameter in model.parameters())
            name = architecture.name
            listing.append({"name": name, "parameters": count, "task": task_of(name)})

    write_index(lines)  # The digests are added by looking each model up in this first draft.
    write_index(
        [with_digests(line, layouts[line.partition("\t")[0]].split()[1:]) for line in lines]
    )
    resource(index.KEYS_FILE).write_bytes(lzma.compress("\n".join(layouts.values()).encode()))
    rows = ",\n".join(map(json.dumps, listing))
    resource("torchvision_models.json").write_text(f"[\n{rows}\n]\n", encoding="utf-8")
    print(f"{len(lines)} entries: torchvision {torchvision.__version__}, timm {timm.__version__}")


if __name__ == "__main__":
    main()
