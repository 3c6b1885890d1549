"""Rewrites the architecture index in resources/ from the installed torchvision and timm.

    python packaging/make_index.py

Downloads nothing and takes about a quarter of an hour.
"""

import gzip
import json
import lzma
import sys
from collections.abc import Iterator
from dataclasses import asdict, replace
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
    as_built,
    construct,
    recipe,
    task_of,
)
from latencygui.worker.runtimes.torch.inputs.arguments import make_arguments

Row = tuple[index.Entry, index.Shapes]


def architectures() -> Iterator[Architecture]:
    """Yields every builder, also with the options that change its keys or its inner shapes."""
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


def rows_of(architecture: Architecture, model: Any) -> Iterator[Row]:
    state = model.state_dict()
    shapes = index.shapes_of(state)
    stems = (key for key in state if key.endswith("weight") and len(shapes[key]) >= 4)
    entry = index.Entry(**vars(architecture), stem=next(stems, None))
    if architecture.library == "torchvision":
        weights = torchvision.models.get_model_weights(architecture.name).DEFAULT
        yield replace(entry, classes=len(weights.meta.get("categories", ()))), shapes
        return
    channels = model.pretrained_cfg.get("input_size", (3,))[0]
    entry = replace(entry, channels=channels, classes=getattr(model, "num_classes", 0))
    yield entry, shapes

    # The same model is listed as a feature extractor if it has a head, and fine-tuned if not.
    classes = 0 if entry.classes else 1000
    other = architecture.having(num_classes=classes)
    other_shapes = index.shapes_of(construct(recipe(other), hollow=True).state_dict())
    if other_shapes.keys() != shapes.keys():
        yield replace(entry, options=other.options, classes=classes), other_shapes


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


def is_ambiguous(shapes: index.Shapes) -> bool:
    state = {key: torch.empty(shape, device="meta") for key, shape in shapes.items()}
    return len(index.find_matches(state)) >= 2


def with_digests(entry: index.Entry) -> index.Entry:
    """Adds what tells a model from others that have the same tensors."""
    architecture = entry.architecture
    if entry.classes:  # The file's own class count will replace the usual one.
        architecture = architecture.having(num_classes=11)
    meta = torch.device("meta")
    model: Any = construct(recipe(architecture), hollow=True).to(meta).eval()
    modules = index.layout_of(model.state_dict()._metadata)
    plan = as_built(architecture, model, "").usual_inputs
    assert plan is not None
    call = make_arguments(plan, meta, torch.float32, torch.Generator())
    try:
        with torch.no_grad(), Operators() as operators:
            model(*call.args)
    except (NotImplementedError, RuntimeError) as error:  # A detector needs values.
        print(f"{architecture} counts as unlike any other: {error!r:.100}", file=sys.stderr)
        return replace(entry, modules=modules)
    return replace(entry, modules=modules, work=index.layout_of(operators.seen))


def index_line(entry: index.Entry, shapes: index.Shapes) -> str:
    description = {key: value for key, value in asdict(entry).items() if value != ""}
    sizes = " ".join("x".join(map(str, shape)) for shape in shapes.values())
    return f"{index.layout_of(shapes)}\t{json.dumps(description)}\t{sizes}"


def write_index(rows: list[Row]) -> None:
    text = "\n".join(index_line(*row) for row in rows)
    resource(index.INDEX_FILE).write_bytes(gzip.compress(text.encode(), mtime=0))


def main() -> None:
    rows: list[Row] = []
    listing = []
    for architecture in architectures():
        try:
            model = construct(recipe(architecture), hollow="quantize" not in architecture.options)
            rows.extend(rows_of(architecture, model))
        except Exception as error:
            print(f"left out {architecture}: {error!r}", file=sys.stderr)
            continue
        if architecture.library == "torchvision" and not architecture.options:
            count = sum(parameter.numel() for parameter in model.parameters())
            name = architecture.name
            listing.append({"name": name, "parameters": count, "task": task_of(name)})

    write_index(rows)  # The digests are added by looking each model up in this first draft.
    write_index([(with_digests(e) if is_ambiguous(shapes) else e, shapes) for e, shapes in rows])
    layouts = dict.fromkeys(" ".join([index.layout_of(shapes), *shapes]) for _, shapes in rows)
    resource(index.KEYS_FILE).write_bytes(lzma.compress("\n".join(layouts).encode()))
    models = ",\n".join(map(json.dumps, listing))
    resource("torchvision_models.json").write_text(f"[\n{models}\n]\n", encoding="utf-8")
    print(f"{len(rows)} entries: torchvision {torchvision.__version__}, timm {timm.__version__}")


if __name__ == "__main__":
    main()
