"""Finds the weights in whatever a training script wrapped them in."""

import argparse
import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from torch import nn

from latencygui.records.errors import Failure
from latencygui.worker.runtimes.torch.architectures.keys import Weights, common_prefix
from latencygui.worker.runtimes.torch.failures import listed, refusal
from latencygui.worker.runtimes.torch.formats.files import check_fits_memory
from latencygui.worker.runtimes.torch.formats.pickles.allowed_names import Placeholder

MAX_DEPTH = 64

_TRAINING_STATE = re.compile(r"optim|^opt$|sched|scaler|rng|random_state|^callbacks$|^loops$", re.I)
_AVERAGED = re.compile(r"(^|[^a-z])(ema|swa|averaged|teacher|shadow)([^a-z]|$)", re.I)
_USUAL = re.compile(r"(model|net|network|module)?_?(state|state_dict|weights|params)?", re.I)
_NOT_A_MODEL = re.compile(r"loss|criterion|metric|disc", re.I)


@dataclass(frozen=True)
class WeightSet:
    label: str  # as ModelRequest.weights takes it
    value: Any  # a state_dict or a whole module
    code: str  # the expression that reaches it from `checkpoint`
    modules: tuple[str, ...] = ()  # These are the names that `state_dict()` noted in `_metadata`.

    @property
    def is_module(self) -> bool:
        return isinstance(self.value, nn.Module)

    def tensors(self) -> Iterable[Any]:
        return self.value.parameters() if self.is_module else self.value.values()

    def as_weights(self) -> Weights:
        if self.is_module:
            return Weights(dict(self.value.state_dict()), f"{self.code}.state_dict()")
        return Weights(dict(self.value), self.code)


def find_weight_sets(path: Path, content: Any) -> list[WeightSet]:
    """Lists the state_dicts and modules in a file's content, the likeliest model first."""
    found = list(_walk(path, content, (), "checkpoint", set()))
    if not found:
        is_optimizer = isinstance(content, Mapping) and (
            "param_groups" in content or any("optim" in str(key) for key in content)
        )
        cause = "holds no model weights" + (", only an optimizer's state" if is_optimizer else "")
        raise refusal(path, cause, "Open the file in which model.state_dict() was saved.")
    # Stray tensors, such as a history of losses, are no choice beside real weights.
    found = [each for each in found if _has_layers(each)] or found
    found.sort(key=_likelihood)
    for each in found:
        check_fits_memory(path, sum({id(t): _byte_size(t) for t in each.tensors()}.values()))
    return [part for each in found for part in (*_split_average(each), each)]


def choose_set(sets: list[WeightSet], wanted: str) -> WeightSet:
    labels = [each.label for each in sets]
    return sets[labels.index(choose_label(labels, wanted))]


def choose_label(labels: list[str], wanted: str) -> str:
    partial = [label for label in labels if wanted.lower() in label.lower()]
    if wanted not in labels and len(partial) != 1:
        cure = f"Choose from: {listed(labels, 12)}."
        raise Failure("usage", f"This checkpoint has no weights {wanted!r}. {cure}")
    return wanted if wanted in labels else partial[0]


def _walk(
    path: Path, value: Any, trail: tuple[str, ...], code: str, seen: set[int]
) -> Iterator[WeightSet]:
    label = "/".join(trail) or "all"
    if isinstance(value, nn.Module):
        if not isinstance(value, Placeholder) or "_modules" in vars(value):
            yield WeightSet(label, value, code)
        return
    if not isinstance(value, Mapping | list | tuple | argparse.Namespace) or id(value) in seen:
        return
    seen.add(id(value))
    if len(trail) > MAX_DEPTH:
        cause = f"is nested more than {MAX_DEPTH} levels deep, the limit"
        raise refusal(path, cause, "Save the model's state_dict by itself.")
    if isinstance(value, argparse.Namespace):
        value, code = vars(value), f"vars({code})"
    if isinstance(value, Mapping):
        if "param_groups" in value or "exp_avg" in value:
            return
        state = {key: item for key, item in value.items() if _is_state_entry(key, item)}
        if any(map(_is_weight, state.values())):
            noted = getattr(value, "_metadata", None)
            modules = tuple(map(str, noted)) if isinstance(noted, Mapping) else ()
            yield WeightSet(label, state, code, modules)
    for key, item in value.items() if isinstance(value, Mapping) else enumerate(value):
        if isinstance(key, str | int) and not _is_state_entry(key, item):
            is_weights = isinstance(item, nn.Module) or "model" in str(key)
            if is_weights or not _TRAINING_STATE.search(str(key)):
                yield from _walk(path, item, (*trail, str(key)), f"{code}[{key!r}]", seen)


def _is_state_entry(key: Any, value: Any) -> bool:
    if not isinstance(key, str):
        return False
    is_special = "_packed_params" in key or key.endswith("_extra_state")
    is_special |= "._all_weight_values." in key  # A quantized LSTM keeps its weights so.
    return is_special or isinstance(value, torch.Tensor)


def _is_weight(value: Any) -> bool:
    value = value[0] if isinstance(value, tuple) and value else value
    is_tensor = isinstance(value, torch.Tensor) and value.ndim > 0
    return is_tensor and (value.is_floating_point() or value.is_quantized or value.is_complex())


def _byte_size(value: Any) -> int:
    is_sized = isinstance(value, torch.Tensor) and not nn.parameter.is_lazy(value)
    return value.numel() * value.element_size() if is_sized and not value.is_sparse else 0


def _has_layers(each: WeightSet) -> bool:
    if each.is_module:
        return bool(list(each.value.parameters()) or list(each.value.children()))
    return any("." in key or key == "weight" for key in each.value)


def _likelihood(each: WeightSet) -> tuple[bool, bool, bool, int]:
    name = each.label.rpartition("/")[2]
    return (
        bool(_NOT_A_MODEL.search(each.label)),
        bool(_AVERAGED.search(each.label)),
        not _USUAL.fullmatch(name),
        -sum(map(_byte_size, each.tensors())),
    )


def _split_average(whole: WeightSet) -> list[WeightSet]:
    """Parts a model from its moving average, where one state_dict has `model.*` and `ema.*`."""
    if whole.is_module:
        return []
    shared = common_prefix(whole.value)
    groups: dict[str, dict[str, Any]] = {}
    for key, value in whole.value.items():
        groups.setdefault(key[len(shared) :].partition(".")[0], {})[key] = value
    averaged = [name for name in groups if _AVERAGED.search(name)]
    if not averaged:
        return []

    def layout(group: dict[str, Any]) -> set[str]:
        keys = [key for key, value in group.items() if _is_weight(value)]
        prefix = common_prefix(keys)
        return {key.removeprefix(prefix) for key in keys}

    layouts = [layout(groups[name]) for name in averaged]
    twins = [name for name in groups if name not in averaged and layout(groups[name]) in layouts]
    if not twins:
        return []
    parts = []
    for name in (twins[0], *averaged):
        others = tuple(f"{shared}{other}." for other in (twins[0], *averaged) if other != name)
        state = {key: value for key, value in whole.value.items() if not key.startswith(others)}
        code = f"{{k: v for k, v in {whole.code}.items() if not k.startswith({others!r})}}"
        label = name if whole.label == "all" else f"{whole.label}/{name}"
        parts.append(WeightSet(label, state, code, whole.modules))
    return parts
