"""Gives a bare state_dict its architecture."""

import importlib.util
from dataclasses import replace

from latencygui.records.errors import Failure
from latencygui.records.source import parse_arch
from latencygui.worker.runtimes.torch.architectures import index, keys
from latencygui.worker.runtimes.torch.architectures.evidence import Evidence, group_by_work
from latencygui.worker.runtimes.torch.architectures.fitting import differences, fit_library
from latencygui.worker.runtimes.torch.architectures.keys import Weights
from latencygui.worker.runtimes.torch.architectures.libraries import Architecture, find_architecture
from latencygui.worker.runtimes.torch.built import Built, Progress
from latencygui.worker.runtimes.torch.failures import OR_A_LINE, Misfit, listed

_CURE = (
    "Name the class that they belong to, as in --arch model.py:Net or --arch torchvision:NAME, "
    + OR_A_LINE
)


def recognise(evidence: Evidence, stored: Weights, fit: int | None, progress: Progress) -> Built:
    """Builds the network that the weights belong to, or number `fit` of those that they may."""
    name = evidence.file_name
    weights, matches = _look_up(stored)
    if not matches:
        raise _unrecognised(name, stored)
    if layers := weights.left_out_layers:  # Timing the backbone alone would be a wrong answer.
        raise Misfit(candidates=_arch_choices(matches), unexpected=list(weights.left_out)).failure(
            f"{name} holds a {matches[0].architecture.name} under {weights.prefix!r}, inside a "
            f"larger network that also has {listed(layers)}. {_CURE}"
        )
    likely, origin = evidence.narrow(matches, weights)
    groups = group_by_work(likely)
    installed = [group for group in groups if len(groups) == 1 or any(map(_is_installed, group))]
    absent = [group[0].architecture.name for group in groups if group not in installed]
    groups = installed or groups[:1]
    fits = [str(group[0].architecture) for group in groups] if len(groups) > 1 else []
    open_question = (
        f"The weights fit {len(fits)} networks that do different work, and {name} does not say "
        f"which it is: {', '.join(fits)}."
    )
    if fits and fit is None:
        raise Misfit(candidates=fits).failure(f"{open_question} Name yours with --arch.")
    group = groups[(fit or 0) % len(groups)]
    twins = next(each for each in group_by_work(matches) if group[0] in each)
    attempts = sorted(twins, key=lambda match: match not in group)
    built = _with_arch_choices(_try_twins(name, attempts, weights, progress), matches)
    built.fits = tuple(fits)
    if fits:
        built.notes.append(f"{open_question} Each figure is for the one that is named with it.")
    elif origin:
        built.notes.append(f"Taken to be {built.name}, from the file's {origin}.")
    if installed and absent:
        built.notes.append(f"The weights also fit {listed(absent)}, which is not installed.")
    return built


def fit_named(architecture: Architecture, stored: Weights) -> Built:
    """Builds what the user named, with the class count and other options that the weights show."""
    weights, matches = _look_up(stored)
    name = architecture.name.partition(".")[0]  # This drops timm's weights tag.
    for match in matches:
        if (match.architecture.library, match.architecture.name) == (architecture.library, name):
            options = match.architecture.options | architecture.options
            chosen = replace(architecture, options=options)
            built = fit_library(replace(match, architecture=chosen), [weights])
            return _with_arch_choices(built, matches)
    try:
        built = fit_library(index.Match(architecture), keys.readings(stored))
    except Failure as failure:
        if failure.id == "needs-architecture":
            failure.facts["candidates"] = _arch_choices(matches)
        raise
    return _with_arch_choices(built, matches)


def _is_installed(match: index.Match) -> bool:
    try:
        return bool(find_architecture(parse_arch(str(match.architecture))))
    except Failure:
        return False


def _try_twins(name: str, twins: list[index.Match], weights: Weights, progress: Progress) -> Built:
    """Builds the first of these matches that the installed libraries can: the index may differ."""
    failures = []
    for match in twins:
        progress(f"Building {match.architecture.name}")
        try:
            return fit_library(match, [weights])
        except Failure as failure:
            failures.append(failure)
    if failures[0].id == "usage":
        text = f"{name} looks like {twins[0].architecture}, but the installed library cannot "
        text += "build that. Upgrade it, or name the class with --arch model.py:Net."
        raise Misfit(candidates=_arch_choices(twins)).failure(text, failures[0].detail)
    raise failures[0]


def _look_up(stored: Weights) -> tuple[Weights, list[index.Match]]:
    """Returns the first reading of the keys that is in the index, with its matches."""
    for weights in keys.readings(stored):
        if matches := index.find_matches(weights.state):
            return weights, matches
        if extras := list(filter(keys.is_bookkeeping, weights.state)):
            weights = weights.without(extras)
            if matches := index.find_matches(weights.state):
                return weights, matches
    return stored, []


def _arch_choices(matches: list[index.Match]) -> list[str]:
    has_timm = importlib.util.find_spec("timm") is not None
    usable = [each for each in matches if has_timm or each.architecture.library != "timm"]
    return list(dict.fromkeys(str(each.architecture) for each in usable or matches))


def _with_arch_choices(built: Built, matches: list[index.Match]) -> Built:
    others = [text for text in _arch_choices(matches) if text != built.architecture]
    built.arch_choices = (built.architecture, *others) if others else ()
    return built


def _unrecognised(name: str, stored: Weights) -> Failure:
    renamed = next(keys.readings(stored)).state
    kept = {key: value for key, value in renamed.items() if not keys.is_bookkeeping(key)}
    prefix = keys.common_prefix(kept)
    bare = {key.removeprefix(prefix): value for key, value in kept.items()}
    text = f"{name} holds weights but no code, and they match no torchvision or timm model."
    near = index.nearest(bare)
    if not near:
        return Misfit().failure(f"{text} {_CURE}")
    nearest, its_shapes = near[0]
    misfit = differences(index.shapes_of(bare), its_shapes)
    text += f" The nearest is {nearest}, with {misfit.describe_keys()}. {_CURE}"
    return replace(misfit, candidates=[str(each) for each, _ in near]).failure(text)
