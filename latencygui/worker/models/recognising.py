"""Gives a bare state_dict its architecture."""

from __future__ import annotations

import importlib.util
from collections.abc import Mapping
from typing import Any

from latencygui.records.errors import Failure
from latencygui.worker.models import index
from latencygui.worker.models.built import Built, Progress
from latencygui.worker.models.failures import listed, needs_architecture
from latencygui.worker.models.fitting import describe_differences, differences, fit_library
from latencygui.worker.models.keys import View, is_bookkeeping, views
from latencygui.worker.models.libraries import Architecture
from latencygui.worker.models.weight_sets import common_prefix

_MAX_ATTEMPTS = 4  # the installed library may differ from the one that the index was made from
_CURE = "Name the class that they belong to, as in --arch model.py:Net or --arch torchvision:NAME."


def recognise(name: str, state: Mapping[str, Any], state_code: str, progress: Progress) -> Built:
    view, matches = _matching_view(state)
    if view is None:
        raise _unrecognised(name, state)
    if layers := view.left_out_layers:  # timing the backbone alone would be a wrong answer
        raise needs_architecture(
            f"{name} holds a {matches[0].architecture.name} under {view.prefix!r}, inside a larger "
            f"network that also has {listed(layers)}. {_CURE}",
            candidates=_choices(matches),
            unexpected=list(view.left_out),
        )
    failures = []
    for match in matches[:_MAX_ATTEMPTS]:
        progress(f"Building {match.architecture.name}")
        try:
            return _with_choices(fit_library(match, state, state_code, view), matches)
        except Failure as failure:
            failures.append(failure)
    if failures[0].id == "usage":
        text = f"{name} looks like {matches[0].architecture}, but the installed library cannot "
        text += "build that. Upgrade it, or name the class with --arch model.py:Net."
        raise needs_architecture(text, failures[0].detail, candidates=_choices(matches))
    raise failures[0]


def fit_named(architecture: Architecture, state: Mapping[str, Any], state_code: str) -> Built:
    """The index supplies the class count and other options that the user left out."""
    view, matches = _matching_view(state)
    name = architecture.name.partition(".")[0]  # without timm's weights tag
    for match in matches:
        if (match.architecture.library, match.architecture.name) == (architecture.library, name):
            options = {**match.architecture.options, **architecture.options}
            chosen = Architecture(architecture.library, architecture.name, options)
            match = index.Match(chosen, match.differing, match.resized, match.changes)
            built = fit_library(match, state, state_code, view)
            break
    else:
        try:
            built = fit_library(index.Match(architecture), state, state_code)
        except Failure as failure:
            if failure.id == "needs-architecture":
                failure.facts["candidates"] = _choices(matches)
            raise
    others = [text for text in _choices(matches) if text != built.architecture]
    built.arch_choices = (built.architecture, *others) if others else ()
    return built


def _matching_view(state: Mapping[str, Any]) -> tuple[View | None, list[index.Match]]:
    for view in views(state):
        if matches := index.find_matches(view.state):
            return view, matches
        if extras := [key for key in view.state if is_bookkeeping(key)]:
            view = view.without(extras)
            if matches := index.find_matches(view.state):
                return view, matches
    return None, []


def _choices(matches: list[index.Match]) -> list[str]:
    has_timm = importlib.util.find_spec("timm") is not None
    usable = [each for each in matches if has_timm or each.architecture.library != "timm"]
    return list(dict.fromkeys(str(each.architecture) for each in usable or matches))


def _with_choices(built: Built, matches: list[index.Match]) -> Built:
    others = [text for text in _choices(matches) if text != built.architecture]
    built.arch_choices = (built.architecture, *others) if others else ()
    # timm's copy of a torchvision model is no rival.
    names = dict.fromkeys(each.architecture.name for each in matches)
    if rivals := [name for name in names if name != built.name]:
        built.notes.append(
            f"Taken to be {built.name}. The same weights fit {listed(rivals, 3)}, "
            "which may run at another speed."
        )
    return built


def _unrecognised(name: str, state: Mapping[str, Any]) -> Failure:
    renamed = next(views(state)).state
    kept = {key: value for key, value in renamed.items() if not is_bookkeeping(key)}
    prefix = common_prefix(kept)
    bare = {key[len(prefix) :]: value for key, value in kept.items()}
    text = f"{name} holds weights but no code, and they match no torchvision or timm model."
    near = index.nearest(bare)
    if not near:
        return needs_architecture(f"{text} {_CURE}")
    facts = differences(index.shapes_of(bare), near[0][1])
    return needs_architecture(
        f"{text} The nearest is {near[0][0]}, with {describe_differences(facts)}. {_CURE}",
        "",
        candidates=[str(architecture) for architecture, _ in near],
        **facts,
    )
