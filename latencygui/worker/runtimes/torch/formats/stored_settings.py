"""Finds the settings that a training script saved beside the weights."""

from __future__ import annotations

import argparse
import contextlib
import dataclasses
import json
import re
import types
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

import torch

from latencygui.records.errors import Failure
from latencygui.worker.runtimes.torch.failures import listed
from latencygui.worker.runtimes.torch.formats.pickles.allowed_names import Placeholder

_DEPTH, _MOST_ITEMS, _MOST_SETTINGS, _LONGEST_SHOWN = 4, 256, 2000, 40
_SECTION = re.compile(r"param|conf|cfg|args|^opts?$|option|setting|^meta|^hp|^arch|^model$", re.I)
_OF_THE_MODEL = re.compile(r"model|arch|net", re.I)
_OTHER_SECTION = re.compile(r"optim|sched|loss|aug|log|callback|teacher|metric|param_groups", re.I)
_OF_TRAINING = re.compile(
    r"epoch|step|^iter|^lr|_lr$|learning_rate|decay|momentum|batch_size|seed|workers|loss|best"
    r"|version|date|^acc|hparams_name",
    re.I,
)
# A constructor would fetch, unpickle or move something for these.
_NOT_ARCHITECTURE = re.compile(r"pretrained|ckpt|resume|checkpoint(?!ing)|weights$|trust|^device$")
_SECRET = re.compile(r"(^|_)(token|key|secret|password|auth)$", re.I)
_NO_LITERAL = object()


@dataclass(frozen=True)
class StoredSettings:
    values: dict[str, Any] = field(default_factory=dict)  # literals, by their bare names
    unusable: tuple[str, ...] = ()  # These are objects, or have several values.
    # Lightning passes all of these to a constructor, also to one that takes `**kwargs`.
    hyperparameters: tuple[str, ...] = ()

    @classmethod
    def of(cls, content: Any) -> StoredSettings:
        """Reads a checkpoint's content, or the metadata of a safetensors file."""
        top = {name: _decoded(value) for name, value in _entries(content).items()}
        found: dict[str, list[tuple[tuple[bool, int], Any]]] = {}
        for trail, value in _walk(top):
            # A section about the model outranks the others, and any section the file's top.
            rank = (not _OF_THE_MODEL.search(".".join(trail[:-1])), len(trail[:-1]) or _DEPTH)
            found.setdefault(trail[-1], []).append((rank, _literal(value)))
        values, unusable = {}, []
        for name, ranked in found.items():
            first = min(rank for rank, _ in ranked)
            value, *others = (value for rank, value in ranked if rank == first)
            if value is _NO_LITERAL or any(other != value for other in others):
                unusable.append(name)
            elif not (_SECRET.search(name) and isinstance(value, str)):
                values[name] = value
        saved = top.get("hyper_parameters")
        whole = top.get("hparams_name")  # Unless it is "kwargs", they were all one argument.
        if isinstance(whole, str) and whole != "kwargs" and _literal(saved) is not _NO_LITERAL:
            return cls({**values, whole: _literal(saved)}, tuple(unusable))
        return cls(values, tuple(unusable), tuple(_entries(saved)))

    @property
    def arguments(self) -> dict[str, Any]:
        """Returns the values that a constructor may be given without being asked for."""
        return {
            name: value
            for name, value in self.values.items()
            if not (value and _NOT_ARCHITECTURE.search(name))
        }

    def shown_with(self, failure: Failure) -> Failure:
        """Adds the settings to a question about the architecture, for its text and its dialog."""
        shown = [
            f"{name}={value!r}"
            for name, value in self.arguments.items()
            if not _OF_TRAINING.search(name) and not isinstance(value, dict)
            if len(repr(value)) <= _LONGEST_SHOWN
        ]
        arguments = {name: repr(value) for name, value in self.arguments.items()}
        facts = {**failure.facts, "stored_arguments": arguments, "stored_settings": shown}
        text = f"{failure.text} The file says {listed(shown, 8)}." if shown else failure.text
        return Failure(failure.id, text, failure.detail, facts)


def _walk(top: dict[str, Any]) -> Iterator[tuple[tuple[str, ...], Any]]:
    level: list[tuple[tuple[str, ...], Any]]
    level = [((name,), value) for name, value in top.items() if _is_about_settings(name, value)]
    for _ in range(_DEPTH):
        level = level[:_MOST_SETTINGS]
        yield from level
        level = [
            ((*trail, name), item)
            for trail, value in level
            if not _OTHER_SECTION.search(trail[-1])
            for name, item in _entries(value).items()
        ]


def _is_about_settings(name: str, value: Any) -> bool:
    """Tells a setting, or a section of them, from weights and from the state of training."""
    if not (entries := _entries(value)):
        return not isinstance(value, Mapping) and _literal(value) is not _NO_LITERAL
    is_weights = all(isinstance(each, torch.Tensor) for each in entries.values())
    return bool(_SECTION.search(name)) and not is_weights


def _entries(value: Any) -> dict[str, Any]:
    """Returns the named parts of a dict, a namespace, a dataclass or an OmegaConf."""
    value = _unboxed(value)
    if isinstance(value, Placeholder):
        value = vars(value).get("state")
    elif isinstance(value, argparse.Namespace | types.SimpleNamespace) or (
        dataclasses.is_dataclass(value) and not isinstance(value, type)
    ):
        value = getattr(value, "__dict__", None)
    if not isinstance(value, Mapping):
        return {}
    return {key: item for key, item in value.items() if isinstance(key, str) and key.isidentifier()}


def _unboxed(value: Any) -> Any:
    """Takes a value out of OmegaConf's node, or out of our stand-in for that."""
    if not getattr(type(value), "pickled_name", type(value).__module__).startswith("omegaconf."):
        return value
    state = getattr(value, "__dict__", {})
    state = state.get("state", state)
    return state.get("_content", state.get("_val")) if isinstance(state, dict) else value


def _decoded(value: Any) -> Any:
    """Reads a text as JSON if it is that, since safetensors' metadata can hold only texts."""
    if isinstance(value, str):
        with contextlib.suppress(ValueError, RecursionError):
            return json.loads(value)
    return value


def _literal(value: Any) -> Any:
    """Returns a copy that `repr` writes as a literal, or `_NO_LITERAL`."""
    room = iter(range(_MOST_ITEMS))  # A pickle's lists may hold themselves.

    def copy(part: Any) -> Any:
        part = _unboxed(part)
        if next(room, None) is not None:
            if part is None or type(part) is bool or (type(part) is str and len(part) < 1000):
                return part
            if type(part) in (int, float) and abs(part) < 1e300:  # Not inf or nan.
                return part
            if isinstance(part, list | tuple):
                return (list if isinstance(part, list) else tuple)(copy(item) for item in part)
            if isinstance(part, dict):
                return {copy(key): copy(item) for key, item in part.items()}
        raise ValueError

    try:
        return copy(value)
    except (ValueError, TypeError):
        return _NO_LITERAL
