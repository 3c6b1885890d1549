"""Names the sides by what tells them apart."""

import os
import re
from collections.abc import Sequence
from pathlib import Path

from latencygui.probes.compare.result import SideResult
from latencygui.records.inputs import format_shape
from latencygui.records.model import Workload
from latencygui.records.recording import Conditions
from latencygui.records.source import parse_source
from latencygui.text.wording import count, describe_inputs


def settings_in_words(conditions: Conditions) -> dict[str, str]:
    """Returns whatever changes the work of a call, as it would stand in a side's name."""
    settings, model = conditions.settings, conditions.model
    return {
        "architecture": model.architecture,
        "weights": model.weights or "",
        "runtime": model.runtime,
        "device": conditions.device.id,
        "dtype": conditions.workload.dtype,
        "input": _input_in_words(conditions.workload),
        "request": count(settings.generate, "new token") if settings.generate else "",
        "threads": "1 thread" if settings.threads == 1 else f"{settings.threads} threads",
        "cudnn.benchmark": "cudnn.benchmark" if settings.cudnn_benchmark else "",
        "gradients": "gradients" if settings.grad else "",
        "feedback": "feedback" if settings.feedback else "",
        "idle gap": f"idle {settings.idle_ms:g} ms" if settings.idle_ms else "",
        "shapes": f"{settings.vary_shapes} shapes" if settings.vary_shapes > 1 else "",
        "speed-ups": "+".join(settings.speedups),
    }


def _input_in_words(workload: Workload) -> str:
    ids = next((each for each in workload.inputs if each.name == "input_ids"), None)
    if workload.new_tokens and ids:
        return f"prompt {format_shape(ids.shape)}"
    return re.sub(r":b?float\d+", "", describe_inputs(workload.inputs))


def names_of(sides: Sequence[SideResult]) -> list[str]:
    """Returns a short name for each side, with no two alike."""
    # The home folder's name is the user's, and must not be what tells two sides apart.
    sources = [side.source.replace(f"{Path.home()}{os.sep}", f"~{os.sep}", 1) for side in sides]
    # One file has another path on each machine.
    places = [None if side.recording else side.environment.place for side in sides]
    titles = [
        _title(source, [each for each, its in zip(sources, places, strict=True) if its == place])
        for source, place in zip(sources, places, strict=True)
    ]
    words = [
        {"run": f"run {side.recording.run}"}
        if side.recording
        else _place_in_words(side) | settings_in_words(side.conditions)
        for side in sides
    ]
    names = []
    for side, title, own in zip(sides, titles, words, strict=True):
        twins = [each for other, each in zip(titles, words, strict=True) if other == title]
        # The first is named by all that differs, and later ones by what they change.
        others = twins if own == twins[0] else twins[:1]
        apart = [
            text for key, text in own.items() if text and any(t.get(key) != text for t in others)
        ]
        names.append(side.name or (f"{title} ({', '.join(apart)})" if apart else title))
    return [
        f"{name} #{number}" if names.count(name) > 1 else name
        for number, name in enumerate(names, 1)
    ]


def _place_in_words(side: SideResult) -> dict[str, str]:
    environment = side.environment
    return {"machine": environment.machine or "here", "torch": f"torch {environment.torch}"}


def _title(source: str, sources: Sequence[str]) -> str:
    """Returns the end of a source's path, with as many folders as tell it from the others."""
    own, others = parse_source(source), [parse_source(each) for each in set(sources) - {source}]
    for parts in range(1, len(source) + 1):
        if all(other.title(parts) != own.title(parts) for other in others):
            return own.title(parts)
    return source
