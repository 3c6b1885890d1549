"""Finds architectures by a state_dict's keys and shapes. `packaging/make_index.py` writes it."""

import functools
import gzip
import hashlib
import json
import lzma
import math
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import torch

from latencygui.records.folders import resource
from latencygui.worker.runtimes.torch.architectures import libraries
from latencygui.worker.runtimes.torch.architectures.libraries import Architecture

INDEX_FILE = "architectures.tsv.gz"  # Each line has a layout, a description and shapes.
KEYS_FILE = "architecture_keys.tsv.xz"  # It lists each layout's keys, for when nothing fits.
COUNTER = "num_batches_tracked"  # Old files lack it, so it is no part of a layout.

Shapes = dict[str, tuple[int, ...]]


@dataclass(frozen=True)
class Entry:
    """Holds the description in one line of the index, where these fields are the JSON keys."""

    library: str
    name: str
    options: dict[str, Any]
    stem: str | None = None  # the key of the first convolution's weight
    channels: int = 3
    classes: int = 0
    # These two digests are listed only for a model that shares its tensors with another.
    modules: str = ""  # This is the layout of its submodules' names.
    work: str = ""  # This is equal for models that run the same operators on the same sizes.

    @property
    def architecture(self) -> Architecture:
        return Architecture(self.library, self.name, self.options)


@dataclass(frozen=True)
class Match:
    architecture: Architecture  # with the options that the weights call for
    differing: int = 0  # tensors whose shape is not the default one
    resized: tuple[str, ...] = ()  # weights that no option of the builder may resize
    changes: tuple[str, ...] = ()  # in words
    modules: str = ""  # as in its entry
    work: str = ""


def shapes_of(state: Mapping[str, Any]) -> Shapes:
    """Returns the shapes, sorted by key. A quantized linear layer stores a (weight, bias) tuple."""
    shapes = {}
    for key in sorted(state):
        value = state[key][0] if isinstance(state[key], tuple) and state[key] else state[key]
        if not key.endswith(COUNTER):
            is_known = isinstance(value, torch.Tensor) and not torch.nn.parameter.is_lazy(value)
            shapes[key] = tuple(value.shape) if is_known else ()
    return shapes


def layout_of(keys: Iterable[str]) -> str:
    """Returns a digest of the keys, whatever their order."""
    text = "\n".join(sorted(key for key in keys if not key.endswith(COUNTER)))
    return hashlib.sha256(text.encode(errors="replace")).hexdigest()[:16]


@functools.cache
def read_index() -> dict[str, list[str]]:
    """Returns the lines for each layout, which stay text until that layout is asked for."""
    by_layout: dict[str, list[str]] = {}
    for line in gzip.decompress(resource(INDEX_FILE).read_bytes()).decode().splitlines():
        layout, _, rest = line.partition("\t")
        by_layout.setdefault(layout, []).append(rest)
    return by_layout


def _entries(layout: str, keys: Iterable[str]) -> Iterator[tuple[Entry, Shapes]]:
    for line in read_index().get(layout, ()):
        description, sizes = line.split("\t")
        shapes = (tuple(map(int, text.split("x"))) if text else () for text in sizes.split(" "))
        yield Entry(**json.loads(description)), dict(zip(keys, shapes, strict=True))


def find_matches(state: Mapping[str, Any]) -> list[Match]:
    """Lists the architectures that would take exactly these weights, the likeliest first."""
    layout = layout_of(state)
    if layout not in read_index():
        return []
    shapes = shapes_of(state)
    has_counters = any(key.endswith(COUNTER) for key in state)
    matches = (_match(*entry, shapes, has_counters) for entry in _entries(layout, shapes))
    return sorted(filter(None, matches), key=_likelihood)


def _likelihood(match: Match) -> tuple[bool, int, int, str]:
    name = match.architecture.name  # The plain model has the shortest name of its family.
    return match.architecture.library != "torchvision", match.differing, len(name), name


def _match(entry: Entry, usual: Shapes, found: Shapes, has_counters: bool) -> Match | None:
    """Matches an entry if only class counts, input channels or a ViT's image size differ.

    Any other difference means another network, whose strides and groups the file does not tell.
    """
    architecture, is_timm, classes = entry.architecture, entry.library == "timm", entry.classes
    if not is_timm and entry.name in libraries.FROZEN_NORM_DETECTORS and not has_counters:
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
        elif axes == [1] and key == entry.stem and new[1] * entry.channels % old[1] == 0:
            channels = new[1] * entry.channels // old[1]
            changes.append("1 input channel" if channels == 1 else f"{channels} input channels")
            if is_timm:
                architecture = architecture.having(in_chans=channels)
            else:
                resized.append(key)
        elif axes == [1] and key == "encoder.pos_embedding":
            side = math.isqrt(new[1] - 1) * usual["conv_proj.weight"][-1]
            architecture = architecture.having(image_size=side)
        else:
            return None
    if main := [count for key, count in counts.items() if not _is_auxiliary(key)]:
        architecture = architecture.having(num_classes=main[0])
        changes.append("1 class" if main[0] == 1 else f"{main[0]} classes")
    # Fine-tuning often replaces the main head and leaves an auxiliary one as it was.
    resized += [key for key in found if _is_auxiliary(key) and counts]
    digests = entry.modules, entry.work
    return Match(architecture, len(differing), tuple(resized), tuple(changes), *digests)


def _is_auxiliary(key: str) -> bool:
    return key.lower().startswith("aux")


def nearest(state: Mapping[str, Any], limit: int = 5) -> list[tuple[Architecture, Shapes]]:
    """Lists the architectures that share most of these keys, with their own shapes."""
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
                if not entry.options:
                    scored.append((likeness, entry.architecture, usual))
    scored.sort(key=lambda row: (-row[0], _likelihood(Match(row[1]))))
    return [(architecture, usual) for _, architecture, usual in scored[:limit]]
