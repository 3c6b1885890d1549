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
import torchvision

sys.path.insert(0, str(Path(__file__).resolve().parent.parent))

from latencygui.records.folders import resource
from latencygui.worker.models import index
from latencygui.worker.models.libraries import Architecture, construct, recipe, task_of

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

    resource(index.INDEX_FILE).write_bytes(gzip.compress("\n".join(lines).encode(), mtime=0))
    resource(index.KEYS_FILE).write_bytes(lzma.compress("\n".join(layouts.values()).encode()))
    rows = ",\n".join(map(json.dumps, listing))
    resource("torchvision_models.json").write_text(f"[\n{rows}\n]\n", encoding="utf-8")
    print(f"{len(lines)} entries: torchvision {torchvision.__version__}, timm {timm.__version__}")


if __name__ == "__main__":
    main()
