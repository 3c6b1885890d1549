"""Finds architectures by a state_dict's keys and shapes. `packaging/make_index.py` writes it."""

import functools
import gzip
import hashlib
import json
import lzma
import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import torch

from latencygui.records.folders import resource
from latencygui.worker.runtimes.torch.architectures.libraries import (
    FROZEN_NORM_DETECTORS,
    Architecture,
)

INDEX_FILE = "architectures.tsv.gz"  # a line for each: layout, description, shapes
KEYS_FILE = "architecture_keys.tsv.xz"  # a line for each layout; read only when nothing fits
COUNTER = "num_batches_tracked"  # old files lack it, so it is no part of a layout

Shapes = dict[str, tuple[int, ...]]


@dataclass(frozen=True)
class Match:
    architecture: Architecture
    differing: int = 0  # tensors whose shape is not the default one
    resized: tuple[str, ...] = ()  # weights that no option of the builder may resize
    changes: tuple[str, ...] = ()  # in words
    # These two digests are listed only for a model that shares its tensors with another.
    modules: str = ""  # This is the layout of its submodules' names.
    work: str = ""  # This is equal for models that run the same operators on the same sizes.


def shapes_of(state: Mapping[str, Any]) -> Shapes:
    """In key order. A quantized linear layer stores a (weight, bias) tuple."""
    shapes = {}
    for key in sorted(state):
        value = state[key][0] if isinstance(state[key], tuple) and state[key] else state[key]
        if not key.endswith(COUNTER):
            is_known = isinstance(value, torch.Tensor) and not torch.nn.parameter.is_lazy(value)
            shapes[key] = tuple(value.shape) if is_known else ()
    return shapes


def layout_of(keys: Iterable[str]) -> str:
    text = "\n".join(sorted(key for key in keys if not key.endswith(COUNTER)))
    return hashlib.sha256(text.encode(errors="replace")).hexdigest()[:16]


def encode_shapes(shapes: Shapes) -> str:
    return " ".join("x".join(map(str, shape)) for shape in shapes.values())


@functools.cache
def read_index() -> dict[str, list[str]]:
    """Lines stay text until their layout is asked for."""
    by_layout: dict[str, list[str]] = {}
    for line in gzip.decompress(resource(INDEX_FILE).read_bytes()).decode().splitlines():
        layout, _, rest = line.partition("\t")
        by_layout.setdefault(layout, []).append(rest)
    return by_layout


def _entries(layout: str, keys: Iterable[str]) -> list[tuple[dict[str, Any], Shapes]]:
    entries = []
    for line in read_index().get(layout, ()):
        description, sizes = line.split("\t")
        shapes = (tuple(map(int, text.split("x"))) if text else () for text in sizes.split(" "))
        entries.append((json.loads(description), dict(zip(keys, shapes, strict=True))))
    return entries


def _architecture(entry: dict[str, Any]) -> Architecture:
    return Architecture(entry["library"], entry["name"], entry.get("options", {}))


def find_matches(state: Mapping[str, Any]) -> list[Match]:
    """Architectures that would take exactly these weights, the likeliest first."""
    layout = layout_of(state)
    if layout not in read_index():
        return []
    shapes = shapes_of(state)
    has_counters = any(key.endswith(COUNTER) for key in state)
    explained = (_explain(*entry, shapes, has_counters) for entry in _entries(layout, shapes))
    return sorted(filter(None, explained), key=_likelihood)


def _likelihood(match: Match) -> tuple[bool, int, int, str]:
    name = match.architecture.name  # the plain model has the shortest name of its family
    return match.architecture.library != "torchvision", match.differing, len(name), name


def _explain(
    entry: dict[str, Any], usual: Shapes, found: Shapes, has_counters: bool
) -> Match | None:
    """Only class counts, input channels and a ViT's image size may differ.

    Any other difference means another network, whose strides and groups the file does not tell.
    """
    architecture = _architecture(entry)
    is_timm, classes = architecture.library == "timm", entry["classes"]
    if not is_timm and architecture.name in FROZEN_NORM_DETECTORS and not has_counters:
        architecture = architecture.having(frozen_norms=True)
    differing = [key for key in found if found[key] != usual[key]]
    counts, resized, changes = {}, [], []
    for key in differing:
        old, new = usual[key], found[key]
        if len(old) != len(new) or 0 in new:
            return None
        axes = [axis for axis in range(len(old)) if old[axis] != new[axis]]
        if axes == [0] and classes and old[0] % classes == 0 and new[0] * classes % old[0] == 0:
            counts[key] = new[0] * classes // old[0]
        elif axes == [1] and key == entry["stem"] and new[1] * entry["channels"] % old[1] == 0:
            channels = new[1] * entry["channels"] // old[1]
            changes.append(f"{channels} input channel{'s' * (channels != 1)}")
            architecture = architecture.having(in_chans=channels) if is_timm else architecture
            resized += [] if is_timm else [key]
        elif axes == [1] and key == "encoder.pos_embedding":
            side = math.isqrt(new[1] - 1) * usual["conv_proj.weight"][-1]
            architecture = architecture.having(image_size=side)
        else:
            return None
    if main := [count for key, count in counts.items() if not _is_auxiliary(key)]:
        architecture = architecture.having(num_classes=main[0])
        changes.append(f"{main[0]} class{'es' * (main[0] != 1)}")
    # Fine-tuning often replaces the main head and leaves an auxiliary one as it was.
    resized += [key for key in found if _is_auxiliary(key) and counts]
    digests = entry.get("modules", ""), entry.get("work", "")
    return Match(architecture, len(differing), tuple(resized), tuple(changes), *digests)


def _is_auxiliary(key: str) -> bool:
    return key.lower().startswith("aux")


def nearest(state: Mapping[str, Any], limit: int = 5) -> list[tuple[Architecture, Shapes]]:
    """Architectures that share most of these keys, with their own shapes."""
    shapes = shapes_of(state)
    scored = []
    for line in lzma.decompress(resource(KEYS_FILE).read_bytes()).decode().splitlines():
        if not len(shapes) / 2 <= line.count(" ") <= len(shapes) * 2:
            continue
        layout, *keys = line.split(" ")
        shared = shapes.keys() & keys
        union = len(shapes) + len(keys) - len(shared)
        if len(shared) >= 0.7 * union:
            for entry, usual in _entries(layout, keys):
                likeness = sum(1 + (usual[key] == shapes[key]) for key in shared) / (2 * union)
                if not entry.get("options"):
                    scored.append(
                        (-likeness, _likelihood(Match(_architecture(entry))), entry, usual)
                    )
    scored.sort(key=lambda row: row[:2])
    return [(_architecture(entry), usual) for _, _, entry, usual in scored[:limit]]
