"""Gives a bare state_dict its architecture."""

import importlib.util
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from latencygui.records.errors import Failure
from latencygui.records.source import parse_arch
from latencygui.worker.runtimes.torch.architectures import index
from latencygui.worker.runtimes.torch.architectures.evidence import Evidence, by_work
from latencygui.worker.runtimes.torch.architectures.fitting import (
    describe_differences,
    differences,
    fit_library,
)
from latencygui.worker.runtimes.torch.architectures.keys import View, is_bookkeeping, views
from latencygui.worker.runtimes.torch.architectures.libraries import Architecture, find_architecture
from latencygui.worker.runtimes.torch.built import Built, Progress
from latencygui.worker.runtimes.torch.failures import listed, needs_architecture
from latencygui.worker.runtimes.torch.formats.weight_sets import common_prefix

_CURE = "Name the class that they belong to, as in --arch model.py:Net or --arch torchvision:NAME."


def recognise(
    evidence: Evidence,
    state: Mapping[str, Any],
    state_code: str,
    fit: int | None,
    progress: Progress,
) -> Built:
    """Build the network that the weights belong to, or number `fit` of those that they may."""
    name = evidence.file_name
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
    likely, origin = evidence.narrow(matches, view)
    groups = by_work(likely)
    installed = [group for group in groups if len(groups) == 1 or any(map(_is_installed, group))]
    absent = [group[0].architecture.name for group in groups if group not in installed]
    groups = installed or groups[:1]
    fits = [str(group[0].architecture) for group in groups] if len(groups) > 1 else []
    open_question = (
        f"The weights fit {len(fits)} networks that do different work, and {name} does not say "
        f"which it is: {', '.join(fits)}."
    )
    if fits and fit is None:
        raise needs_architecture(f"{open_question} Name yours with --arch.", candidates=fits)
    group = groups[(fit or 0) % len(groups)]
    twins = next(each for each in by_work(matches) if group[0] in each)
    attempts = sorted(twins, key=lambda match: match not in group)
    built = _offering(_build_first(name, attempts, state, state_code, view, progress), matches)
    built.fits = tuple(fits)
    if fits:
        built.notes.append(f"{open_question} Each figure is for the one that is named with it.")
    elif origin:
        built.notes.append(f"Taken to be {built.name}, from the file's {origin}.")
    if installed and absent:
        built.notes.append(f"The weights also fit {listed(absent)}, which is not installed.")
    return built


def _is_installed(match: index.Match) -> bool:
    try:
        return bool(find_architecture(parse_arch(str(match.architecture))))
    except Failure:
        return False


def _build_first(
    name: str,
    twins: list[index.Match],
    state: Mapping[str, Any],
    state_code: str,
    view: View,
    progress: Progress,
) -> Built:
    """Try each twin, since the installed libraries may differ from those of the index."""
    failures = []
    for match in twins:
        progress(f"Building {match.architecture.name}")
        try:
            return fit_library(match, state, state_code, view)
        except Failure as failure:
            failures.append(failure)
    if failures[0].id == "usage":
        text = f"{name} looks like {twins[0].architecture}, but the installed library cannot "
        text += "build that. Upgrade it, or name the class with --arch model.py:Net."
        raise needs_architecture(text, failures[0].detail, candidates=_choices(twins))
    raise failures[0]


def fit_named(architecture: Architecture, state: Mapping[str, Any], state_code: str) -> Built:
    """The index supplies the class count and other options that the user left out."""
    view, matches = _matching_view(state)
    name = architecture.name.partition(".")[0]  # without timm's weights tag
    for match in matches:
        if (match.architecture.library, match.architecture.name) == (architecture.library, name):
            options = {**match.architecture.options, **architecture.options}
            chosen = Architecture(architecture.library, architecture.name, options)
            built = fit_library(replace(match, architecture=chosen), state, state_code, view)
            break
    else:
        try:
            built = fit_library(index.Match(architecture), state, state_code)
        except Failure as failure:
            if failure.id == "needs-architecture":
                failure.facts["candidates"] = _choices(matches)
            raise
    return _offering(built, matches)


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


def _offering(built: Built, matches: list[index.Match]) -> Built:
    others = [text for text in _choices(matches) if text != built.architecture]
    built.arch_choices = (built.architecture, *others) if others else ()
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
