"""Gives the user's class the arguments that its checkpoint has under the same names."""

import dataclasses
import inspect
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from latencygui.records.source import NamedCall
from latencygui.worker.runtimes.torch.failures import listed
from latencygui.worker.runtimes.torch.formats.stored_settings import StoredSettings


@dataclass(frozen=True)
class Attempt:
    """Holds one way to call the class, and what to tell the user if the weights then fit."""

    call: NamedCall
    notes: list[str] = field(default_factory=list)


def attempts(target: Any, named: NamedCall, settings: StoredSettings) -> list[Attempt]:
    """Lists the call with every stored argument, and then the one with only those it needs.

    A name may mean something else in the file, as `width` does for an image.
    """
    if not (inspect.isclass(target) or inspect.isroutine(target)):  # It is built already.
        return [Attempt(named)]
    try:
        signature = inspect.signature(target)
        given = signature.bind_partial(*named.args, **named.kwargs).arguments | named.kwargs
    except (TypeError, ValueError):
        return [Attempt(named)]
    kinds = (inspect.Parameter.POSITIONAL_OR_KEYWORD, inspect.Parameter.KEYWORD_ONLY)
    parameters = signature.parameters.values()
    defaults = {each.name: each.default for each in parameters if each.kind in kinds}
    required = [name for name, default in defaults.items() if default is inspect.Parameter.empty]
    takes_any = any(each.kind is each.VAR_KEYWORD for each in parameters)
    names = dict.fromkeys([*defaults, *(settings.hyperparameters if takes_any else ())])
    stored = {name: value for name, value in settings.arguments.items() if name in names}
    filled = {
        name: stored[name]
        for name in names
        if name in stored and name not in given
        if name not in defaults or repr(defaults[name]) != repr(stored[name])
    }

    notes = []
    if other := {key: each for key, each in stored.items() if given.get(key, each) != each}:
        notes.append(f"Your arguments are used, though the file says {_keywords(other)}.")
    if unusable := [name for name in names if name in settings.unusable and name not in given]:
        notes.append(
            f"{named.name} keeps its default for {listed(unusable)}, which the file has as an "
            "object or with several values. If that changes its work, build it in a function."
        )

    def attempt(taken: dict[str, Any]) -> Attempt:
        said = [f"Built with the file's {_keywords(taken)}."] if taken else []
        if dropped := {name: value for name, value in filled.items() if name not in taken}:
            said.append(
                f"Built without the file's {_keywords(dropped)}, since the weights do not load "
                "with all of those. Give any that belong to the network as arguments."
            )
        kwargs, is_call = named.kwargs | taken, named.is_call or bool(taken)
        return Attempt(dataclasses.replace(named, kwargs=kwargs, is_call=is_call), said + notes)

    needed = {name: value for name, value in filled.items() if name in required}
    return [attempt(filled)] if needed == filled else [attempt(filled), attempt(needed)]


def _keywords(values: Mapping[str, Any]) -> str:
    texts = [f"{name}={value!r}" for name, value in values.items()]
    return listed([text if len(text) <= 60 else f"{text[:57]}..." for text in texts], 12)
