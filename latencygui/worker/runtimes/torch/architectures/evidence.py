"""Tells apart networks that have the same tensors, by what else their file says."""

import argparse
import re
import types
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from latencygui.worker.runtimes.torch.architectures.index import Match, layout_of
from latencygui.worker.runtimes.torch.architectures.keys import Weights

# This matches `arch`, `args.model` and `cfg.model.name`, but not `args.teacher_model`.
_NAME_FIELD = re.compile(
    r"(.*\.)?(arch|architecture|model|net|network|backbone)([._]?(name|type|arch|id))?", re.I
)
_FIELD_DEPTH = 4
_LONGEST_TEXT = 300


@dataclass(frozen=True)
class Evidence:
    file_name: str
    content: Any = None  # This is all that the file holds, with any settings of its training.
    modules: Sequence[str] = ()  # A state_dict lists every submodule, even one with no tensor.

    def narrow(self, matches: list[Match], weights: Weights) -> tuple[list[Match], str]:
        """Keeps the matches that the file points to, and names the text that decided, if any.

        The submodules come first, since the model itself wrote them and a name can be stale.
        """
        layout = layout_of(weights.module_names(self.modules))
        matches = [each for each in matches if each.modules == layout] or matches
        if len(group_by_work(matches)) == 1:
            return matches, ""
        fields = _name_fields(self.content)
        for origin, texts in (("stored settings", fields), ("name", [self.file_name])):
            names = {name for text in texts for name in _mentioned(matches, text)}
            matches = [each for each in matches if each.architecture.name in names] or matches
            if len(group_by_work(matches)) == 1:
                return matches, origin
        return matches, ""


def group_by_work(matches: list[Match]) -> list[list[Match]]:
    """Groups the matches that compute the same thing, keeping their order."""
    groups: dict[str, list[Match]] = {}
    for match in matches:
        groups.setdefault(match.work or match.architecture.name, []).append(match)
    return list(groups.values())


def _name_fields(content: Any) -> Iterator[str]:
    """Finds the texts that are stored under a key such as `arch`."""
    level, seen = [("", content)], set()
    for _ in range(_FIELD_DEPTH):
        below = []
        for trail, value in level:
            if id(value) not in seen:
                seen.add(id(value))
                below += [(f"{trail}.{key}", item) for key, item in _settings(value).items()]
        texts = ((trail, item) for trail, item in below if isinstance(item, str))
        yield from (text for trail, text in texts if _NAME_FIELD.fullmatch(trail))
        level = below


def _settings(value: Any) -> Mapping[str, Any]:
    if isinstance(value, argparse.Namespace | types.SimpleNamespace):
        value = vars(value)
    if not isinstance(value, Mapping):
        return {}
    return {key: item for key, item in value.items() if isinstance(key, str)}


def _mentioned(matches: list[Match], text: str) -> set[str]:
    """Finds the names that stand in the text as whole words, and not inside a longer name."""
    words = _words(text[:_LONGEST_TEXT])
    names = {each.architecture.name for each in matches if _words(each.architecture.name) in words}
    return {name for name in names if not any(_words(name) in _words(o) for o in names - {name})}


def _words(text: str) -> str:
    """Spells `ResNet-50` and `resnet50` alike, with a space on each side of every word."""
    spaced = re.sub(r"[^a-z0-9]+", " ", text.lower())
    return f" {re.sub(r'(?<=[a-z]) (?=[0-9])', '', spaced).strip()} "
